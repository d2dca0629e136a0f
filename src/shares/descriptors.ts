/** For the store, Redis, issuers, webhooks, the collector and Node itself. */
const OTHER_DESCRIPTORS = 64;
const MAX_ADMIN_CONNECTIONS = 512;
/** Where the system sets no limit. */
const UNLIMITED = 2 ** 20;

let limits: { readonly data: number; readonly admin: number } | undefined;

/** How many connections each listener may keep, so that the process never runs out of file descriptors. */
export function connectionLimits() {
  if (limits) return limits;
  // The report would otherwise look up a name for every socket.
  Object.assign(process.report, { excludeNetwork: true });
  const descriptors = Number(Object(process.report.getReport()).userLimits?.open_files.soft) || UNLIMITED;
  const admin = Math.min(Math.ceil(descriptors / 16), MAX_ADMIN_CONNECTIONS);
  // A call takes a second descriptor, to its agent.
  limits = { admin, data: Math.max(Math.floor((descriptors - admin - OTHER_DESCRIPTORS) / 2), 8) };
  return limits;
}
