import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** A request's `tenant`, and where its field lies in the bytes. */
export interface TenantField {
  readonly number: number;
  readonly value: string;
  readonly start: number;
  readonly end: number;
}

/** Looks in the start of a request. Undefined if the field is not there whole, which decoding will judge. */
export function findTenant(opening: Buffer, number: number): TenantField | undefined {
  const reader = new BinaryReader(opening);
  try {
    while (reader.pos < reader.len) {
      const start = reader.pos;
      const [field, type] = reader.tag();
      if (field !== number || type !== WireType.LengthDelimited) reader.skip(type, field);
      else return { number, start, value: reader.string(), end: reader.pos };
    }
  } catch {}
  return undefined;
}

/** The same request for another tenant, or for none. No other byte changes. */
export function withTenant(request: Buffer, { number, start, end }: TenantField, tenant: string): Buffer {
  const field = tenant === '' ? [] : [new BinaryWriter().tag(number, WireType.LengthDelimited).string(tenant).finish()];
  if (start === 0 && field.length === 0) return request.subarray(end);
  return Buffer.concat([request.subarray(0, start), ...field, request.subarray(end)]);
}
