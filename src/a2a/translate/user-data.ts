import { isObject, RawJson } from '../../util/json.js';
import { memberOf } from '../json/raw/open.js';
import { rawJson, writeJson } from '../json/raw/write.js';
import type { Part, UserData } from './model.js';

// 1.0's `data` is any JSON value, and 0.3's an object. The SDKs wrap other values, and say so in the part's metadata.

const FLAG = 'data_part_compat';
const FLAG_MEMBER = /^\{\s*"data_part_compat"\s*:\s*true\s*,?|,\s*"data_part_compat"\s*:\s*true\s*(?=\}$)/;
const MAX_FLAGGED_BYTES = 64 * 1024;

export function isObjectData(data: UserData): boolean {
  return data instanceof RawJson ? data.type === 'object' : isObject(data);
}

export function wrapData({ data, metadata }: Part): Pick<Part, 'data' | 'metadata'> {
  if (isObjectData(data)) return { data, metadata };
  const members = writeJson(metadata ?? {}).subarray(1);
  const comma = members.includes('"') ? ',' : '';
  const flagged = Buffer.concat([Buffer.from(`{"${FLAG}":true${comma}`), members]);
  return { data: { value: data }, metadata: rawJson(flagged) };
}

/** The metadata is edited as text, so that the rest of it stays exact. */
export function unwrapData(part: Part): Part {
  const { data, metadata } = part;
  if (metadata === undefined || (metadata instanceof RawJson && metadata.size > MAX_FLAGGED_BYTES)) return part;
  const text = writeJson(metadata).toString();
  if (!text.includes(FLAG) || memberOf(metadata, FLAG) !== true) return part;
  const value = memberOf(data, 'value');
  if (value === undefined) return part;
  const rest = text.replace(FLAG_MEMBER, (member) => (member.startsWith('{') ? '{' : ''));
  return { ...part, data: value, metadata: rest.includes('"') ? rawJson(rest) : undefined };
}
