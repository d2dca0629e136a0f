const PATHS = {
  alert: 'M8 2.2 14.4 13.4H1.6zM8 6.5v3M8 11.4v.1',
  check: 'm3 8.5 3.2 3L13 4.5',
  copy: 'M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1',
  external: 'M9.5 2.5h4v4M13.5 2.5 7.5 8.5M11.5 9.5v4h-9v-9h4',
  keyboard: 'M1.5 4h13v8.5h-13zM4.5 7h.1M8 7h.1M11.5 7h.1M5.5 10h5',
  theme: 'M13.8 9.6A6 6 0 1 1 6.4 2.2a5.3 5.3 0 0 0 7.4 7.4z',
};

export function Icon({ name }: { name: keyof typeof PATHS }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
