// The event log, and webhooks as the Standard Webhooks library sees them.

import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { Limiter } from 'sluicegate';
import { Webhook } from 'standardwebhooks';
import { folder, startRedis, waitFor } from './support/servers.mjs';

const newSecret = () => `whsec_${randomBytes(32).toString('base64')}`;
const limits = { api: { per: 'user', rate: '1/hour', ban: '2h' } };
const hooked = (webhookUrl, store) => ({ policy: { limits, store, events: { webhookUrl, secretEnv: 'HOOK' } } });

function open(t, options) {
  const limiter = new Limiter(options);
  t.after(() => limiter.close());
  return limiter;
}

async function all(events) {
  const list = [];
  for await (const event of events) list.push(event);
  return list;
}

/** `answer` is given each response, and the number of requests so far. */
async function receive(t, { server = http.createServer(), answer = (response) => response.end() } = {}) {
  const posts = [];
  server.on('request', async (request, response) => {
    answer(response, posts.push({ headers: request.headers, body: await text(request), at: Date.now() }));
  });
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { posts, address: `127.0.0.1:${server.address().port}` };
}

test('events are chosen by client and time, and a wrong query is refused', async (t) => {
  const limiter = open(t, { rate: '1/hour' });
  for (const key of ['k-1', 'k-2']) await limiter.accounts.set('key', key, { attributes: { tier: 'pro' } });
  const [first, second] = await all(limiter.events());
  assert.deepEqual([first.type, first.action, first.after], ['admin', 'account.set', { attributes: { tier: 'pro' } }]);
  assert.match(first.client.key, /^sha256:/);
  assert.deepEqual(await all(limiter.events({ key: 'k-2', since: '1h' })), [second]);
  assert.deepEqual(await all(limiter.events({ after: first.id })), [second]);
  assert.deepEqual(await all(limiter.events({ until: new Date(first.timestamp) })), []);
  for (const query of [{ since: new Date('never') }, { until: '2027-13-01' }, { tenant: 'acme' }]) {
    await assert.rejects(all(limiter.events({ ...query, follow: true })), { code: 'SLUICEGATE_INPUT' });
  }
});

test('following goes on until a signal or a close', async (t) => {
  const { store } = await startRedis(t);
  const limiter = open(t, { policy: { limits, store } });
  const stop = new AbortController();
  const [signalled, plain] = [stop.signal, undefined].map((signal) => limiter.events({ follow: true, signal }));
  const next = Promise.all([signalled.next(), plain.next()]);
  await limiter.reset({ attributes: { user: 'ann' } });
  for (const { value } of await next) assert.deepEqual(value.client, { user: 'ann' });
  const [signalledRest, plainRest] = [all(signalled), all(plain)];
  stop.abort();
  assert.deepEqual(await signalledRest, []);
  await limiter.close();
  assert.deepEqual(await plainRest, []);
});

test('each of two secrets verifies every attempt, and no other does', async (t) => {
  const secrets = [newSecret(), newSecret()];
  process.env.HOOK = secrets.join(' ');
  const answer = (response, count) => response.writeHead(count === 1 ? 429 : 204, { 'retry-after': '2' }).end();
  const { posts, address } = await receive(t, { answer });
  const limiter = open(t, hooked(`http://${address}/`));
  await limiter.accounts.set('user', 'Zoë "✓"', { attributes: { tier: 'pro' } });
  await waitFor('a second attempt', () => posts.length === 2);

  const [event] = await all(limiter.events());
  for (const { body, headers } of posts) {
    for (const secret of secrets) assert.deepEqual(new Webhook(secret).verify(body, headers), event);
    assert.throws(() => new Webhook(newSecret()).verify(body, headers), /signature/);
    assert.equal(headers['webhook-id'], event.id);
  }
  assert.ok(posts[1].at - posts[0].at >= 2000, 'Retry-After was not kept');
});

test('limiters on one store share one webhook', async (t) => {
  process.env.HOOK = newSecret();
  const [{ store }, { posts, address }] = [await startRedis(t), await receive(t)];
  const plain = open(t, { policy: { limits, store } });
  for (const _ of [1, 2]) open(t, hooked(`http://${address}/`, store));
  assert.throws(() => new Limiter(hooked(`http://${address}/other`, store)), /the same webhook/);
  for (const user of ['ann', 'bo']) await plain.reset({ attributes: { user } });
  await waitFor('both events', () => posts.length >= 2);
  assert.deepEqual(
    posts.map(({ body }) => JSON.parse(body).client.user),
    ['ann', 'bo'],
  );
});

test('a script that closes delivers first, over TLS and only to a receiver that it trusts', async (t) => {
  const place = folder(t);
  const [own, other] = ['own', 'other'].map((name) => {
    const [key, cert] = [join(place, `${name}.key`), join(place, `${name}.pem`)];
    const about = '-subj /CN=hooks -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE'.split(' ');
    execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...about], {
      stdio: 'ignore',
    });
    return { key: readFileSync(key), cert: readFileSync(cert), path: cert };
  });
  const { posts, address } = await receive(t, { server: https.createServer({ key: own.key, cert: own.cert }) });
  const script = `const limiter = new (require('sluicegate').Limiter)(${JSON.stringify(hooked(`https://${address}/`))});
    limiter.reset({ attributes: { user: 'ann' } }).then(() => limiter.close())`;
  const run = ({ path }) =>
    promisify(execFile)(process.execPath, ['--eval', script], {
      cwd: new URL('..', import.meta.url),
      env: { HOOK: newSecret(), SSL_CERT_FILE: path },
    });
  assert.match((await run(other)).stderr, /fails: .*certificate/);
  await run(own);
  assert.equal(posts.length, 1);
});

test("the manual's receiver takes a signed event and refuses a forged one, and its reader reads", async (t) => {
  const page = readFileSync(new URL('../../docs/events.md', import.meta.url), 'utf8');
  const [receiver, reader] = Array.from(page.matchAll(/^```js\n(.*?)^```/gms), ([, code]) =>
    code.replace(/from '(.+)'/g, (_, name) => `from '${import.meta.resolve(name)}'`),
  );
  const load = (code) => import(`data:text/javascript,${encodeURIComponent(code)}`);
  const printed = t.mock.method(console, 'log', () => {}).mock;
  process.env.HOOK = process.env.WEBHOOK_SECRET = newSecret();
  const server = (await load(`${receiver}export { app };`)).app.listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}/hooks/sluicegate`;
  const forged = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"type": "ban"}' };
  assert.equal((await fetch(url, forged)).status, 401);

  globalThis.limiter = open(t, hooked(url));
  await limiter.accounts.set('tenant', 'acme', {});
  await waitFor('the receiver to take it', async () => /"delivered"} 1/.test(await limiter.metrics()));
  await load(reader);
  assert.deepEqual(
    printed.calls.map((call) => call.arguments),
    Array(2).fill(['admin', { tenant: 'acme' }]),
  );
});
