/** A request as the engine reads it. The engine judges the values; this only keeps JSON from changing them. */

import type { Attributes, AttributeValue, Cost, LimiterRequest } from './types.js';

export function encodeRequest({ key, attributes, cost, ...rest }: LimiterRequest, unit?: string): object {
  return { ...rest, attributes: encodeAttributes(attributes, key), cost: encodeCost(cost, unit) };
}

/**
 * A bare number is in `unit`, that of a limit written in place.
 *
 * JSON would turn `NaN` and `Infinity` into `null`, which is the default cost. As text, they are refused.
 */
export function encodeCost(cost: Cost | undefined, unit?: string): unknown {
  if (typeof cost === 'bigint') return encodeCost(Number(cost), unit);
  if (typeof cost !== 'number') return cost;
  const amount = Number.isFinite(cost) ? cost : String(cost);
  return unit === undefined ? amount : { [unit]: amount };
}

export function encodeValue(value: AttributeValue): unknown {
  switch (typeof value) {
    case 'string':
      return value.toWellFormed();
    case 'undefined':
    case 'object':
      return value;
    case 'function':
    case 'symbol':
      return [];
    default:
      return String(value);
  }
}

export function encodeAttributes(attributes: Attributes | undefined, key: AttributeValue): unknown {
  if (attributes != null && typeof attributes !== 'object') return attributes;
  if (attributes == null && key == null) return undefined;
  const encoded: Record<string, unknown> = {};
  for (const name in attributes) encoded[name] = encodeValue(attributes[name]);
  if (key != null) encoded.key = encodeValue(key);
  return encoded;
}

/** JSON would turn an invalid date into `null`, which is no date at all. As text, it is refused. */
export function encodeTime(value: Date | string | undefined): unknown {
  return value instanceof Date ? (value.toJSON() ?? String(value)) : value;
}
