/** How full a store is, in bytes. Of a Cluster, the fullest part. */
export interface Space {
  readonly used: number;
  readonly limit: number;
  /** How the operator gets more. */
  readonly remedy: string;
  /** The store itself refuses writes. */
  readonly isExhausted: boolean;
  /** Whether an agent's records lie in this part. Unset: all do. */
  holds?(agent: string): Promise<boolean>;
}

/** What a sample says that one caller stores at one agent. An anonymous caller's id is empty. */
export interface Stored {
  readonly agent: string;
  readonly callerId: string;
  readonly bytes: number;
}

export const DATA_LOSSES = ['eviction', 'flush'] as const;
export type DataLoss = (typeof DATA_LOSSES)[number];

/** Up to `size` ascending positions below `count`, one at random from each equal part, so that no pattern hides a caller. */
export function samplePositions(count: number, size: number): number[] {
  const parts = Math.min(count, size);
  const start = (part: number) => Math.floor((part * count) / parts);
  return Array.from(
    { length: parts },
    (_, part) => start(part) + Math.floor(Math.random() * (start(part + 1) - start(part))),
  );
}
