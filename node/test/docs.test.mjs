// Runs every example of the manual and the README.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { clientOf, count, serve, withHeaders } from './support/http.mjs';
import { folder, startRedis, waitFor } from './support/servers.mjs';

/** What an example takes for granted unless it has imports of its own. The `user` header stands for authentication. */
const APP = `
  import express from 'express';
  import { rateLimit } from 'sluicegate';
  const app = express().use((req, res, next) => {
    req.user = JSON.parse(req.get('user') ?? 'null');
    next();
  });`;
const HANDLER = `
  const handler = (req, res) => {
    res.locals.tokensUsed = 10;
    res.sendStatus(Number(req.query.status ?? 200));
  };`;
const POST = { method: 'POST' };
const as = (user) => withHeaders({ user: JSON.stringify(user) });

async function admitsAHundredThroughRedis(client, redis) {
  await waitFor('a counter in Redis', async () => (await client.send()) && redis.run('keys', '*'));
  await waitFor('a refusal', async () => (await client.status()) === 429);
  assert.equal((await client.send()).headers['x-ratelimit-limit'], '100');
}

/** What each example must do, by the heading above it. */
const expectations = {
  sluicegate: admitsAHundredThroughRedis,
  Express: admitsAHundredThroughRedis,
  Redis: admitsAHundredThroughRedis,
  'Other frameworks': admitsAHundredThroughRedis,
  async 'First limits'(client) {
    assert.equal(count(await client.statuses(11, '/api/upload', POST), 200), 10);
    assert.equal(count(await client.statuses(90), 200), 89);
  },
  async 'Users and tiers'(client) {
    assert.equal(count(await client.statuses(61, '/', as({ id: 1, plan: 'pro' })), 200), 61);
    assert.equal(count(await client.statuses(61), 200), 60);
    assert.equal(JSON.parse((await client.send()).body).error, 'slow down');
    assert.equal(await client.status('/healthz'), 200);
  },
  async 'Several limits'(client) {
    const ann = as({ id: 'ann', tenant: 'acme' });
    assert.equal(count(await client.statuses(70, '/', ann), 200), 60);
    assert.match((await client.send('/', ann)).headers.ratelimit, /"tenant";r=940/);
    assert.equal(count(await client.statuses(11, '/auth/login'), 200), 10);
  },
  async 'Refunds, slots and true costs'(client) {
    assert.equal(count(await client.statuses(9, '/login', POST), 200), 9);
    assert.equal(count(await client.statuses(9, '/login?status=401', POST), 401), 5);
    assert.equal((await client.send('/export', as({ tenant: 'acme' }))).headers.ratelimit.includes(';r=1'), true);
    assert.equal(count(await client.statuses(20, '/chat', POST), 200), 20);
  },
  async 'From Node'(client, _redis, { limit }) {
    assert.equal(count(await client.statuses(101), 200), 100);
    const { refused } = await (await fetch(`${limit.limiter.controlUrl}/v1/admin/top`)).json();
    assert.deepEqual(refused[0].attributes, { ip: '127.0.0.1' });
    await limit.limiter.close();
  },
  async 'In Node'({ paced }) {
    const job = { tenant: 'acme', recipients: 10, run: Date.now };
    const began = Date.now();
    await paced(job);
    assert.ok((await paced(job)) - began >= 990);
    await assert.rejects(paced({ ...job, recipients: 11 }), /never-fits/);
  },
};

function blocks(section, language) {
  return Array.from(section.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms')), (match) => match[1]);
}

async function load(t, code) {
  const program = `${HANDLER}${code.startsWith('import') ? '' : APP}${code}export const served = () => app;`;
  const resolved = program.replace(/from '(.+)'/g, (_, name) => `from '${import.meta.resolve(name)}'`);
  const onFreePort = resolved.replace('control: 8081', 'control: 0');
  // Node would run two equal programs only once.
  const module = await import(`data:text/javascript,${encodeURIComponent(`${onFreePort}// ${t.name}`)}`);
  return [await clientFor(t, code, module), module];
}

async function clientFor(t, code, module) {
  if (!code.includes('app')) return module;
  const app = module.served();
  if (!app.addHook) return serve(t, app);
  t.after(() => app.close());
  await app.get('/', () => 'ok').listen({ host: '127.0.0.1', port: 0 });
  return clientOf({ port: app.server.address().port });
}

const pages = [
  '../README.md',
  '../../README.md',
  '../../docs/express.md',
  '../../docs/control.md',
  '../../docs/waiting.md',
].map((page) => readFileSync(new URL(page, import.meta.url)));
const examples = `${pages.join('\n')}`.split(/^#+ /m).flatMap((section) => {
  const [policy = ''] = blocks(section, 'toml');
  return blocks(section, 'js').map((code) => ({ heading: section.split('\n')[0], code, policy }));
});

test('every example has an expectation, and every expectation an example', () => {
  assert.deepEqual(examples.map(({ heading }) => heading).sort(), Object.keys(expectations).sort());
});

for (const { heading, code, policy } of examples) {
  test(`the example under "${heading}" does what it says`, async (t) => {
    const redis = await startRedis(t);
    process.env.REDIS_URL = redis.url;
    process.chdir(folder(t, { 'policy.toml': policy }));
    const [client, module] = await load(t, code);
    await expectations[heading](client, redis, module);
  });
}
