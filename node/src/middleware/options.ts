import type { NextFunction, Request, Response } from 'express';
import { binding, read } from '../binding.js';
import { SluicegateError, wrongOption } from '../error.js';
import { Limiter } from '../limiter.js';
import { claim, limitName } from '../names.js';
import { checkIsOptions, givenKeys } from '../policy.js';
import { encodeCost } from '../request.js';
import type { Attributes, AttributeValue, Cost, Limit, LimiterOptions, LimiterRequest, Refusal } from '../types.js';
import { after, type MaybePromise } from './sync-or-async.js';

type FromRequest<T> = (req: Request, res: Response) => MaybePromise<T>;

export interface RateLimitOptions extends Omit<LimiterOptions, 'rate'> {
  /** Such as `'100/min'`, a table by tier, or a function of the request. */
  rate?: Limit['rate'] | FromRequest<string>;
  /** A limiter to use, in place of a limit or a policy. */
  limiter?: Limiter;
  /** Who is asking. A request without a key counts against its address. */
  key?: FromRequest<AttributeValue>;
  /** Values for `per`, `when` and `unless`, and the `tier`. */
  attributes?: FromRequest<Attributes | undefined>;
  cost?: Cost | FromRequest<Cost | undefined>;
  /** Makes `cost` an estimate. It is called when the handler has ended the response, and `undefined` lets the estimate stand. */
  actualCost?: FromRequest<Cost | undefined>;
  /** Rates for this request alone, by the names of a policy's limits. */
  rates?: FromRequest<LimiterRequest['rates']>;
  /** Lets a request pass uncounted. */
  skip?: FromRequest<unknown>;
  /** Answers a refused request. The status and the headers are already set. */
  onRefused?: (req: Request, res: Response, next: NextFunction, decision: Refusal) => unknown;
}

/** Checks the options, and opens the limiter that they describe. */
export function limiterFor(options: RateLimitOptions): Limiter {
  checkIsOptions(options);
  const { limiter, key, attributes, cost, actualCost, rates, skip, onRefused, ...rest } = options;
  for (const [name, value] of Object.entries({ key, attributes, actualCost, rates, skip, onRefused })) {
    if (value !== undefined && typeof value !== 'function') wrongOption(`\`${name}\` is a function of the request`);
  }
  if (typeof cost !== 'function') read(binding().checkRequest(JSON.stringify({ cost: encodeCost(cost) })));

  if (limiter !== undefined) {
    if (!(limiter instanceof Limiter)) wrongOption('`limiter` is what `new Limiter(...)` returns');
    for (const name of givenKeys(rest)) wrongOption(`\`${name}\` does not go with \`limiter\`, which has its policy`);
    return limiter;
  }
  if (rates && typeof rest.rate === 'function') wrongOption('give `rates` or a function as `rate`, not both');
  // A computed rate comes with every request, so the limit's own is never used.
  const described = { ...rest, rate: typeof rest.rate === 'function' ? 'unlimited' : rest.rate };
  if (rest.policy !== undefined) return new Limiter(described);

  if (key && rest.per !== undefined && ![rest.per].flat().includes('key')) {
    wrongOption("`key` would be unused; leave out `per`, or list 'key' in it");
  }
  const name = nameOf(options);
  const opened = new Limiter({ ...described, name, per: rest.per ?? (key ? undefined : 'ip') });
  if (rest.name === undefined) claim(name, opened.engine, rest.store);
  return opened;
}

/** Runs the options that are functions of the request, one after another. */
export function requestMaker(options: RateLimitOptions): FromRequest<LimiterRequest> {
  const { key, attributes, cost, actualCost, rate, rates } = options;
  const fixed: LimiterRequest = { cost: typeof cost === 'function' ? undefined : cost, reserve: actualCost && true };
  const computed = {
    key,
    attributes,
    cost,
    rates: typeof rate === 'function' ? ownRate(nameOf(options), rate) : rates,
  };
  let make: FromRequest<LimiterRequest> = () => fixed;
  for (const [field, compute] of Object.entries(computed)) {
    if (typeof compute !== 'function') continue;
    const before = make;
    make = (req, res) =>
      after(before(req, res), (request) => after(compute(req, res), (value) => ({ ...request, [field]: value })));
  }
  return make;
}

function ownRate(name: string, compute: FromRequest<string>): FromRequest<LimiterRequest['rates']> {
  return (req, res) =>
    after(compute(req, res), (rate) => {
      if (typeof rate === 'string') return { [name]: rate };
      throw new SluicegateError('SLUICEGATE_POLICY', "`rate` must return text, such as '100/min' or 'unlimited'");
    });
}

function nameOf({ name, rate, concurrency, key, per = key ? 'key' : 'ip' }: RateLimitOptions): string {
  const counted = per === 'ip' ? '' : `-by-${[per].flat().join('-') || 'all'}`.replace(/[^\w-]/g, '_').slice(0, 60);
  return name ?? limitName({ rate: typeof rate === 'function' ? undefined : rate, concurrency }) + counted;
}
