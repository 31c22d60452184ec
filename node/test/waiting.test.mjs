// Waiting in turn: `acquire`, and `maxWait` in the middleware.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Limiter, rateLimit } from 'sluicegate';
import { onEachExpress, serve } from './support/http.mjs';
import { startRedis, waitFor } from './support/servers.mjs';

const waitForLine = (limiter, length) =>
  waitFor(`${length} to wait`, async () => (await limiter.metrics()).includes(`waiting_requests ${length}\n`));

for (const where of ['memory', 'Redis']) {
  async function open(t, options) {
    const store = where === 'Redis' ? { url: (await startRedis(t)).url, timeout: '30s' } : undefined;
    const limiter = new Limiter({ name: 'api', store, ...options });
    t.after(() => limiter.close());
    await limiter.ready();
    return limiter;
  }

  describe(`acquire in ${where}`, () => {
    test('admits in order of arrival, whatever the cost, and starts no ban', async (t) => {
      const limiter = await open(t, { rate: '10/100ms', ban: '1h' });
      const costs = [1, 1, 1, 10, 1, 1, 10, 5, 5, 5, 1, 1];
      const order = [];
      const take = async (cost, place) => order.push((await limiter.acquire({ cost })).allowed && place);
      await Promise.all(costs.map(take));
      assert.deepEqual(order, [...costs.keys()]);
    });

    test('refuses at once what cannot fit within maxWaitMs, or maxWait, or ever', async (t) => {
      const limiter = await open(t, { rate: '1/hour', maxWait: '30min' });
      assert.equal((await limiter.acquire('a', { maxWaitMs: 0 })).allowed, true);
      for (const options of [{ maxWaitMs: 60_000 }, { maxWaitMs: 0 }, undefined]) {
        const { allowed, retryAfterMs, waitedMs } = await limiter.acquire('a', options);
        assert.deepEqual([allowed, Math.round(retryAfterMs / 600_000), waitedMs], [false, 6, undefined]);
      }
      assert.equal((await limiter.acquire({ cost: 2 }, { maxWaitMs: Infinity })).reason, 'never-fits');
    });

    test('leaves the line at no cost when its signal is aborted, and many can share one', async (t) => {
      const limiter = await open(t, { rate: '1/hour' });
      const warnings = [];
      process.once('warning', (warning) => warnings.push(warning));
      await limiter.acquire('a');
      const controller = new AbortController();
      const line = Array.from({ length: 50 }, () => limiter.acquire('a', { signal: controller.signal }));
      await waitForLine(limiter, 50);
      const reason = new Error('no longer needed');
      controller.abort(reason);
      assert.ok((await Promise.allSettled(line)).every((outcome) => outcome.reason === reason));
      await assert.rejects(limiter.acquire('b', { signal: controller.signal }), reason);
      await waitFor('the line to be gone', async () => (await limiter.peek('a')).retryAfterMs <= 3_600_000);
      assert.deepEqual([(await limiter.peek('b')).allowed, warnings], [true, []]);
    });

    test('gets a slot when one is settled, and holds up no other call meanwhile', async (t) => {
      const limiter = await open(t, { concurrency: 1 });
      const { ticket } = await limiter.acquire('a');
      const next = limiter.acquire('a');
      assert.equal((await limiter.check('b')).allowed, true);
      await waitForLine(limiter, 1);
      await limiter.settle(ticket);
      assert.equal((await next).allowed, true);
    });

    test('is rejected when the limiter closes', async (t) => {
      const limiter = await open(t, { rate: '1/hour' });
      await limiter.acquire();
      const rejected = assert.rejects(limiter.acquire(), { code: 'SLUICEGATE_CLOSED', status: 503 });
      await limiter.close();
      await rejected;
    });
  });
}

test('acquire names a wrong option', async () => {
  const limiter = new Limiter({ rate: '1/hour' });
  for (const options of [
    { maxWaitMs: '2s' },
    { maxWaitMs: -1 },
    { maxWaitMs: Number.NaN },
    { maxWait: 5 },
    5000,
    null,
    AbortSignal.timeout(9),
  ]) {
    await assert.rejects(limiter.acquire('a', options), { code: 'SLUICEGATE_INPUT', message: /maxWaitMs/ });
  }
  await assert.rejects(limiter.acquire('a', { signal: new AbortController() }), /`signal` is an AbortSignal/);
  await assert.rejects(limiter.acquire({ key: 'a', maxWaitMs: 5 }), /maxWaitMs/);
  assert.equal((await limiter.peek('a')).allowed, true);
});

onEachExpress((express) => {
  test('maxWait holds requests in order, drops one whose client leaves, and holds up no other client', async (t) => {
    const limit = rateLimit({ concurrency: 1, maxWait: '1min', key: (req) => req.query.user });
    const [seen, open] = [[], []];
    const client = await serve(
      t,
      express().use(limit, (req, res) => (seen.push(req.path) === 1 ? open.push(res) : res.json(res.locals.rateLimit))),
    );
    const holder = client.send('/holder?user=a');
    await waitFor('the slot to be taken', () => open.length === 1);
    const leaving = client.open('/leaves?user=a').on('error', () => {});
    await waitForLine(limit.limiter, 1);
    const held = client.send('/held?user=a');
    await waitForLine(limit.limiter, 2);
    leaving.destroy();
    await waitForLine(limit.limiter, 1);
    assert.equal(await client.status('/other?user=b'), 200);
    open[0].end();
    assert.ok(JSON.parse((await held).body).waitedMs > 0);
    assert.deepEqual([(await holder).status, seen], [200, ['/holder', '/other', '/held']]);
  });

  test('maxWait refuses what cannot fit in time, and answers 503 to what waits at a close', async (t) => {
    const limit = rateLimit({ rate: '1/hour', maxWait: '90min' });
    const client = await serve(t, express().use(limit));
    assert.equal(await client.status(), 200);
    const held = client.status();
    await waitForLine(limit.limiter, 1);
    const { status, headers } = await client.send();
    assert.deepEqual([status, Math.round(headers['retry-after'] / 3600)], [429, 2]);
    await limit.limiter.close();
    assert.equal(await held, 503);
  });
});
