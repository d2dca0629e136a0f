import { agentDetail } from './agent-detail.js';
import { fleetOverview } from './fleet-overview.js';
import { releases } from './releases.js';
import { securityAndLimits } from './security-and-limits.js';
import { taskLifecycle } from './task-lifecycle.js';
import { traceSearch } from './trace-search.js';
import { usage } from './usage.js';

/** The JSON text of each dashboard, by file name. */
export function dashboardFiles() {
  const dashboards = {
    'fleet-overview.json': fleetOverview,
    'agent-detail.json': agentDetail,
    'task-lifecycle.json': taskLifecycle,
    'releases.json': releases,
    'usage.json': usage,
    'security-and-limits.json': securityAndLimits,
    'trace-search.json': traceSearch,
  };
  return Object.fromEntries(
    Object.entries(dashboards).map(([name, define]) => [name, `${JSON.stringify(define().build(), null, 2)}\n`]),
  );
}
