import { mayHaveSeveralReplicas } from '../../model/replica-spec.js';
import type { AdminAgent, AdminSources } from '../sources.js';
import { unlessStoreIsDown } from './errors.js';
import type { Rollout } from './schemas/agent.js';

const WINDOW_MS = 3_600_000;
const MAX_RELEASES = 16;

export async function rolloutOf(agent: AdminAgent, { ledger }: AdminSources): Promise<Rollout | undefined> {
  const { settings, upstream } = agent;
  const { replicas } = upstream;
  if (!mayHaveSeveralReplicas(settings) && !replicas.some((it) => it.release || it.isDraining)) return undefined;
  const weightOf = (some: typeof replicas) => some.reduce((sum, it) => sum + (it.isDraining ? 0 : it.weight), 0);
  return unlessStoreIsDown(async () => {
    const { byReplica, byRelease, isPartial } = await ledger.openTasks(settings.name);
    const names = new Set([...replicas.flatMap(({ release }) => release ?? []), ...byRelease.keys()]);
    const releases = [...names].slice(0, MAX_RELEASES).map(async (name) => {
      const own = replicas.filter(({ release }) => release === name);
      return {
        name,
        replicas: own.length,
        share: weightOf(own) / (weightOf(replicas) || 1),
        open: byRelease.get(name) ?? 0,
        ...(await ledger.endings(settings.name, name, Date.now() - WINDOW_MS)),
      };
    });
    const openTasks = Object.fromEntries(replicas.map(({ id }) => [id, byReplica.get(id) ?? 0]));
    const orphanedTasks = [...byReplica].reduce(
      (sum, [id, open]) => sum + (Object.hasOwn(openTasks, id) ? 0 : open),
      0,
    );
    return { openTasks, orphanedTasks, partial: isPartial, releases: await Promise.all(releases) };
  });
}
