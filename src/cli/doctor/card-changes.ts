import { isDeepStrictEqual } from 'node:util';
import { readDeclarations } from '../../a2a/card/declaration.js';
import { BINDING_LABELS, readInterfaces } from '../../a2a/card/interfaces.js';
import { entriesFor, valuesFor } from '../../a2a/card/spelling.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import { isObject, type JsonObject } from '../../util/json.js';

/** How the published card differs from the agent's own, in words. */
export interface CardChanges {
  readonly rewritten: readonly string[];
  readonly dropped: readonly string[];
}

const SECURITY_SOURCES = {
  card: "to the strictest of the agent's declarations",
  setting: 'to those in `security`',
  default: 'to the default ones, since the card declares none',
  held_back: 'to those that applied before',
};

/** A query or a user name can hold a credential. */
const shownUrl = (url: string) => url.replace(/\?.*/s, '?…').replace(/\/\/[^/]*@/, '//') || '(no URL)';

const schemesOf = (card: JsonObject) =>
  valuesFor(card, 'securitySchemes').flatMap((schemes) => (isObject(schemes) ? Object.entries(schemes) : []));

function compare(card: JsonObject, published: JsonObject, { effective }: CardSnapshot): CardChanges {
  const rewritten: string[] = [];
  const dropped: string[] = [];
  const [stated, served] = [readInterfaces(card), readInterfaces(published)];
  for (const { binding, label, url } of stated) {
    const now = served.find((it) => it.binding === binding);
    if (!binding || !now) dropped.push(`${shownUrl(url)} (${label}), which the gateway does not serve`);
    else if (now.url !== url) rewritten.push(`${shownUrl(url)} → ${now.url}`);
  }
  for (const { binding, url } of served) {
    if (binding && !stated.some((it) => it.binding === binding))
      rewritten.push(`Added ${url} (${BINDING_LABELS[binding]})`);
  }
  const differs = (read: (card: JsonObject) => unknown) => !isDeepStrictEqual(read(card), read(published));
  if (differs(readDeclarations)) rewritten.push(`The requirements, ${SECURITY_SOURCES[effective.basis]}`);
  else if (differs(schemesOf)) rewritten.push('The schemes, to their standard spelling');
  if (differs((it) => valuesFor(it, 'capabilities'))) rewritten.push('Push notifications, to off');
  if (differs((it) => entriesFor(it, 'signatures'))) dropped.push("The agent's signature, which the rewrite breaks");
  return { rewritten, dropped };
}

export function changesTo(snapshot: CardSnapshot, publicBase: string, signed: boolean): CardChanges {
  const all = snapshot.distinctCards.map((card) => compare(card, snapshot.rewrite(card, publicBase), snapshot));
  const merged = (kind: keyof CardChanges) => [...new Set(all.flatMap((changes) => changes[kind]))];
  const signature = signed ? ['Signed with `cardSigning.key`'] : [];
  return { rewritten: [...merged('rewritten'), ...signature], dropped: merged('dropped') };
}
