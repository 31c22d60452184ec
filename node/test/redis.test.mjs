import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import express from 'express';
import { Limiter, rateLimit } from 'sluicegate';
import { clientOf, count, ok, serve } from './support/http.mjs';
import { binary, folder, start, startRedis, waitFor } from './support/servers.mjs';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

function open(t, options) {
  const middleware = rateLimit(options);
  t.after(() => middleware.limiter.close());
  return middleware;
}

test('two Express processes and sluicegate serve share one limit exactly', async (t) => {
  const redis = await startRedis(t);
  const text = `store = { url = "${redis.url}", timeout = "30s" }\nlimits.api.rate = "50/hour"`;
  const policy = join(folder(t, { 'policy.toml': text }), 'policy.toml');
  const commands = [
    [process.execPath, pathOf('support/policy-app.mjs'), policy],
    [process.execPath, pathOf('support/policy-app.mjs'), policy],
    [binary, 'serve', '--config', policy, '--listen', '127.0.0.1:0', '--control', '127.0.0.1:0'],
  ];
  const started = await Promise.all(commands.map((command) => start(t, command, /gate\W+http:\S+:(\d+)/i)));
  const clients = started.map(({ match }) => clientOf({ port: match[1] }));

  const firsts = [];
  for (const client of clients) firsts.push((await client.send()).headers['x-ratelimit-remaining']);
  assert.deepEqual(firsts, ['49', '48', '47']);
  const statuses = await Promise.all(Array.from({ length: 300 }, (_, index) => clients[index % 3].status()));
  assert.deepEqual([count(statuses, 200), count(statuses, 429)], [47, 253]);
});

test('with Redis frozen, requests are answered and limited locally, until it is back', async (t) => {
  const redis = await startRedis(t);
  const middleware = open(t, { rate: '5/hour', store: { url: redis.url, timeout: '200ms', instances: 1 } });
  const isShared = async () => !(await middleware.limiter.peek({ attributes: { ip: '192.0.2.1' } })).degraded;
  const client = await serve(t, express().use(middleware));
  await waitFor('Redis', isShared);

  redis.freeze();
  const began = performance.now();
  const statuses = await Promise.all(Array.from({ length: 20 }, () => client.status()));
  // The deadline, with room for a busy machine, but less than the requests' deadlines end to end.
  assert.ok(performance.now() - began < 3000);
  assert.deepEqual([count(statuses, 200), count(statuses, 429)], [5, 15]);
  assert.equal(await isShared(), false);

  redis.thaw();
  await waitFor('Redis again', isShared);
});

test('with Redis frozen, a limit that fails closed answers 503', async (t) => {
  const redis = await startRedis(t);
  redis.freeze();
  const client = await serve(t, express().use(open(t, { rate: '5/hour', onFailure: 'deny', store: redis.url })));
  assert.equal(await client.status(), 503);
});

test('the first requests meet their accounts, though nobody waited for ready()', async (t) => {
  const redis = await startRedis(t);
  const rate = { default: '1/hour', pro: '5/hour' };
  const billing = new Limiter({ per: 'user', rate, store: redis.store });
  await billing.accounts.set('user', 'ann', { attributes: { tier: 'pro' } });
  await billing.close();
  const fill = `for n = 1, 20000 do
    redis.call('HSET', KEYS[1], string.format('account:user:%064x', n), '{"label":"","account":{}}') end`;
  redis.run('eval', fill, '1', 'sg:1:{accounts}:records');

  const middleware = open(t, { per: 'user', rate, store: redis.store, attributes: () => ({ user: 'ann' }) });
  const account = middleware.limiter.accounts.get('user', 'ann');
  const client = await serve(t, express().use(middleware).use(ok));
  const statuses = await Promise.all(Array.from({ length: 6 }, () => client.status()));
  assert.deepEqual(statuses.sort(), [200, 200, 200, 200, 200, 429]);
  assert.equal((await account).attributes.tier, 'pro');
});

test('with Redis frozen from the start, an account is not said to be missing', async (t) => {
  const redis = await startRedis(t);
  redis.freeze();
  const { limiter } = open(t, { per: 'user', rate: '5/hour', store: redis.url });
  assert.equal((await limiter.check({ attributes: { api_key: 'k' } })).degraded, true);
  await assert.rejects(limiter.accounts.get('user', 'ann'), { code: 'SLUICEGATE_STORE' });
});

test('the event loop runs while a decision waits for Redis', async (t) => {
  const redis = await startRedis(t);
  const limiter = new Limiter({ rate: '5/hour', store: redis.store });
  t.after(() => limiter.close());
  await limiter.ready();
  redis.freeze();
  const decision = limiter.check();
  for (let turn = 0; turn < 10; turn++) assert.equal(await Promise.race([decision, setImmediate('turn')]), 'turn');
  redis.thaw();
  assert.equal((await decision).degraded, false);
});

test('middlewares on one store share its connections, which close with the last of them', async (t) => {
  const redis = await startRedis(t);
  const request = { attributes: { ip: '192.0.2.1' } };
  const limiters = Array.from({ length: 10 }, (_, n) => open(t, { rate: `${n + 2}/hour`, store: redis.store }).limiter);
  await limiters[0].check(request);
  const forOne = redis.connections();
  await Promise.all(limiters.map((limiter) => limiter.check(request)));
  assert.equal(redis.connections(), forOne);

  const last = limiters.pop();
  await Promise.all(limiters.map((limiter) => limiter.close()));
  assert.equal((await last.check(request)).limits[0].remaining, 9);
  await last.close();
  await waitFor('the connections to close', () => redis.connections() === 0);
});

test('middlewares on one Redis share a counter only by name', async (t) => {
  const { store } = await startRedis(t);
  const routes = {
    '/unnamed': { rate: '1/hour', store },
    '/other-rate': { rate: '1/61min', store },
    '/other-prefix': { rate: '1/hour', store: { ...store, prefix: 'shop' } },
    '/named': { name: 'api', rate: '1/hour', store },
  };
  const app = express().get('/same-name', open(t, routes['/named']), ok);
  for (const [path, options] of Object.entries(routes)) app.get(path, open(t, options), ok);
  const client = await serve(t, app);
  for (const path of Object.keys(routes)) assert.deepEqual(await client.statuses(2, path), [200, 429], path);
  assert.equal(await client.status('/same-name'), 429);
  assert.throws(() => rateLimit(routes['/unnamed']), /would share the counter "1\/hour"; give each a `name`/);
  assert.throws(() => new Limiter(routes['/unnamed']), /would share the counter/);
});

test('a middleware made again finds its counter', async (t) => {
  const { store } = await startRedis(t);
  for (const status of [200, 429]) {
    const middleware = open(t, { rate: '1/hour', store });
    assert.equal(await (await serve(t, express().use(middleware))).status(), status);
    await middleware.limiter.close();
  }
});

test('closing gives back the slots of requests in progress, whose true cost still counts later', async (t) => {
  const { store } = await startRedis(t);
  const limits = { slots: { concurrency: 200, lease: '1h' }, tokens: { rate: '1000/hour', unit: 'tokens' } };
  const middleware = open(t, { policy: { limits, store }, actualCost: () => ({ tokens: 1 }) });
  const other = open(t, { policy: { limits, store } }).limiter;
  const remaining = async () =>
    (await other.peek({ attributes: { ip: '127.0.0.1' } })).limits.map((limit) => limit.remaining);
  const responses = [];
  const client = await serve(
    t,
    express().use(middleware, (_req, res) => responses.push(res)),
  );
  const statuses = Promise.all(Array.from({ length: 200 }, () => client.status()));
  await waitFor('the handlers', () => responses.length === 200);
  assert.deepEqual(await remaining(), [0, 1000]);

  await middleware.limiter.close();
  const afterClosing = await remaining();
  for (const response of responses) response.end();
  await statuses;
  assert.deepEqual(afterClosing, [200, 1000]);
  await waitFor('the true costs', async () => (await remaining())[1] === 800);
});
