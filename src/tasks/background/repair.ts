import { setImmediate as nextTurn } from 'node:timers/promises';
import { keepsOwner } from '../lifecycle/records.js';
import { isNewerFormat } from '../storage/format.js';
import { addEntries, DUE_OPEN, GAUGE_INDEXES, nameOf } from '../storage/keys.js';
import type { StoredAgent, TaskRepository } from '../storage/repository.js';
import type { Entry } from '../storage/store.js';
import { type Changes, TaskTransaction } from '../storage/transaction.js';

const BATCH = 100;

/**
 * Makes the indexes of open tasks agree with their records again, after the store has lost some of either: a task that
 * any index still lists goes back into the others, and one whose record is gone leaves them.
 */
export async function repairIndexes(repository: TaskRepository, agent: StoredAgent, goesOn: () => Promise<boolean>) {
  for (const index of [DUE_OPEN, ...GAUGE_INDEXES]) {
    for (let from: string | undefined = ''; from !== undefined; ) {
      const [members = []]: string[][] = await repository.store.range(agent.name, [index], { from, limit: BATCH });
      if (members.length === 0) break;
      await repairBatch(repository, agent, index, members);
      await nextTurn();
      if (!(await goesOn())) return;
      from = members.length < BATCH ? undefined : `${members.at(-1)} `;
    }
  }
}

async function repairBatch(repository: TaskRepository, agent: StoredAgent, index: string, members: string[]) {
  const byName = new Map<string, Entry[]>();
  for (const member of members) byName.set(nameOf(member), [...(byName.get(nameOf(member)) ?? []), { index, member }]);
  const texts = await repository.store.read(agent.name, [...byName.keys()]);
  // One commit each, since a task that changes meanwhile would fail a commit for all.
  const repairs = [...byName].map(([name, listed], nth) => {
    const text = texts[nth];
    if (isNewerFormat(text)) return undefined;
    const { task } = new TaskTransaction().load([name], [text]);
    const changes: Changes = {
      writes: [{ name, expected: text, text, permanent: keepsOwner(task) }],
      leave: listed,
      join: [],
    };
    if (task) addEntries(changes.join, name, task);
    return repository.commit(agent, { ...changes, leave: [...listed, ...changes.join] });
  });
  await Promise.all(repairs);
}
