/** From a limiter's options to a policy for the engine, which checks everything that JSON can carry to it. */

import { fileURLToPath } from 'node:url';
import { controlAddress } from './control.js';
import { wrongOption } from './error.js';
import { limitName } from './names.js';
import type { LimiterOptions, Policy } from './types.js';

export interface PolicySource {
  policy: { file: string } | { json: string };
  /** In place of the policy's own. */
  storeUrl?: string;
  /** Where to serve the dashboard and the admin API. */
  control?: string;
}

/** Options of express-rate-limit and rate-limiter-flexible, and what stands for them here. */
const FOREIGN_OPTIONS = new Map([
  ...['windowMs', 'limit', 'max', 'points', 'duration'].map((name) => [name, "rate: '100/min'"] as const),
  ['keyGenerator', 'key'],
  ['keyPrefix', 'name'],
  ['handler', 'onRefused'],
  ['message', 'onRefused'],
  ['statusCode', 'status'],
  ['blockDuration', "ban: '1h'"],
  ['skipSuccessfulRequests', "refundOn: ['2xx', '3xx']"],
  ['skipFailedRequests', "refundOn: ['4xx', '5xx']"],
  ['storeClient', "store: 'redis://...'"],
]);

export function policySource(options: LimiterOptions): PolicySource {
  const { policy, store, control: port, ...inPlace } = options;
  const control = controlAddress(port);
  const given = givenKeys(inPlace);
  for (const key of given.filter((key) => FOREIGN_OPTIONS.has(key))) {
    wrongOption(`there is no option \`${key}\`; write \`${FOREIGN_OPTIONS.get(key)}\``);
  }
  if (policy === undefined) return { policy: { json: toJson(oneLimit(options)) }, control };

  if (given.length > 0) wrongOption(`\`${given[0]}\` does not go with \`policy\`, which holds all the limits`);
  if (store !== undefined && typeof store !== 'string') {
    wrongOption('beside `policy`, `store` is a URL; put its other settings in the policy');
  }
  const file = policy instanceof URL ? fileURLToPath(policy) : policy;
  return { policy: typeof file === 'string' ? { file } : { json: toJson(file) }, storeUrl: store, control };
}

/** An option that is `undefined`, as an unset environment variable is, counts as left out. */
export function givenKeys(options: object): string[] {
  return Object.entries(options).flatMap(([key, value]) => (value === undefined ? [] : [key]));
}

export function checkIsOptions(options: unknown): void {
  if (!isPlainObject(options)) wrongOption("give an object of options, such as { rate: '100/min' }");
}

/** Without `per`, it counts by `key`. A request with no key counts by its address, or else with all others. */
function oneLimit(options: LimiterOptions): Policy {
  const { name: _name, policy: _policy, control: _control, store, http, ...limit } = options;
  const per = [limit.per ?? 'key'].flat();
  const byKey = per.includes('key');
  const onMissing = limit.onMissing ?? (limit.per === undefined ? 'shared' : undefined);
  return {
    limits: {
      [limitName(options)]: { ...limit, per: per.map((name) => (name === 'key' ? 'client' : name)), onMissing },
    },
    attributes: byKey ? { client: { firstOf: ['key', 'ip'] } } : undefined,
    store: typeof store === 'string' ? { url: store } : store,
    http,
  };
}

/** Refuses what `JSON.stringify` would drop or garble in silence: functions, patterns, clients, `NaN`. */
function toJson(policy: Policy): string {
  return JSON.stringify(policy, (key, value: unknown) => {
    const isPlain = ['string', 'boolean', 'undefined'].includes(typeof value) || value === null;
    if (isPlain || Number.isFinite(value) || Array.isArray(value) || isPlainObject(value)) return value;
    if (key === 'store')
      wrongOption("`store` is a URL such as 'redis://127.0.0.1:6379', not a client or a store object");
    const kind = typeof value === 'number' ? value : `a ${(value as object).constructor.name}`;
    return wrongOption(`\`${key}\` cannot be ${kind}; a policy holds text, numbers, lists and plain objects`);
  });
}

export function isPlainObject(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  // Comparing with `Object.prototype` would fail for an object of another realm, as under Jest.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
