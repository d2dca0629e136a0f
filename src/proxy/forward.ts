import type { AccessRecord } from '../model/caller.js';
import type { Replica } from '../upstream/upstream.js';
import { type AdmittedCall, type Departure, depart } from './admitted-call.js';
import { agentFailure, unusableReply } from './agent-failure.js';
import { dispatch, type Unsent } from './dispatch.js';
import { targetOf } from './targets.js';

/** Sends a call to the replica that holds its task, else to the best one that can be reached. */
export async function forward(admitted: AdmittedCall): Promise<void> {
  const { upstream } = admitted.route.agent;
  const departure = await depart(admitted);
  const holder = admitted.tracker.replica === undefined ? undefined : upstream.byId(admitted.tracker.replica);
  const tried: Replica[] = [];
  let unreachable: Error | undefined;
  for (let replica = holder ?? upstream.pick(); replica; replica = holder ? undefined : upstream.pick(tried)) {
    tried.push(replica);
    replica.busy++;
    try {
      unreachable = await forwardTo(replica, admitted, departure);
    } finally {
      replica.busy--;
    }
    if (!unreachable) return;
  }
  throw agentFailure(unreachable, false);
}

/** Resolves to an error only when the request provably never left. */
async function forwardTo(replica: Replica, admitted: AdmittedCall, departure: Departure): Promise<Error | undefined> {
  const { exchange, route, card, identity, outgoing, tracker, push, hasOwnership } = admitted;
  const target = targetOf(route, card, exchange.call, replica, outgoing.query);
  const pollable = !outgoing.forwardsCredential && !route.agent.credentials.needsCaller;
  const destination = { replica: replica.id, trace: departure.trace, pollable };
  exchange.findings.replica = replica.id;
  await tracker.begin(destination, (conflict) => exchange.interrupt(conflict));

  const sendWith = (path: string, body: Buffer | undefined) =>
    dispatch(admitted, replica, { origin: target.origin, base: target.base, path }, departure.headers, body);
  const send = (path: string): Promise<Unsent | undefined> =>
    push && exchange.body
      ? push
          .prepare(exchange.body, {
            replica: replica.id,
            pollable,
            trace: tracker.origin ?? departure.trace,
            caller: identity.caller,
            access: accessRecord(admitted),
            hasOwnership,
          })
          .then((body) => sendWith(path, body))
      : sendWith(path, exchange.body);

  let unsent = await send(target.path);
  if (unsent && 'movedTo' in unsent) unsent = await send(unsent.movedTo);
  if (unsent && 'movedTo' in unsent) throw unusableReply('the agent redirects in a loop; correct its url or endpoints');
  return unsent?.unreachable;
}

function accessRecord({ identity: { caller, proof, seesAllTasks }, exchange }: AdmittedCall): AccessRecord {
  const { method: operation, tenant } = exchange.call;
  return {
    callerId: caller?.id,
    claims: proof?.claims,
    operation,
    tenant,
    address: exchange.context.client.address,
    seesAllTasks,
  };
}
