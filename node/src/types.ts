/** One value for everyone, or a table by the `tier` attribute. */
export type ByTier<T> = T | { default: T; [tier: string]: T };

/** An exact value, or patterns in which `*` stands for any text. */
type Match = string | number | { like: string | readonly string[] };

/** Attribute values that must all match. A list means any of its values. */
export type Condition = Record<string, Match | readonly Match[]>;

/** What a limit does while Redis cannot answer. */
export type FailureMode = 'local' | 'allow' | 'deny';

/** One limit, with the keys of a policy file in camelCase. */
export interface Limit {
  /** Such as `'100/min'`, `'20/5s'` or `'unlimited'`. */
  rate?: ByTier<string>;
  /** The most requests in progress at once, in place of a rate. */
  concurrency?: ByTier<number | 'unlimited'>;
  algorithm?: 'sliding-log' | 'sliding-window' | 'token-bucket' | 'fixed-window';
  /** The size of a token bucket. */
  burst?: ByTier<number | 'unlimited'>;
  /** The attributes whose values pick a counter. `[]` is one counter for everyone. */
  per?: string | readonly string[];
  /** What the limit counts: `'requests'` unless it says otherwise. */
  unit?: string;
  when?: Condition | readonly Condition[];
  unless?: Condition | readonly Condition[];
  /** What happens to a request that lacks a `per` attribute. */
  onMissing?: 'skip' | 'shared' | 'deny';
  onFailure?: FailureMode;
  /** Whether a slot is freed when its client leaves, as by default, or held until the handler ends the response. */
  onDisconnect?: 'release' | 'hold';
  timeZone?: string;
  /** For a fixed window: keep each client's totals for reports, and allow grants. */
  metered?: boolean;
  /** How much is admitted past the rate and any credit. It implies `metered`. */
  overage?: ByTier<number | string>;
  /** Percentages of the rate, such as `['80%', '100%']`, that each give a `threshold` event. It implies `metered`. */
  notifyAt?: string | readonly string[];
  /** Report what would be refused, and refuse nothing. */
  shadow?: boolean;
  /** How long a client that goes over stays refused, such as `'1h'`. */
  ban?: string;
  /** For how long the middleware or `acquire` may hold a request until it fits, such as `'2s'`. */
  maxWait?: string;
  /** Response statuses that give the charge back, such as `['2xx']`. */
  refundOn?: string | number | readonly (string | number)[];
  /** A response header that holds the true cost. */
  costHeader?: string;
  /** How long a ticket stays open without being renewed. */
  lease?: string;
  /** The status of a refusal: 429 unless it says otherwise. */
  status?: number;
  /** `false` keeps the limit out of the response headers. */
  headers?: boolean;
}

/** The `[store]` table of a policy. */
export interface StoreSettings {
  url?: string;
  /** The deadline of a decision, such as `'100ms'`. */
  timeout?: string;
  onFailure?: FailureMode;
  maxMemory?: string;
  prefix?: string;
  [key: string]: unknown;
}

/** A whole policy, shaped like the file. */
export interface Policy {
  limits?: Record<string, Limit>;
  exempt?: Condition | readonly Condition[];
  block?: Condition | readonly Condition[];
  prices?: readonly {
    when: Condition | readonly Condition[];
    cost: Cost;
    /** By unit, what each byte of the request's body adds to `cost`. */
    perByte?: Record<string, number>;
    /** By unit, the field of the response that has the true cost, or several fields with their weights. */
    actual?: Record<string, string | Record<string, number>>;
    includeUsage?: boolean;
  }[];
  attributes?: Record<string, Record<string, unknown>>;
  accounts?: { files: string | readonly string[] };
  store?: StoreSettings;
  http?: Record<string, unknown>;
  jwt?: Record<string, unknown>;
  events?: { webhookUrl: string; secretEnv: string };
}

/** Either one limit, written in place, or a `policy`. */
export interface LimiterOptions extends Limit {
  /** Names the limit in headers, metrics and Redis. Left out, it is the rate, such as `100/min`. */
  name?: string;
  /** A policy file, or an object with the same keys. */
  policy?: string | URL | Policy;
  /** A Redis URL, or `'memory'`, which is the default. It overrides the policy's. */
  store?: string | StoreSettings;
  /** The `[http]` table, for a limit written in place. */
  http?: Policy['http'];
  /** Serves the dashboard, the admin API and `/metrics` on this port of loopback, or on `'host:port'`. 0 is any free port. */
  control?: number | string;
}

/** An id of any usual kind, such as a MongoDB `ObjectId`. `null` and `undefined` leave the attribute out. */
export type AttributeValue = string | number | bigint | boolean | { toJSON(): string } | null | undefined;

export type Attributes = Record<string, AttributeValue>;

/** A number of requests, or amounts by unit, such as `{ tokens: 1200 }`. */
export type Cost = number | Record<string, number>;

/** What to decide. */
export interface LimiterRequest {
  /** Who is asking: the attribute `key`, which a limit written in place counts by. */
  key?: AttributeValue;
  attributes?: Attributes;
  cost?: Cost;
  /** Rates for this request alone, by the limit's name. They must never come from the client. */
  rates?: Record<string, string | undefined>;
  /** Treats the cost as an estimate, and asks for a ticket to settle it with. */
  reserve?: boolean;
}

/** When `acquire` stops waiting. With neither, it waits for a limit's `maxWait`, or else for as long as it takes. */
export interface AcquireOptions {
  /** Aborting it leaves the line at no cost, and rejects with the signal's reason. */
  signal?: AbortSignal;
  /** A request whose turn is further off than this is refused at once. */
  maxWaitMs?: number;
}

/** Where a client stands under one limit. */
export interface LimitDecision {
  name: string;
  allowed: boolean;
  limit: number;
  /** What is left of `limit` and of any credit, so it can be more than `limit`. Overage is not in it. */
  remaining: number;
  /** The wait until nothing is used, with no more traffic. */
  resetMs: number;
}

interface Standing {
  /** Whether Redis was away, so that `onFailure` decided or its accounts were not loaded. */
  degraded: boolean;
  /** How long the request waited for its turn, if it did. */
  waitedMs?: number;
  /** The enforced limits that applied, in the policy's order. */
  limits: LimitDecision[];
  /** The shadow limits that applied, if any, and what they would have said. */
  shadows?: LimitDecision[];
  /** The headers of an HTTP response. */
  headers: Record<string, string>;
}

export interface Admission extends Standing {
  allowed: true;
  retryAfterMs: 0;
  /** What to settle once the work is over, if there is anything. Keep it from the client. */
  ticket?: string;
  /** How long the ticket stays open without being renewed. */
  leaseMs?: number;
}

export interface Refusal extends Standing {
  allowed: false;
  /** The shortest wait after which the same request fits, or `null` if it never can. */
  retryAfterMs: number | null;
  reason: 'over-limit' | 'unavailable' | 'banned' | 'never-fits' | 'missing-attribute' | 'blocked';
  /** The status and body of an HTTP response. */
  status: number;
  body: string;
}

export type Decision = Admission | Refusal;

/** How a request turned out. With nothing set, its estimate stands and its slots are freed. */
export interface Settlement {
  /** The response's status, for `refundOn`. */
  status?: number;
  cost?: Cost;
}

/** What is known about one client. */
export interface Account {
  /** Such as `{ tenant: 'acme', tier: 'pro' }`. */
  attributes?: Record<string, string>;
  /** The client's own rates, by the limit's name. */
  rates?: Record<string, string>;
  /** When those rates end, as in `2031-01-01T00:00:00Z`. */
  ratesExpire?: string;
  /** The day of the month on which monthly quotas restart. */
  billingDay?: number | string;
}

/** The fields of an account to change. What is left out stays, and `null` removes. */
export interface AccountUpdate {
  attributes?: Record<string, string | null> | null;
  rates?: Record<string, string | null> | null;
  ratesExpire?: string | null;
  billingDay?: number | string | null;
}

/** Where a limit stands after `pause` or `resume`. */
export interface Pause {
  limit: string;
  /** When its pause ends, in ISO 8601, or `null` if it is not paused. */
  until: string | null;
  /** `false` if the call did nothing, as when it pauses a shadow or resumes a limit that is not paused. */
  changed: boolean;
  /** `false` with the memory store, where a restart ends a pause. */
  durable: boolean;
}

/** Which events to read. With nothing set, it is all of them. */
export interface EventQuery {
  /** Only those about the client with this key, or with these attributes, which its accounts may give. */
  key?: AttributeValue;
  attributes?: Attributes;
  /** Only those of this type. */
  type?: LimiterEvent['type'];
  /** A date, an ISO 8601 time, `03:00`, or an age such as `2h`. An event at `since` counts, and one at `until` does not. */
  since?: Date | string;
  until?: Date | string;
  /** Only those after the event with this `id`. */
  after?: string;
  /** Wait for new events at the log's end, until `until` has passed, the limiter closes or `signal` is aborted. */
  follow?: boolean;
  signal?: AbortSignal;
}

/** An event, as the body of a webhook has it. Times are in ISO 8601. Later releases may add types and fields. */
export type LimiterEvent = { id: string; timestamp: string } & (
  | (AboutClient & {
      type: 'threshold';
      percent: number;
      used: number;
      rate: number;
      unit: string;
      period_start: string;
      period_end: string;
    })
  | (AboutClient & { type: 'ban'; until: string })
  | (AboutClient<string | null> & {
      type: 'admin';
      action: string;
      who: string;
      before: object | null;
      after: object | null;
    })
  | { type: 'refusals'; period_start: string; period_end: string; clients: RefusedClient[] }
);

/** An operator's ban and the block list have no `limit` or `cost`. */
interface RefusedClient extends AboutClient<string | null> {
  count: number;
  /** The reason, cost and time of its last refusal in the minute. */
  reason: Refusal['reason'];
  cost: number | null;
  last_at: string;
}

interface AboutClient<Limit = string> {
  /** Its attributes, with credentials masked. */
  client: Record<string, string>;
  /** What its accounts add, if anything. */
  account?: Record<string, string>;
  limit: Limit;
}
