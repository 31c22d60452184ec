// Written against release 0.1.0, and never edited to pass: if it fails, mend the package.
//
// Every exported type. What a program passes in is written out with each field and form that the release took, and what
// it gets back is read into the types that the release gave. The compiler does the checking.

import type { Request, RequestHandler, Response } from 'express';
import type {
  Account,
  Accounts,
  Admission,
  Attributes,
  AttributeValue,
  ByTier,
  Condition,
  Cost,
  Decision,
  ErrorCode,
  FailureMode,
  Limit,
  LimitDecision,
  Limiter,
  LimiterOptions,
  LimiterRequest,
  Policy,
  RateLimitMiddleware,
  RateLimitOptions,
  Refusal,
  Settlement,
  SluicegateError,
  StoreSettings,
} from 'sluicegate';

const modes: FailureMode[] = ['local', 'allow', 'deny'];
const byTier: ByTier<string>[] = ['1/s', { default: '1/s', pro: '2/s' }];
const condition: Condition = { path: '/', version: 2, method: ['GET', 2] as const };
const values: AttributeValue[] = ['ann', 1, 1n, true, new Date(), null, undefined];
const attributes: Attributes = { user: values[0] };
const costs: Cost[] = [1, { tokens: 2 }];

const limits: Limit[] = [
  { rate: byTier[0], algorithm: 'sliding-log', per: 'user', when: condition, unless: [condition], onMissing: 'skip' },
  { algorithm: 'sliding-window', per: ['user'] as const, when: [condition], unless: condition, onMissing: 'shared' },
  { algorithm: 'token-bucket', burst: 1, unit: 'tokens', costHeader: 'x-tokens', onMissing: 'deny' },
  { algorithm: 'fixed-window', timeZone: 'UTC', shadow: true, onFailure: modes[0], status: 402, headers: false },
  { concurrency: 1, lease: '1min', ban: '1h', refundOn: '2xx' },
  { concurrency: { default: 1, pro: 'unlimited' }, burst: { default: 1, pro: 'unlimited' }, refundOn: 404 },
  { refundOn: ['2xx', 404] as const },
];

const store: StoreSettings = { url: '', timeout: '', onFailure: 'deny', maxMemory: '', prefix: '', partitions: 8 };

const policies: Policy[] = [
  { limits: { api: limits[0] }, exempt: condition, block: [condition], accounts: { files: 'a.csv' }, store },
  { exempt: [condition], block: condition, accounts: { files: ['a.csv'] }, prices: [{ when: condition, cost: 1 }] },
  { attributes: { user: { jwt: 'sub' } }, http: { ipv6Prefix: 64 }, jwt: { secretEnv: 'SECRET' } },
];

const options: LimiterOptions[] = [
  { ...limits[0], name: 'api', store, http: { ipv6Prefix: 64 } },
  { policy: policies[0], store: 'memory' },
  { policy: 'policy.toml' },
  { policy: new URL('file:///policy.toml') },
];

const request: LimiterRequest = { key: 1, attributes, cost: costs[0], rates: { a: '', b: undefined }, reserve: true };
const settlement: Settlement = { status: 200, cost: costs[0] };
const account: Account = { attributes: { tier: 'pro' }, rates: { api: '1/s' }, ratesExpire: '', billingDay: 15 };

export function middlewareOptions(limiter: Limiter): RateLimitOptions[] {
  return [
    options[0],
    { limiter, cost: costs[0], key: (req) => req.ip, attributes: () => undefined, skip: (req) => req.query.skip },
    { rate: (req: Request, res: Response) => req.path + res.statusCode, cost: () => undefined, actualCost: () => 1 },
    { rate: async () => '', key: async () => 1, attributes: async () => attributes, cost: async () => costs[0] },
    { actualCost: async () => undefined, rates: async () => request.rates, skip: async () => true },
    { onRefused: (req, res, next, decision) => (req.xhr ? res.send(decision satisfies Refusal) : next()) },
  ];
}

export function methods(limiter: Limiter, middleware: RateLimitMiddleware): void {
  middleware satisfies RequestHandler & { limiter: Limiter };
  [limiter.check(), limiter.check('ann'), limiter.check(request)] satisfies Promise<Decision>[];
  [limiter.peek(), limiter.peek('ann'), limiter.peek(request)] satisfies Promise<Decision>[];
  [limiter.settle(''), limiter.settle('', settlement), limiter.renew('')] satisfies Promise<boolean>[];
  [limiter.reset('ann'), limiter.reset(request)] satisfies Promise<string[]>[];
  [limiter.ready(), limiter.close()] satisfies Promise<void>[];
  limiter.metrics() satisfies Promise<string>;

  const accounts: Accounts = limiter.accounts;
  accounts.set('user', values[0], { ...account, billingDay: '2030-01-15' }) satisfies Promise<void>;
  accounts.get('user', values[0]) satisfies Promise<Account | undefined>;
  accounts.delete('user', values[0]) satisfies Promise<boolean>;
}

export function results(decision: Decision, limit: LimitDecision, error: SluicegateError, found: Account): void {
  limit satisfies { name: string; allowed: boolean; limit: number; remaining: number; resetMs: number };
  decision satisfies { degraded: boolean; limits: LimitDecision[]; headers: Record<string, string> };
  decision.shadows satisfies LimitDecision[] | undefined;
  if (decision.allowed) {
    decision satisfies Admission & { retryAfterMs: 0 };
    [decision.ticket, decision.leaseMs] satisfies [string | undefined, number | undefined];
  } else {
    decision satisfies Refusal & { retryAfterMs: number | null; reason: string; status: number; body: string };
  }
  error satisfies Error & { code: ErrorCode; status: number };
  [found.attributes, found.rates] satisfies (Record<string, string> | undefined)[];
  [found.ratesExpire, found.billingDay] satisfies [string | undefined, number | string | undefined];
}

export const reasons: Refusal['reason'][] = [
  'over-limit',
  'unavailable',
  'banned',
  'never-fits',
  'missing-attribute',
  'blocked',
];

export const codes: ErrorCode[] = [
  'SLUICEGATE_POLICY',
  'SLUICEGATE_INPUT',
  'SLUICEGATE_STORE',
  'SLUICEGATE_CLOSED',
  'SLUICEGATE_INTERNAL',
];

// Were the types to decay to `any`, everything above would still compile.
// @ts-expect-error
export const misspelt: RateLimitOptions = { rait: '1/s' };
// @ts-expect-error
export const unchecked = (decision: Decision): string => decision.allowed;
