// Pausing a limit, and changing some of an account's fields.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { Limiter } from 'sluicegate';
import { startRedis, waitFor } from './support/servers.mjs';

const limits = { api: { per: 'key', rate: { default: '1/hour', pro: '5/hour' } } };

function open(t, store) {
  const limiter = new Limiter({ policy: { limits, store } });
  t.after(() => limiter.close());
  return limiter;
}

test('a pause reaches another limiter on the same Redis, until it is resumed', async (t) => {
  const { url } = await startRedis(t);
  // Different settings give them a connection each, as two processes have.
  const [here, there] = ['10s', '11s'].map((timeout) => open(t, { url, timeout }));
  const admits = async () => (await there.check('ann')).allowed;
  assert.deepEqual([await admits(), await admits()], [true, false]);

  const { until, ...rest } = await here.pause('api', '30m');
  assert.deepEqual(rest, { limit: 'api', changed: true, durable: true });
  assert.ok(Math.abs(Date.parse(until) - Date.now() - 1_800_000) < 60_000, until);
  await waitFor('the other admits', admits);
  assert.deepEqual(await there.resume('api'), { limit: 'api', until: null, changed: true, durable: true });
  assert.equal(await admits(), false);
  assert.equal((await here.resume('api')).changed, false);
});

test('a wrong pause rejects, and says what to write', async (t) => {
  const limiter = open(t);
  await assert.rejects(limiter.pause('apl', '1h'), { code: 'SLUICEGATE_INPUT', message: /no limit `apl`/ });
  for (const duration of [30, undefined, 'soon', '0s']) {
    await assert.rejects(limiter.pause('api', duration), { code: 'SLUICEGATE_INPUT' }, String(duration));
  }
});

test('an update changes only the fields given, and null removes one', async (t) => {
  const { accounts } = open(t);
  await assert.rejects(accounts.update('key', 'ann', {}), { code: 'SLUICEGATE_INPUT', message: /with `set`/ });
  await accounts.set('key', 'ann', { rates: { api: '9/hour' }, billingDay: 15 });
  const ratesExpire = '2999-01-01T00:00:00Z';
  await Promise.all(
    [{ attributes: { tier: 'pro' } }, { ratesExpire }].map((own) => accounts.update('key', 'ann', own)),
  );
  const updated = await accounts.update('key', 'ann', { rates: { api: null }, billingDay: null });
  assert.deepEqual(updated, { attributes: { tier: 'pro' }, ratesExpire });
  // JSON would make this a null.
  await assert.rejects(accounts.update('key', 'ann', { billingDay: Number.NaN }), { code: 'SLUICEGATE_INPUT' });
  assert.deepEqual(await accounts.get('key', 'ann'), updated);
});

test('an unknown tier is logged once, with its likely spelling and no key', async () => {
  const program = `
    const { accounts } = new (require('sluicegate').Limiter)({ policy: { limits: ${JSON.stringify(limits)} } });
    for (const key of ['hunter2', 'hunter3']) accounts.set('key', key, { attributes: { tier: 'proo' } });`;
  const { stderr } = await promisify(execFile)(process.execPath, ['-e', program], { cwd: import.meta.dirname });
  assert.equal(stderr.match(/WARN.*the tier `proo`.*did you mean `pro`\?/g)?.length, 1, stderr);
  assert.doesNotMatch(stderr, /hunter/);
});
