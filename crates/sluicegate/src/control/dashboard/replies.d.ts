// The admin API's replies, generated from its OpenAPI document by:
// UPDATE_TYPES=1 cargo test --workspace --all-features --test operate dashboard_types

export type Replies = {
  'GET accounts': AccountAttributes;
  'GET accounts/{attribute}': AccountPage;
  'GET accounts/{attribute}/{value}': ShownAccount;
  'GET bans': Bans;
  'GET fleet': Fleet;
  'GET status': Status;
  'GET top': Top;
  'PATCH accounts/{attribute}/{value}': SavedAccount;
  'POST ban': BanReply;
  'POST events': FoundEvents;
  'POST grant': GrantReply;
  'POST pause': PauseReply;
  'POST report': ReportPage;
  'POST reset': ResetReply;
  'POST resume': PauseReply;
  'POST unban': UnbanReply;
  'POST usage': LookUp;
  'PUT accounts/{attribute}/{value}': SavedAccount;
};

export type Account = {
  attributes: Record<string, string | number | null>;
  billing_day?: number | string | null;
  rates?: Record<string, string>;
  rates_expire?: string | null;
};

export type AccountAttributes = {
  attributes: Array<string>;
};

export type AccountPage = {
  accounts: Array<ShownAccount>;
  next: string | null;
};

export type Ban = {
  account: Labels;
  client: Labels;
  limit: string | null;
  until: string;
};

export type BanReply = {
  client: Labels;
  durable: boolean;
  duration_ms: number;
  note: string | null;
  until: string;
};

export type Bans = {
  bans: Array<Ban>;
  note: string | null;
};

export type Caller = {
  name: string | null;
  read_only: boolean;
};

export type Cleared = {
  client: Labels;
  is_quota: boolean;
  limit: string;
  unit: string;
  used: number | null;
  was_banned: boolean;
};

export type CountedRow = {
  applies: Holds;
  client: Labels;
  cost: number;
  credit: number | null;
  days: Array<Day> | null;
  degraded: boolean;
  delays: boolean;
  frees_at: string | null;
  is_quota: boolean;
  name: string;
  period_end: string | null;
  period_start: string | null;
  unit: string;
  used: number;
  when: string | null;
};

export type Day = {
  credit: number;
  date: string;
  included: number;
  overage: number;
};

export type Event = ({
  id: string;
  timestamp: string;
  type: string;
}) & ({
  account?: Labels;
  client: Labels;
  limit: string;
  percent: number;
  period_end: string;
  period_start: string;
  rate: number;
  type: "threshold";
  unit: string;
  used: number;
} | {
  account?: Labels;
  client: Labels;
  limit: string;
  type: "ban";
  until: string;
} | {
  account?: Labels;
  action: string;
  after: unknown;
  before: unknown;
  client: Labels;
  former_account?: Labels;
  limit: string | null;
  type: "admin";
  who: string;
} | {
  clients: Array<{
    account?: Labels;
    client: Labels;
    cost: number | null;
    count: number;
    last_at: string;
    limit: string | null;
    reason: string;
  }>;
  period_end: string;
  period_start: string;
  type: "refusals";
});

export type Fleet = {
  failure: string | null;
  instances: Array<Instance>;
  silent: number;
  top: Top;
  traffic: Traffic;
};

export type FoundEvents = {
  events: Array<Event>;
  more: boolean;
  next: string;
  note?: string | null;
  poll_ms: number | null;
};

export type GrantReply = {
  amount: number;
  client: Labels;
  credit: number;
  durable: boolean;
  limit: string;
  made: boolean;
  note: string | null;
};

export type Holds = "never" | "sometimes" | "always";

export type Instance = {
  admitted: number;
  degraded: number;
  name: string;
  policy_differs: boolean;
  program: string;
  refused: number;
  running: boolean;
  trouble: string | null;
  updated: string;
  version: string;
};

export type Labels = Record<string, string>;

export type Lifted = {
  client: Labels;
  limit: string | null;
};

export type LimitInWords = {
  in_outage: string | null;
  metered: boolean;
  name: string;
  paused_until: string | null;
  shadow: boolean;
  words: string;
};

export type ListedAccount = {
  account: Account;
  attribute: string;
  from_file: boolean;
  id: string;
  label: string;
};

export type LookUp = {
  account: Labels;
  accounts: Array<ListedAccount>;
  at: string;
  bans: Array<OperatorBan>;
  client: Labels;
  degraded: boolean;
  frees_at: string | null;
  last_refusal: Refusal | null;
  limits: Array<StandingRow>;
  note: string | null;
  others: Array<Labels>;
  reason: "over-limit" | "unavailable" | "banned" | "never-fits" | "missing-attribute" | "blocked" | null;
  retry_after_ms: number | null;
  summary: string;
  unchecked: Array<Unchecked>;
  unlimited: Array<CountedRow>;
  verdict: Verdict;
};

export type Memory = {
  bytes: number;
  evictions: number;
  keys: number;
  max_bytes: number;
};

export type OperatorBan = {
  client: Labels;
  until: string;
};

export type PauseReply = {
  changed: boolean;
  durable: boolean;
  limit: string;
  note: string | null;
  until: string | null;
};

export type PerSecond = {
  admitted: number;
  refused: number;
};

export type PolicyInWords = {
  attributes: Array<string>;
  limits: Array<LimitInWords>;
  notes: Array<string>;
};

export type Primary = {
  address: string;
  evicts: boolean;
  failure: string | null;
  max_bytes: number | null;
  up: boolean;
  used_bytes: number | null;
};

export type Refusal = {
  at: string;
  client: Labels;
  cost: number | null;
  instance: string;
  limit: string | null;
  reason: string;
  unit: string | null;
};

export type ReportPage = ({
  attributes: Array<string>;
  next: string | null;
}) & ({
  rows: Array<ReportRow>;
} | {
  csv: string;
});

export type ReportRow = {
  client: Record<string, string>;
  credit: number;
  included: number;
  overage: number;
  period_end: string;
  period_start: string;
  used: number;
};

export type ResetReply = {
  cleared: Array<Cleared>;
  client: Labels;
  limits: Array<string>;
  note: string | null;
  now: LookUp | null;
};

export type SavedAccount = {
  account: Account;
  attribute: string;
  changed: boolean;
  dropped: Account | null;
  durable: boolean;
  from_file: boolean;
  id: string;
  label: string;
  masked?: Labels;
  note?: string | null;
  warnings: Array<string>;
};

export type Series = {
  admitted: Array<number>;
  refused: Array<number>;
};

export type ShownAccount = {
  account: Account;
  attribute: string;
  from_file: boolean;
  id: string;
  label: string;
  masked?: Labels;
};

export type StandingRow = {
  applies: Holds;
  client: Labels;
  cost: number;
  credit: number | null;
  days: Array<Day> | null;
  degraded: boolean;
  delays: boolean;
  frees_at: string | null;
  is_quota: boolean;
  limit: number;
  name: string;
  period_end: string | null;
  period_start: string | null;
  reason: "over-limit" | "unavailable" | "banned" | "never-fits" | "missing-attribute" | "blocked" | null;
  remaining: number;
  reset_ms: number;
  retry_after_ms: number | null;
  shadow: boolean;
  unit: string;
  used: number;
  when: string | null;
};

export type Status = {
  caller: Caller;
  draining: boolean;
  name: string;
  policy: PolicyInWords;
  poll_ms: number | null;
  reload_error: string | null;
  store: StoreHealth;
  traffic: Traffic;
  uptime_ms: number;
  version: string;
};

export type StoreHealth = {
  errors: number;
  memory: Memory;
  name: string;
  primaries: Array<Primary>;
  state: "up" | "partly-down" | "down";
};

export type Top = {
  active: Array<TopClient>;
  instances: number;
  note: string | null;
  refused: Array<TopClient>;
  since: string;
};

export type TopClient = {
  account: Labels;
  attributes: Labels;
  barred: string | null;
  client: string;
  count: number;
  limit: string | null;
  shadow: boolean;
};

export type Traffic = {
  admitted: Array<number>;
  degraded: number;
  delayed: number;
  delayed_ms: number;
  limits: Record<string, Series>;
  now: PerSecond;
  refused: Array<number>;
  since: string;
  step_ms: number;
  steps: number;
  until: string;
};

export type UnbanReply = {
  cleared: Array<Cleared>;
  client: Labels;
  lifted: Array<Lifted>;
  now: LookUp;
};

export type Unchecked = {
  client: Labels;
  limit: string | null;
  needs: Array<string>;
  why: string;
};

export type Verdict = "has-room" | "delayed" | "refused" | "partly-refused" | "unknown" | "no-such-client";
