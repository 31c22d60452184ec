import { Accounts } from './accounts.js';
import type { Grant, Granted, ReportQuery, ReportRow, Usage } from './billing/types.js';
import { encodeGrant, readReport, readUsage } from './billing.js';
import { Engine } from './engine.js';
import { readEvents } from './events.js';
import { claim, limitName } from './names.js';
import { checkIsOptions, policySource } from './policy.js';
import { encodeCost, encodeRequest } from './request.js';
import type { Bans, LookUp, Top } from './support.js';
import type {
  AcquireOptions,
  Decision,
  EventQuery,
  LimiterEvent,
  LimiterOptions,
  LimiterRequest,
  Pause,
  Settlement,
} from './types.js';
import { acquire } from './waiting.js';

/**
 * Decides requests for any framework or job queue. Where a method takes a request, a string stands for `{ key }`.
 *
 * Limiters with the same store settings share one Redis connection. An idle one does not keep the process alive.
 */
export class Limiter {
  /** Tiers, tenants and rates by client. */
  readonly accounts: Accounts;
  /** Where the `control` option serves the dashboard, such as `http://127.0.0.1:8081`. */
  readonly controlUrl: string | undefined;
  /** @internal */
  readonly engine: Engine;
  /** @internal What a cost that is a bare number counts, if not requests. */
  readonly unit: string | undefined;
  /** The name of its limit, if that is written in place. */
  readonly #limit: string | undefined;

  /** Throws if an option or the policy is wrong. It does not wait for Redis, but connects in the background. */
  constructor(options: LimiterOptions) {
    checkIsOptions(options);
    this.engine = new Engine(policySource(options));
    this.controlUrl = this.engine.controlUrl;
    this.unit = options.unit;
    this.#limit = options.policy === undefined ? limitName(options) : undefined;
    if (options.policy === undefined && options.name === undefined)
      claim(limitName(options), this.engine, options.store);
    this.accounts = new Accounts(this.engine);
  }

  /** Charges a request to every limit that applies, or to none. A failing store degrades it, and never rejects it. */
  async check(request: LimiterRequest | string = {}): Promise<Decision> {
    return this.engine.call({ check: encode(request, this.unit) });
  }

  /**
   * Waits for a request's turn, and then charges it. Requests are admitted in order of arrival, on every instance.
   *
   * It gives a refusal, without waiting, if the request can never fit or cannot within `maxWaitMs`.
   */
  async acquire(request: LimiterRequest | string = {}, options: AcquireOptions = {}): Promise<Decision> {
    return acquire(this.engine, encode(request, this.unit), options);
  }

  /** Says whether a request would be admitted, without charging it. */
  async peek(request: LimiterRequest | string = {}): Promise<Decision> {
    return this.engine.call({ peek: encode(request, this.unit) });
  }

  /** Corrects a charge and frees its slots. `false` means that the ticket had expired or was settled before. */
  async settle(ticket: string, settlement: Settlement = {}): Promise<boolean> {
    return this.engine.call({ settle: [ticket, { ...settlement, cost: encodeCost(settlement.cost, this.unit) }] });
  }

  /** Keeps a ticket open for another lease. `false` means that it was no longer open. */
  async renew(ticket: string): Promise<boolean> {
    return this.engine.call({ renew: ticket });
  }

  /** Clears a client's usage under every limit that counts by the attributes given, and returns their names. */
  async reset(request: LimiterRequest | string): Promise<string[]> {
    return this.engine.call({ reset: encode(request) });
  }

  /** Where a client stands under every limit that counts by the attributes given. It charges nothing. */
  async usage(client: LimiterRequest | string): Promise<Usage> {
    return readUsage(this.engine, encode(client));
  }

  /** Gives a client credit under a metered limit. It gets one grant for each `id`, so a call is safe to repeat. */
  async grant(client: LimiterRequest | string, grant: Grant): Promise<Granted> {
    return this.engine.call({ grant: [encode(client), encodeGrant(grant, this.#limit)] });
  }

  /** What each client used of a metered limit, for `for await`. The report is whole only if the loop does not throw. */
  report(query: ReportQuery = {}): AsyncGenerator<ReportRow, void> {
    return readReport(this.engine, query, this.#limit);
  }

  /**
   * Says whether a client's next request would be admitted, and if not, why. It takes any attribute of an account, and a
   * masked credential, so it is for your staff. For a customer's own page, use `usage`.
   */
  async lookUp(client: LimiterRequest | string): Promise<LookUp> {
    type Reply = LookUp & { frees_at: string | null };
    const { verdict, summary, frees_at } = await this.engine.call<Reply>({ lookUp: encode(client, this.unit) });
    return { verdict, summary, freesAt: frees_at };
  }

  /** The clients most refused and most active in the last five minutes, over every instance on the store. */
  async top({ count = 10 }: { count?: number } = {}): Promise<Top> {
    return this.engine.call({ top: count });
  }

  /** The bans in force, by operators and by limits. */
  async bans(): Promise<Bans> {
    return this.engine.call({ bans: null });
  }

  /** Makes a limit a shadow for a time such as `'30m'`, on every instance: it counts, and refuses nobody. */
  async pause(limit: string, duration: string): Promise<Pause> {
    return this.engine.call({ pause: [limit, String(duration)] });
  }

  /** Ends a limit's pause before its time. */
  async resume(limit: string): Promise<Pause> {
    return this.engine.call({ resume: limit });
  }

  /** The events in the store's log, oldest first and from every instance, for `for await`. */
  events(query: EventQuery = {}): AsyncGenerator<LimiterEvent, void> {
    return readEvents(this.engine, query);
  }

  /**
   * Waits for the first contact with Redis and for its accounts, or until it is clear that Redis is away. Decisions wait
   * for the accounts by themselves, so this only spares the first requests that wait.
   */
  async ready(): Promise<void> {
    await this.engine.call({ ready: null });
  }

  /** Counts of decisions and the store's health, in the Prometheus text format. */
  async metrics(): Promise<string> {
    return this.engine.call({ metrics: null });
  }

  /**
   * Rejects the requests that wait for their turn, waits for the other calls in flight, and gives back the slots that a
   * middleware's requests still hold. The connection closes with the last limiter that shares it.
   */
  close(): Promise<void> {
    return this.engine.close();
  }
}

function encode(request: LimiterRequest | string, unit?: string): object {
  return encodeRequest(typeof request === 'object' ? request : { key: request }, unit);
}
