// The parts of the admin API's replies that the dashboard reads. `../admin/openapi.json` has them in full.

export type Attributes = Record<string, string>;

/** Counts for each step, oldest first. */
export interface Series {
  admitted: number[];
  refused: number[];
}

export interface Traffic extends Series {
  step_ms: number;
  steps: number;
  limits: Record<string, Series | undefined>;
}

export interface Primary {
  address: string;
  up: boolean;
  failure: string | null;
  used_bytes: number | null;
  max_bytes: number | null;
  evicts: boolean;
}

export interface Store {
  name: string;
  state: "up" | "partly-down" | "down";
  errors: number;
  primaries: Primary[];
  memory: { keys: number; bytes: number; max_bytes: number; evictions: number };
}

export interface Limit {
  name: string;
  words: string;
  shadow: boolean;
  metered: boolean;
}

export interface Status {
  version: string;
  uptime_ms: number;
  draining: boolean;
  reload_error: string | null;
  policy: { limits: Limit[]; notes: string[]; attributes: string[] };
  store: Store;
  traffic: Traffic;
}

export interface TopClient {
  client: string;
  attributes: Attributes;
  limit: string | null;
  barred: string | null;
  shadow: boolean;
  count: number;
}

export interface Top {
  refused: TopClient[];
  active: TopClient[];
}

export interface Counted {
  name: string;
  unit: string;
  used: number;
  credit: number | null;
  period_start: string | null;
  period_end: string | null;
}

export interface Standing extends Counted {
  limit: number;
  remaining: number;
  reset_ms: number;
  retry_after_ms: number | null;
  shadow: boolean;
  reason: string | null;
}

export interface Usage {
  client: Attributes;
  account: Attributes;
  reason: string | null;
  retry_after_ms: number | null;
  degraded: boolean;
  limits: Standing[];
  unlimited: Counted[];
  note: string | null;
}

export interface Granted {
  amount: number;
  made: boolean;
  durable: boolean;
}

export interface ReportRow {
  client: Attributes;
  period_start: string;
  period_end: string;
  used: number;
  included: number;
  credit: number;
  overage: number;
}

export interface ReportPage {
  attributes: string[];
  rows?: ReportRow[];
  csv?: string;
  next: string | null;
}

export type LoggedEvent = { id: string; timestamp: string } & (
  | { type: "threshold"; client: Attributes; limit: string; percent: number; used: number; rate: number; unit: string }
  | { type: "ban"; client: Attributes; limit: string; until: string }
  | { type: "admin"; client: Attributes; limit: string | null; action: string; who: string; before: unknown; after: unknown }
  | { type: "refusals"; clients: { client: Attributes; limit: string; count: number }[] }
);

export interface EventPage {
  events: LoggedEvent[];
  poll_ms: number | null;
}
