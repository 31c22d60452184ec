// Grants, reports and a client's usage.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Limiter } from 'sluicegate';
import { startRedis } from './support/servers.mjs';

const quota = { per: 'tenant', algorithm: 'fixed-window', rate: { default: '10/month', top: 'unlimited' }, overage: 5 };
const tenant = (name, cost) => ({ attributes: { tenant: name }, cost });

function open(t, options) {
  const limiter = new Limiter(options);
  t.after(() => limiter.close());
  return limiter;
}

async function tenantsOf(report, names = []) {
  for await (const row of report) names.push(row.client.tenant);
  return names;
}

const addTenants = (limiter, length) => Promise.all(Array.from({ length }, (_, n) => limiter.check(tenant(`t${n}`))));

test('a grant is made once, and shows in decisions, usage, the report and the events', async (t) => {
  const limiter = open(t, { ...quota, per: 'org_id', metered: true, notifyAt: ['80%'] });
  const acme = { attributes: { org_id: 'acme' } };
  const expires = new Date('2999-01-31T12:00:00Z');
  assert.deepEqual(await limiter.grant(acme, { amount: '5k', id: 'a', expires }), { made: true, credit: 5000 });
  assert.equal((await limiter.check({ ...acme, cost: 30 })).limits[0].remaining, 4980);
  assert.deepEqual(await limiter.grant(acme, { amount: 5000n, id: 'a' }), { made: false, credit: 4980 });

  const { limits, ...rest } = await limiter.usage(acme);
  assert.deepEqual(rest, { reason: null, retryAfterMs: 0, degraded: false, unlimited: [] });
  const [{ used, limit, remaining, credit, periodStart, periodEnd }] = limits;
  assert.deepEqual([used, limit, remaining, credit], [30, 10, 4980, 4980]);
  assert.ok(Date.parse(periodStart) <= Date.now() && Date.now() < Date.parse(periodEnd));

  const row = { client: { org_id: 'acme' }, periodStart, periodEnd, used: 30, included: 10, credit: 20, overage: 0 };
  for (const period of [undefined, new Date()]) assert.deepEqual((await limiter.report({ period }).next()).value, row);
  const day = (await limiter.report({ by: 'day' }).next()).value;
  assert.equal(Date.parse(day.periodEnd) - Date.parse(day.periodStart), 86_400_000);
  const events = [];
  for await (const event of limiter.events()) events.push(event.percent ?? event.after.expires);
  assert.deepEqual(events, ['2999-01-31T12:00:00Z', 80]);
});

test('an unlimited tier has usage, and no limit', async (t) => {
  const limiter = open(t, { policy: { limits: { quota } } });
  const big = { attributes: { tenant: 'big', tier: 'top' } };
  assert.deepEqual((await limiter.check({ ...big, cost: 99 })).limits, []);
  const { limits, unlimited } = await limiter.usage(big);
  assert.deepEqual(
    [limits, unlimited.map(({ name, used, limit }) => [name, used, limit])],
    [[], [['quota', 99, undefined]]],
  );
});

test('a wrong grant or report is refused, and changes nothing', async (t) => {
  const limiter = open(t, { policy: { limits: { quota } } });
  const refused = (promise, message) => assert.rejects(promise, { code: 'SLUICEGATE_INPUT', message });
  const grant = (fields) => limiter.grant(tenant('acme'), { limit: 'quota', amount: 5, id: 'a', ...fields });
  for (const amount of [0, -1, 1.5, 1e13, Number.NaN, undefined]) await refused(grant({ amount }), /amount cannot be/);
  await refused(grant({ id: undefined }), /`id`/);
  await refused(grant({ limit: undefined }), /`limit`/);
  await refused(grant({ expires: new Date(Number.NaN) }), /`expires` cannot be/);
  await refused(grant({ expiry: '2999-01-01' }), /unknown field `expiry`/);
  await refused(limiter.report({ limit: 'quota', period: 'lats' }).next(), /`current`, `last`/);
  await refused(limiter.report({ limit: 'quota', by: 'week' }).next(), /expected `day`/);
  assert.equal((await limiter.usage(tenant('acme'))).limits[0].credit, 0);
});

test('a long report in memory has each client once, and lets other work run', async (t) => {
  const limiter = open(t, quota);
  await addTenants(limiter, 3000);
  const names = [];
  const readMeanwhile = new Promise((resolve) => setImmediate(() => resolve(names.length)));
  await tenantsOf(limiter.report(), names);
  assert.deepEqual([names.length, new Set(names).size], [3000, 3000]);
  assert.ok((await readMeanwhile) < 3000);
});

test('a report on Redis reads no further than it is asked, and throws if it lacks a client', async (t) => {
  const redis = await startRedis(t);
  const limiter = open(t, { ...quota, store: redis.store });
  await addTenants(limiter, 3000);
  const report = limiter.report();
  await report.next();
  redis.run('del', ...redis.run('keys', '*:m').split('\n'));
  const names = [];
  await assert.rejects(tenantsOf(report, names), {
    code: 'SLUICEGATE_STORE',
    message: /the report lacks usage of \d+ of its/,
  });
  assert.ok(names.length > 500 && names.length < 2000, `${names.length}`);
});

test('the example of the billing page runs', async (t) => {
  const [, code] = /^```js\n(.*?)^```/ms.exec(readFileSync(new URL('../../docs/billing.md', import.meta.url), 'utf8'));
  const limiter = open(t, { policy: { limits: { quota } } });
  await limiter.check(tenant('acme', 12));
  const lines = [];
  const AsyncFunction = (async () => {}).constructor;
  await AsyncFunction('limiter', 'console', code)(limiter, { log: (...words) => lines.push(words.join(' ')) });
  assert.match(lines.join('\n'), /^12 of 10 until 2\S+Z, and 5000 in credit\nacme 12 2$/);
});
