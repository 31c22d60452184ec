import type { Engine } from './engine.js';
import { encodeValue } from './request.js';
import type { Account, AttributeValue } from './types.js';

/** What is known about clients, each named by an attribute and its value. With Redis, all instances share it. */
export class Accounts {
  readonly #engine: Engine;

  /** @internal */
  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Creates or replaces an account. */
  async set(attribute: string, value: AttributeValue, account: Account): Promise<void> {
    const { ratesExpire, billingDay, ...rest } = account;
    const fields = { rates_expire: ratesExpire, billing_day: billingDay, ...rest };
    await this.#engine.call({ setAccount: [attribute, encodeValue(value), fields] });
  }

  async get(attribute: string, value: AttributeValue): Promise<Account | undefined> {
    type Fields = Account & { rates_expire?: string; billing_day?: Account['billingDay'] };
    const fields = await this.#engine.call<Fields | null>({ getAccount: [attribute, encodeValue(value)] });
    if (!fields) return undefined;
    const { rates_expire: ratesExpire, billing_day: billingDay, ...rest } = fields;
    return { ...rest, ...(ratesExpire && { ratesExpire }), ...(billingDay && { billingDay }) };
  }

  /** Says whether there was such an account. */
  async delete(attribute: string, value: AttributeValue): Promise<boolean> {
    return this.#engine.call({ deleteAccount: [attribute, encodeValue(value)] });
  }
}
