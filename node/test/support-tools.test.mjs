import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Limiter } from 'sluicegate';
import { startRedis, waitFor } from './support/servers.mjs';

const limits = { login: { per: 'user', rate: '2/hour', ban: '3h' } };
const ann = { attributes: { user: 'ann' } };

test('a look-up, the top clients and the bans tell of a refused client, with no control port', async (t) => {
  const limiter = new Limiter({ policy: { limits } });
  t.after(() => limiter.close());
  assert.equal((await limiter.lookUp(ann)).verdict, 'no-such-client');
  for (let n = 0; n < 3; n++) await limiter.check(ann);

  const { freesAt, ...said } = await limiter.lookUp(ann);
  assert.deepEqual(said, { verdict: 'refused', summary: 'banned by `login`' });
  assert.equal(Math.round((Date.parse(freesAt) - Date.now()) / 3_600_000), 3);
  const [{ until, ...ban }] = (await limiter.bans()).bans;
  assert.deepEqual(ban, { client: ann.attributes, account: {}, limit: 'login' });
  assert.ok(Math.abs(Date.parse(until) - Date.parse(freesAt)) < 1000);
  const { refused, active } = await limiter.top();
  assert.deepEqual([refused[0].client, refused[0].count, active[0].count], ['user=ann', 1, 3]);
  await assert.rejects(limiter.top({ count: -1 }), { code: 'SLUICEGATE_INPUT' });
});

test('an app on Redis is seen by the others, with no set-up', async (t) => {
  const redis = await startRedis(t);
  // Limiters with the same store settings would be one instance.
  const [app, other] = ['20s', '30s'].map(
    (timeout) => new Limiter({ policy: { limits, store: { url: redis.url, timeout } } }),
  );
  t.after(() => Promise.all([app.close(), other.close()]));
  for (let n = 0; n < 3; n++) await app.check(ann);

  await waitFor('the summary', async () => (await other.top()).active[0]?.count === 3);
  const top = await other.top({ count: 1 });
  assert.deepEqual([top.instances, top.active[0].count, top.refused[0].limit], [2, 3, 'login']);
});
