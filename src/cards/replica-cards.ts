import { readInterfaces } from '../a2a/card/interfaces.js';
import { generationOf } from '../a2a/card/shape.js';
import { type Call, isStreaming } from '../model/call.js';
import { isObject } from '../util/json.js';
import { CardError } from './advice.js';
import type { CardDocument } from './document.js';
import { type AgentLocation, EndpointTable } from './endpoint-table.js';

/** What one replica's own cards say that it serves. */
export interface ReplicaCard {
  readonly table: EndpointTable;
  readonly streams: boolean;
  readonly pushes: boolean;
}

/** By replica id, for the replicas that these documents came from. Those with the same cards share one entry. */
export function readReplicaCards(documents: readonly CardDocument[], location: AgentLocation) {
  const byText = new Map<string, ReplicaCard | CardError>();
  const byReplica = new Map<string, ReplicaCard | CardError>();
  for (const { id } of location.replicas) {
    const own = documents.filter(({ replica }) => replica === id);
    if (own.length === 0) continue;
    const text = own.map((document) => document.text).join();
    const card = byText.get(text) ?? readReplicaCard(own, location);
    byText.set(text, card);
    byReplica.set(id, card);
  }
  return byReplica;
}

function readReplicaCard(documents: readonly CardDocument[], location: AgentLocation): ReplicaCard | CardError {
  const cards = [...new Set(documents.map(({ card }) => card))];
  const capabilities = cards.map((card) => card.capabilities).filter(isObject);
  try {
    return {
      table: new EndpointTable(cards.flatMap(readInterfaces), location),
      streams: capabilities.some((it) => it.streaming === true),
      pushes: capabilities.some((it) => (it.pushNotifications ?? it.push_notifications) === true),
    };
  } catch (error) {
    if (error instanceof CardError) return error;
    throw error;
  }
}

/** How far a card is from offering a call: 0 when it does. A wrong binding is worse than a wrong tenant, and so on. */
export function mismatch({ table, streams, pushes }: ReplicaCard, { dialect, tenant, method }: Call): number {
  const ofBinding = table.targets.filter(({ binding }) => binding === dialect.binding);
  if (ofBinding.length === 0) return 4;
  const ofTenant = ofBinding.filter((target) => tenant === undefined || target.tenant === tenant);
  if (ofTenant.length === 0) return 3;
  if (!ofTenant.some(({ generation }) => generation === generationOf(dialect.version))) return 2;
  return (isStreaming(method) && !streams) || (method.includes('PushNotification') && !pushes) ? 1 : 0;
}
