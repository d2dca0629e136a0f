import { isListParameter } from '../../a2a/json/task-list.js';
import { Losses } from '../../a2a/translate/losses.js';
import { queryPairs } from '../../auth/request-credentials.js';
import type { HeaderMap } from '../../model/http.js';
import { Refusal } from '../../model/refusal.js';
import type { BufferLease } from '../../shares/buffers.js';
import { overloaded } from '../../shares/shortages.js';
import type { CallContext } from '../context.js';
import type { OwnRequestOptions } from '../own-requests/get-task.js';
import { upstreamHeaders } from '../request-headers.js';
import { countLosses } from '../translation/translation.js';

/** How long a replica has to start its answer. A list does not wait out `timeouts.response` for a frozen one. */
const ANSWER_TIMEOUT_MS = 5_000;

/** The requests that the gateway makes to answer one list. Their bytes and time are charged to the list's caller. */
export class ListRequests {
  readonly #context: CallContext;
  readonly #stop = new AbortController();
  readonly #lease: BufferLease;
  #headers: Promise<HeaderMap> | undefined;
  #heldBytes = 0;
  readonly #losses = new Losses();

  constructor(context: CallContext) {
    const { share, downstream } = context;
    this.#context = context;
    this.#lease = share.lease({ evict: () => this.#stop.abort(overloaded()) });
    downstream.signal.throwIfAborted();
    downstream.signal.addEventListener('abort', () => this.#stop.abort(downstream.signal.reason));
  }

  /** Makes one request. Its reply's bytes are held only until `request` resolves; `keep` holds what outlasts that. */
  async make<Result>(request: (options: OwnRequestOptions) => Promise<Result>): Promise<Result> {
    const { share, identity, forwarding } = this.#context;
    this.#headers ??= upstreamHeaders(this.#context).then(({ headers }) => headers);
    const headers = await this.#headers;
    await share.turn(this.#stop.signal);
    this.throwIfStopped();
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(timedOut()), ANSWER_TIMEOUT_MS);
    let bytes = 0;
    share.begin();
    try {
      // What is left is the credentials that the agent is to see. An id was never checked, because a list takes none.
      const kept = queryPairs(forwarding.query).filter(({ name }) => !isListParameter(name));
      return await request({
        headers,
        query: kept.map(({ raw }) => raw).join('&'),
        subjectToken: identity.subjectToken,
        losses: this.#losses,
        signal: AbortSignal.any([this.#stop.signal, deadline.signal]),
        share,
        onBytes: (more) => {
          timer.refresh();
          bytes += more;
          share.moved(more);
          this.keep(more);
          return share.turn(this.#stop.signal);
        },
      });
    } finally {
      share.end();
      clearTimeout(timer);
      this.#heldBytes -= bytes;
      if (!this.#stop.signal.aborted) this.#lease.hold(this.#heldBytes);
    }
  }

  /** Holds so many bytes until the list is closed. Throws when there is no room for them. */
  keep(bytes: number): void {
    this.#heldBytes += bytes;
    this.throwIfStopped();
    if (!this.#lease.resize(this.#heldBytes)) throw overloaded();
  }

  /** Throws once the caller has left, or the list's bytes were given to a lighter user. */
  throwIfStopped(): void {
    this.#stop.signal.throwIfAborted();
  }

  close(): void {
    countLosses(this.#context.services.metrics, this.#context.route.agent.name, this.#losses);
    this.#stop.abort();
    this.#lease.resize(0);
  }
}

function timedOut(): Refusal {
  return new Refusal('AGENT_TIMEOUT', 'The agent took too long to list its tasks. Try again later.', {
    detail: `a replica was silent for ${ANSWER_TIMEOUT_MS / 1000} s`,
  });
}

/** Whether a request failed for want of its replica, as opposed to for something that the whole list needs. */
export function isReplicaLost(error: unknown): boolean {
  return error instanceof Refusal && (error.reason === 'AGENT_UNREACHABLE' || error.reason === 'AGENT_TIMEOUT');
}
