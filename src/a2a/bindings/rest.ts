import type { Call } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import type { Codec, Envelope, RequestHead } from '../codec.js';
import { DIALECTS, requireKnownVersion, versionHeaders } from '../dialects.js';
import { parseBody, refuseRepeatedKey, requireJsonEncoding } from '../json/body.js';
import { readCall } from '../json/call-params.js';
import { jsonReply, rpcError, statusError } from '../json/errors.js';
import { readAhead } from '../json/raw/read.js';
import { writeJson } from '../json/raw/write.js';
import { decodeReply } from '../json/reply.js';
import { jsonStreams } from './json-stream.js';
import { restModel } from './rest-model.js';
import { guessRestCall, matchRestRoute, type RestRoute } from './rest-routes.js';

/** HTTP+JSON. */
export const restCodec: Codec = {
  ...restModel,
  checkHead: requireJsonEncoding,
  ...jsonStreams(errorJson),
  decodeReply,
  readAhead,
  guessCall: ({ method, path }) => guessRestCall(method, path),

  decodeRequest(head, bytes) {
    const route = matchRestRoute(head.method, head.path);
    if (!route) throw new Refusal('METHOD_NOT_FOUND', 'No A2A operation has this HTTP method and path.');
    if (route.operation === 'ListTasks') requireKnownVersion(head);
    return decodeRoute(route, head, bytes);
  },

  encodeRefusal: (refusal, call) => jsonReply(refusal.status, errorJson(refusal, call), refusal.headers),
  encodeResult: (result) => jsonReply(200, writeJson(result)),

  encodeGetTask({ id, dialect, tenant, historyLength }) {
    const prefix = dialect.version !== '1.0' ? '/v1' : tenant ? `/${encodeURIComponent(tenant)}` : '';
    const query = historyLength === undefined ? '' : `historyLength=${historyLength}`;
    return {
      method: 'GET',
      path: `${prefix}/tasks/${encodeURIComponent(id)}`,
      query,
      headers: versionHeaders(dialect),
    };
  },
};

const EXTENDED_CARD = { operation: 'GetExtendedAgentCard', dialect: DIALECTS.rest['0.2'] } as const;

/** 0.2 serves the extended card to a plain GET beside the JSON-RPC endpoint. */
export const extendedCardCodec: Codec = {
  ...restCodec,
  guessCall: () => ({ method: EXTENDED_CARD.operation, dialect: EXTENDED_CARD.dialect }),
  decodeRequest: (head, bytes) => decodeRoute(EXTENDED_CARD, head, bytes),
};

function decodeRoute(route: RestRoute, { query }: RequestHead, bytes: Buffer): Envelope<Call> {
  const document = bytes.length > 0 ? parseBody(bytes) : undefined;
  refuseRepeatedKey(document?.envelopeCollision ?? document?.innerCollision);
  const value = document?.value;
  return { facts: readCall({ ...route, json: value, query }), bytes, value };
}

function errorJson(refusal: Refusal, { dialect: { binding, version } }: Call): string {
  return JSON.stringify(binding === 'rest' && version !== '1.0' ? rpcError(refusal, version) : statusError(refusal));
}
