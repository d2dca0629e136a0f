import type { Version } from '../../model/call.js';
import type { HeaderMap } from '../../model/http.js';
import { EXTENSION_HEADERS } from '../../model/task-scope.js';

const { modern: EXTENSIONS, legacy: LEGACY_EXTENSIONS } = EXTENSION_HEADERS;

/** These describe bytes or a binding that the other side never sees. */
const OF_THE_ORIGINAL =
  /^(?:(?:x-)?a2a-extensions|a2a-version|accept|content-(?:type|length|encoding|md5|digest|location)|digest|repr-digest|etag|last-modified|location|range|if-.*|last-event-id|grpc-(?!timeout$).*)$/;

/** The headers that pass from one dialect to another. A request has both names for extensions, since agents differ. */
export function translatedHeaders(headers: Readonly<HeaderMap>, replyVersion?: Version): HeaderMap {
  const kept: HeaderMap = {};
  for (const name in headers) if (!OF_THE_ORIGINAL.test(name)) kept[name] = headers[name];
  if (headers[EXTENSIONS] === undefined && headers[LEGACY_EXTENSIONS] === undefined) return kept;
  const listed = [headers[EXTENSIONS] ?? [], headers[LEGACY_EXTENSIONS] ?? []].flat().flatMap((it) => it.split(','));
  const extensions = [...new Set(listed.map((uri) => uri.trim()).filter(Boolean))].join(',');
  if (replyVersion === undefined || replyVersion === '1.0') kept[EXTENSIONS] = extensions;
  if (replyVersion !== '1.0') kept[LEGACY_EXTENSIONS] = extensions;
  return kept;
}
