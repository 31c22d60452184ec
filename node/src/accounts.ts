import type { Engine } from './engine.js';
import { encodeTime, encodeValue } from './request.js';
import type { Account, AccountUpdate, AttributeValue } from './types.js';

type Fields = Account & { rates_expire?: string; billing_day?: Account['billingDay'] };

/** What is known about clients, each named by an attribute and its value. With Redis, all instances share it. */
export class Accounts {
  readonly #engine: Engine;

  /** @internal */
  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Creates an account, or replaces it whole. A tier or attribute that the policy does not know is logged. */
  async set(attribute: string, value: AttributeValue, account: Account): Promise<void> {
    await this.#engine.call({ setAccount: [attribute, encodeValue(value), toFields(account)] });
  }

  /** Changes only the fields given, atomically, and returns the account. It rejects if there is no such account. */
  async update(attribute: string, value: AttributeValue, update: AccountUpdate): Promise<Account> {
    // JSON would turn `NaN` or an invalid date into `null`, which removes. As text, they are refused.
    const { billingDay, ratesExpire } = update;
    const fields = toFields({
      ...update,
      billingDay: typeof billingDay === 'number' ? String(billingDay) : billingDay,
      ratesExpire: encodeTime(ratesExpire ?? undefined) ?? ratesExpire,
    });
    return fromFields(await this.#engine.call({ updateAccount: [attribute, encodeValue(value), fields] }));
  }

  async get(attribute: string, value: AttributeValue): Promise<Account | undefined> {
    const fields = await this.#engine.call<Fields | null>({ getAccount: [attribute, encodeValue(value)] });
    return fields ? fromFields(fields) : undefined;
  }

  /** Says whether there was such an account. */
  async delete(attribute: string, value: AttributeValue): Promise<boolean> {
    return this.#engine.call({ deleteAccount: [attribute, encodeValue(value)] });
  }
}

function toFields({ ratesExpire, billingDay, ...rest }: { ratesExpire?: unknown; billingDay?: unknown }): object {
  return { rates_expire: ratesExpire, billing_day: billingDay, ...rest };
}

function fromFields({ rates_expire: ratesExpire, billing_day: billingDay, ...rest }: Fields): Account {
  return { ...rest, ...(ratesExpire && { ratesExpire }), ...(billingDay && { billingDay }) };
}
