// Written against release 0.1.0, and never edited to pass: if it fails, mend the package.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { type Decision, type ErrorCode, Limiter, SluicegateError } from 'sluicegate';

const remaining = (decision: Decision): number[] => decision.limits.map((limit) => limit.remaining);

test('a limiter admits, refuses, peeks and resets', async () => {
  const limiter = new Limiter({ name: 'api', rate: '2/hour', store: 'memory' });
  await limiter.ready();
  const admitted = await limiter.check({ key: 'ann', cost: 2 });
  assert.deepEqual([admitted.allowed, admitted.retryAfterMs, admitted.degraded], [true, 0, false]);
  const [{ name, allowed, limit, resetMs }] = admitted.limits;
  assert.deepEqual([name, allowed, limit, resetMs], ['api', true, 2, 3_600_000]);
  assert.equal(admitted.headers['x-ratelimit-remaining'], '0');

  const refused = await limiter.check('ann');
  assert.ok(!refused.allowed && refused.retryAfterMs && refused.headers['retry-after']);
  assert.deepEqual([refused.reason, refused.status, JSON.parse(refused.body).status], ['over-limit', 429, 429]);
  assert.equal((await limiter.check({ key: 'bob', cost: 3 })).retryAfterMs, null);
  assert.match(await limiter.metrics(), /^sluicegate_decisions_total{outcome="refused"} 2$/m);

  assert.deepEqual(await limiter.reset('ann'), ['api']);
  assert.deepEqual(remaining(await limiter.peek('ann')), [2]);
  assert.deepEqual(remaining(await limiter.check({ key: 'ann', rates: { api: '9/hour' } })), [8]);
  await limiter.close();
});

test('an unnamed limit is named after its options, which is how Redis knows it', async () => {
  assert.equal((await new Limiter({ rate: '100/min' }).check()).limits[0].name, '100/min');
  assert.equal((await new Limiter({ concurrency: 2 }).check()).limits[0].name, '2-at-once');
});

test('a ticket is renewed, and settles once', async () => {
  const limiter = new Limiter({ rate: '100/hour', unit: 'tokens', lease: '1min' });
  const decision = await limiter.check({ key: 'ann', cost: { tokens: 60 }, reserve: true });
  assert.ok(decision.allowed && decision.ticket);
  assert.equal(decision.leaseMs, 60_000);
  assert.equal(await limiter.renew(decision.ticket), true);
  assert.equal(await limiter.settle(decision.ticket, { status: 200, cost: 10 }), true);
  assert.equal(await limiter.settle(decision.ticket), false);
  assert.deepEqual(remaining(await limiter.peek('ann')), [90]);
});

test('a policy comes from an object, a path or a URL', async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'sluicegate-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'policy.toml');
  writeFileSync(file, 'limits.api = { per = "user", rate = "1/hour", shadow = true }');
  const object = { limits: { api: { per: 'user', rate: '1/hour', shadow: true } } };
  for (const policy of [object, file, pathToFileURL(file)]) {
    const decision = await new Limiter({ policy }).check({ attributes: { user: 7n }, cost: 2 });
    assert.deepEqual([decision.allowed, decision.shadows?.[0].allowed], [true, false]);
  }
});

test('accounts are set, read and deleted', async () => {
  const limiter = new Limiter({ name: 'api', per: 'user', rate: { default: '1/hour', pro: '5/hour' } });
  const account = {
    attributes: { tier: 'pro' },
    rates: { api: '9/hour' },
    ratesExpire: '2001-01-01T00:00:00Z',
    billingDay: 15,
  };
  await limiter.accounts.set('user', 7, account);
  assert.deepEqual(await limiter.accounts.get('user', '7'), account);
  assert.deepEqual(remaining(await limiter.check({ attributes: { user: 7 } })), [4]);
  assert.equal(await limiter.accounts.delete('user', 7), true);
  assert.equal(await limiter.accounts.get('user', 7), undefined);
});

test('an error has its class, code and status', async () => {
  const is = (code: ErrorCode, status: number) => (error: unknown) =>
    error instanceof SluicegateError && error.code === code && error.status === status;
  assert.throws(() => new Limiter({ rate: 'often' }), is('SLUICEGATE_POLICY', 500));
  const limiter = new Limiter({ rate: '1/min' });
  await assert.rejects(limiter.check({ cost: Number.NaN }), is('SLUICEGATE_INPUT', 400));
  await limiter.close();
  await assert.rejects(limiter.check(), is('SLUICEGATE_CLOSED', 500));
});
