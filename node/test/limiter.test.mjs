import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Limiter } from 'sluicegate';
import { startRedis } from './support/servers.mjs';

const stores = { memory: async () => undefined, Redis: async (t) => (await startRedis(t)).store };
const remaining = async (decision) => (await decision).limits[0].remaining;

for (const [name, openStore] of Object.entries(stores)) {
  describe(name, () => {
    async function open(t, options) {
      const store = await openStore(t);
      const limiter = new Limiter(options.limits ? { policy: { ...options, store } } : { ...options, store });
      t.after(() => limiter.close());
      await limiter.ready();
      return limiter;
    }

    test('check charges, peek does not, and reset forgets', async (t) => {
      const limiter = await open(t, { name: 'api', rate: '2/hour' });
      assert.equal(await remaining(limiter.peek('ann')), 2);
      assert.equal(await remaining(limiter.check({ key: 'ann', cost: 2 })), 0);
      const { allowed, reason, status, degraded, retryAfterMs } = await limiter.check('ann');
      assert.deepEqual([allowed, reason, status, degraded], [false, 'over-limit', 429, false]);
      assert.ok(retryAfterMs > 3_400_000 && retryAfterMs <= 3_600_000);
      assert.equal((await limiter.check({ key: 'bob', cost: 3 })).retryAfterMs, null);
      assert.deepEqual(await limiter.reset('ann'), ['api']);
      assert.equal(await remaining(limiter.check('ann')), 1);
    });

    test('requests with no key count together', async (t) => {
      const limiter = await open(t, { rate: '1/hour' });
      assert.deepEqual([(await limiter.check()).allowed, (await limiter.check()).allowed], [true, false]);
    });

    test('of many requests at once, each gets its own answer and a wrong one spoils no other', async (t) => {
      const limiter = await open(t, { rate: '500/hour' });
      const costs = Array.from({ length: 200 }, (_, index) => (index % 10 ? index : -1));
      const results = await Promise.allSettled(costs.map((cost, key) => limiter.check({ key, cost })));
      assert.deepEqual(
        results.map(({ value, reason }) => value?.limits[0].remaining ?? reason.code),
        costs.map((cost) => (cost < 0 ? 'SLUICEGATE_INPUT' : 500 - cost)),
      );
    });

    test('an id is the same key as a number, a bigint, text or an object that becomes text', async (t) => {
      const limiter = await open(t, { rate: '4/hour' });
      for (const key of [42, 42n, '42', { toJSON: () => '42' }]) await limiter.check({ key });
      assert.equal(await remaining(limiter.peek('42')), 0);
      assert.equal(await remaining(limiter.check('lone \ud800 and \0')), 3);
    });

    test('a malformed request is rejected', async (t) => {
      const limiter = await open(t, { rate: '1/hour' });
      const keys = [{}, [1], () => 1, Symbol.iterator, 'k'.repeat(5000)].map((key) => ({ key }));
      const others = [{ cots: 1 }, { cost: { tokens: Number.NaN } }, { attributes: 'ann' }, { rates: { no: '1/s' } }];
      for (const request of [...keys, ...others]) {
        await assert.rejects(limiter.check(request), { name: 'SluicegateError', code: 'SLUICEGATE_INPUT' });
      }
    });

    test('a reservation is renewed until it is settled, once', async (t) => {
      const limiter = await open(t, { rate: '100/hour' });
      const { ticket } = await limiter.check({ cost: 50, reserve: true });
      assert.equal(await limiter.renew(ticket), true);
      assert.deepEqual([await limiter.settle(ticket, { cost: 10 }), await limiter.settle(ticket)], [true, false]);
      assert.equal(await limiter.renew(ticket), false);
      assert.equal(await remaining(limiter.peek()), 90);
      await assert.rejects(limiter.settle('made up'), /not a ticket/);
    });

    test('an account gives its tier until it is deleted', async (t) => {
      const limiter = await open(t, { limits: { api: { per: 'user', rate: { default: '1/hour', pro: '9/hour' } } } });
      const request = { attributes: { user: 7 } };
      await limiter.accounts.set('user', 7, { attributes: { tier: 'pro' }, billingDay: 15 });
      const { attributes, billingDay } = await limiter.accounts.get('user', 7);
      assert.deepEqual([attributes, Number(billingDay)], [{ tier: 'pro' }, 15]);
      assert.equal(await remaining(limiter.peek(request)), 9);
      assert.equal(await limiter.accounts.delete('user', 7), true);
      assert.equal(await limiter.accounts.get('user', 7), undefined);
      assert.equal(await remaining(limiter.peek(request)), 1);
    });

    test('a shadow limit reports and does not refuse', async (t) => {
      const { allowed, limits, shadows } = await (await open(t, { rate: '0/min', shadow: true })).check();
      assert.deepEqual([allowed, limits, shadows[0].allowed], [true, [], false]);
    });

    test('metrics count decisions by limit', async (t) => {
      const limiter = await open(t, { name: 'api', rate: '1/hour' });
      for (let sent = 0; sent < 4; sent++) await limiter.check();
      assert.match(await limiter.metrics(), /^sluicegate_\w+\{limit="api".*refused.*\} 3$/m);
    });

    test('close finishes the calls in flight and rejects later ones', async (t) => {
      const limiter = await open(t, { rate: '1/hour' });
      const inFlight = limiter.check();
      await limiter.close();
      assert.equal(await remaining(inFlight), 0);
      await assert.rejects(limiter.check(), { code: 'SLUICEGATE_CLOSED' });
    });
  });
}
