// Written against release 0.1.0, and never edited to pass: if it fails, mend the package.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { type TestContext, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import express, { type RequestHandler } from 'express';
import byDefault, { type Decision, Limiter, rateLimit } from 'sluicegate';

/** Serves the middleware before a handler that replies with its decision, and returns a way to ask. */
async function serve(t: TestContext, middleware: RequestHandler): Promise<(path?: string) => Promise<Response>> {
  const app = express().use(middleware, (_req, res) => res.json(res.locals.rateLimit ?? 'skipped'));
  const server = app.listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return (path = '/') => fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`);
}

async function firstLimit(response: Response): Promise<[name: string, remaining: number]> {
  const [{ name, remaining }] = ((await response.json()) as Decision).limits;
  return [name, remaining];
}

test('the middleware admits with headers, and then refuses', async (t) => {
  const get = await serve(t, byDefault({ rate: '1/hour' }));
  const admitted = await get();
  assert.equal(admitted.headers.get('ratelimit-policy'), '"1/hour";q=1;w=3600');
  assert.deepEqual(await firstLimit(admitted), ['1/hour', 0]);
  const refused = await get();
  assert.deepEqual([refused.status, refused.headers.has('retry-after')], [429, true]);
  assert.equal(((await refused.json()) as { reason: string }).reason, 'over-limit');
});

test('functions of the request give the key, tier and cost, skip it, and answer a refusal', async (t) => {
  const middleware = rateLimit({
    rate: { default: '2/hour', pro: '5/hour' },
    key: (req) => req.path,
    attributes: async (req) => ({ tier: req.query.tier?.toString() }),
    cost: () => 2,
    skip: (req) => req.path === '/healthz',
    onRefused: (_req, res, _next, decision) => res.send(decision.reason),
  });
  const get = await serve(t, middleware);
  assert.deepEqual(await firstLimit(await get('/ann?tier=pro')), ['2/hour-by-key', 3]);
  assert.deepEqual(await firstLimit(await get('/bob')), ['2/hour-by-key', 0]);
  const refused = await get('/bob');
  assert.deepEqual([refused.status, await refused.text()], [429, 'over-limit']);
  assert.equal(await (await get('/healthz')).json(), 'skipped');
  assert.deepEqual(await middleware.limiter.reset('/bob'), ['2/hour-by-key']);
});

test('a rate is computed, for one limit or for a policy', async (t) => {
  const one = await serve(t, rateLimit({ rate: () => '7/hour' }));
  assert.deepEqual(await firstLimit(await one()), ['default', 6]);
  const policy = { limits: { api: { rate: '1/hour' } } };
  const several = await serve(t, rateLimit({ policy, rates: () => ({ api: '9/hour' }) }));
  assert.deepEqual(await firstLimit(await several()), ['api', 8]);
});

test('the true cost replaces the estimate on a limiter that is passed in', { timeout: 60_000 }, async (t) => {
  const limiter = new Limiter({ name: 'llm', rate: '100/hour', unit: 'tokens' });
  const get = await serve(t, rateLimit({ limiter, key: () => 'ann', cost: 60, actualCost: () => 10 }));
  assert.deepEqual(await firstLimit(await get()), ['llm', 40]);
  while ((await limiter.peek('ann')).limits[0].remaining !== 90) await setTimeout(10, null, { signal: t.signal });
});
