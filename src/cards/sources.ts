import { readFile } from 'node:fs/promises';
import type { AgentSettings } from '../config/settings.js';
import type { UpstreamCredentials } from '../upstream/credentials.js';
import type { Upstream } from '../upstream/upstream.js';
import { messageOf } from '../util/logger.js';
import { CardError } from './advice.js';
import { ReplicaSource } from './discovery.js';
import { type CardDocument, toDocument } from './document.js';

/** Reads all of an agent's cards, the one to publish first. Resolves with at least one, or rejects. */
export type CardReader = () => Promise<CardDocument[]>;

function fileReader(file: string): CardReader {
  let documents: CardDocument[] = [];
  return async () => {
    try {
      documents = [toDocument(await readFile(file), { generation: 'modern', source: file }, documents)];
      return documents;
    } catch (error) {
      const remedy = 'Point `card.file` at an Agent Card saved as UTF-8 JSON.';
      throw new CardError('The card file is unusable', remedy, `${file}: ${messageOf(error)}`);
    }
  };
}

export function cardReader(settings: AgentSettings, upstream: Upstream, credentials: UpstreamCredentials): CardReader {
  const { file, url } = settings.card;
  if (file !== undefined) return fileReader(file);
  const isShared = url !== undefined && URL.canParse(url);
  const replicas = isShared ? upstream.replicas.slice(0, 1) : upstream.replicas;
  const sources = replicas.map((replica) => new ReplicaSource(replica, url, credentials));

  // Every replica is asked, because any one of them may be the one that requires a credential.
  return async () => {
    const healthy = sources.filter(({ replica }) => replica.healthy);
    const results = await Promise.allSettled((healthy.length > 0 ? healthy : sources).map((source) => source.read()));
    const documents = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
    if (documents.length > 0) return documents;
    throw results.find((result) => result.status === 'rejected')?.reason;
  };
}
