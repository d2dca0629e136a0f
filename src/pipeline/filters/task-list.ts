import type { FilterFactory } from '../filter.js';
import { mergedTasks } from '../lists/merged-tasks.js';
import { OwnTasks } from '../lists/own-tasks.js';
import { ListRequests } from '../lists/requests.js';
import { taskAgentOf } from './tasks.js';

/**
 * Answers ListTasks where no one replica could: under ownership from the caller's own tasks in the ledger, and otherwise
 * from the lists of all replicas.
 */
export const taskListFilter: FilterFactory = (context) => {
  const { route, card, call, codec, identity, services } = context;
  const query = call.list;
  if (!query) return undefined;
  return {
    async answer() {
      const requests = new ListRequests(context);
      try {
        const own = new OwnTasks(context, query, requests);
        const page = await services.ledger.list(taskAgentOf(context), call, identity.caller, (it) => own.refresh(it));
        if (page) return codec.encodeResult(await own.page(page), call);
        const { replicas } = route.agent.upstream;
        // Before 1.0, lists have no agreed form of paging.
        if (replicas.length === 1 || call.dialect.version !== '1.0') return undefined;
        const listing = replicas.filter((replica) => {
          const table = card.tableOf(replica);
          const translated = table.translationFor(call);
          return translated ? translated.version === '1.0' : table.find(call.dialect, replica) !== undefined;
        });
        return listing.length > 0 ? await mergedTasks(context, query, requests, listing) : undefined;
      } finally {
        requests.close();
      }
    },
  };
};
