// The `control` option: the dashboard, the admin API and metrics of a limiter in Node.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import express from 'express';
import { Limiter, rateLimit } from 'sluicegate';
import { clientOf, serve, withHeaders } from './support/http.mjs';
import { binary, folder } from './support/servers.mjs';

const PACKAGE = fileURLToPath(new URL('..', import.meta.url));
const TOKEN = 'hush-5d0c1e7b92a4f6';
const STATUS = '/v1/admin/status';
const run = promisify(execFile);
const portOf = (limiter) => Number(new URL(limiter.controlUrl).port);
const controlOf = (limiter) => clientOf({ port: portOf(limiter) });

/** Opens a limiter for the length of a test, with `variables` set meanwhile. */
function open(t, options, variables = {}) {
  Object.assign(process.env, variables);
  try {
    const limiter = new Limiter({ rate: '1/hour', ...options });
    t.after(() => limiter.close());
    return limiter;
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
  }
}

test("the port shows a middleware's clients, and the commands free them", async (t) => {
  const limit = rateLimit({ policy: { limits: { api: { per: 'ip', rate: '1/hour' } } }, control: 0 });
  t.after(() => limit.limiter.close());
  const [app, control] = [await serve(t, express().use(limit)), controlOf(limit.limiter)];
  assert.deepEqual(await app.statuses(2), [200, 429]);

  assert.match(limit.limiter.controlUrl, /^http:\/\/127\.0\.0\.1:[1-9]\d+$/);
  assert.match((await control.send('/')).body, /<title>.*Sluicegate/);
  assert.match((await control.send('/metrics')).body, /sluicegate_decisions_total{outcome="refused"} 1\n/);
  const command = (...words) => run(binary, [...words, '--control', limit.limiter.controlUrl]);
  assert.match((await command('top')).stdout, /ip=127\.0\.0\.1/);
  await command('reset', 'ip=127.0.0.1', '--limit', 'api');
  assert.equal(await app.status(), 200);
});

test('without the option, or with an empty variable, there is no port', (t) => {
  for (const control of [undefined, '']) assert.equal(open(t, { control }).controlUrl, undefined);
});

test('on loopback it refuses foreign pages and names, but for those that are listed', async (t) => {
  const control = controlOf(open(t, { control: '0' }, { SLUICEGATE_CONTROL_HOST: 'a.test, https://b.test/' }));
  const status = (headers) => control.status(STATUS, withHeaders(headers));
  assert.equal(await status({ origin: 'https://page.test' }), 403);
  assert.equal(await status({ host: 'page.test' }), 403);
  assert.equal(await status({ host: 'b.test' }), 200);
});

test('off loopback it is closed without a token, and takes the tokens that the server takes', async (t) => {
  const closed = controlOf(open(t, { control: ':0' }));
  assert.deepEqual([await closed.status(STATUS), await closed.status('/metrics')], [403, 200]);

  const file = join(folder(t, { tokens: `bob read-only ${TOKEN}` }), 'tokens');
  const variables = { SLUICEGATE_ADMIN_TOKEN: 'shared', SLUICEGATE_ADMIN_TOKEN_FILE: file };
  const control = controlOf(open(t, { control: '0.0.0.0:0' }, variables));
  const as = (token) => withHeaders({ authorization: `Bearer ${token}` });
  assert.deepEqual([await control.status(STATUS), await control.status(STATUS, as('shared'))], [401, 200]);
  assert.deepEqual(JSON.parse((await control.send(STATUS, as(TOKEN))).body).caller, { name: 'bob', read_only: true });
  assert.equal(await control.status('/v1/admin/accounts/key/a', { method: 'DELETE', ...as(TOKEN) }), 403);
});

test('a wrong value or variable is an error at set-up', (t) => {
  const wrong = [true, null, -1, 1.5, 65_536, Number.NaN, 'localhost', '::1:80', 'redis://:hush@a:1', { port: 1 }, [1]];
  for (const control of wrong) {
    assert.throws(() => open(t, { control }), { code: 'SLUICEGATE_POLICY', message: /^`control` is a port[^@]*$/ });
  }
  for (const name of ['SLUICEGATE_ADMIN_TOKEN', 'SLUICEGATE_ADMIN_TOKEN_FILE', 'SLUICEGATE_CONTROL_HOST']) {
    const expected = { code: 'SLUICEGATE_POLICY', message: new RegExp(name) };
    assert.throws(() => open(t, { control: 0 }, { [name]: 'two words' }), expected);
  }
  assert.throws(() => rateLimit({ limiter: open(t, {}), control: 0 }), /`control` does not go with `limiter`/);
});

test('a second limiter cannot have the port until the first is closed', async (t) => {
  const store = `file:${join(folder(t), 'counts')}`;
  const first = open(t, { control: 0, store });
  const control = portOf(first);
  const expected = { code: 'SLUICEGATE_POLICY', message: /in use.*one `policy`/ };
  assert.throws(() => rateLimit({ rate: '2/hour', control }), expected);
  assert.equal(await controlOf(first).status(STATUS), 200);

  await first.close();
  await assert.rejects(controlOf(first).status(STATUS), { code: 'ECONNREFUSED' });
  const second = open(t, { control, store });
  assert.equal(await controlOf(second).status(STATUS), 200);
  await second.close();
});

test('a cluster worker whose port is taken is told to choose its own', async (t) => {
  const program = `
    const cluster = require('node:cluster');
    if (cluster.isPrimary) cluster.fork();
    else try {
      new (require(${JSON.stringify(PACKAGE)}).Limiter)({ rate: '1/s', control: ${portOf(open(t, { control: 0 }))} });
    } catch (error) {
      console.log(error.message);
    } finally {
      cluster.worker.disconnect();
    }`;
  const { stdout } = await run(process.execPath, [join(folder(t, { 'app.cjs': program }), 'app.cjs')]);
  assert.match(stdout, /in use.*cluster\.worker\.id/);
});

test('the port outlasts garbage collection, answers while the event loop is busy, and keeps no process alive', async () => {
  const program = `
    const { controlUrl } = new (require('sluicegate').Limiter)({ rate: '1/s', control: 0 });
    gc();
    setImmediate(() => {
      child_process.execFileSync(${JSON.stringify(binary)}, ['top', '--control', controlUrl]);
      console.log('answered');
    });`;
  const { stdout } = await run(process.execPath, ['--expose-gc', '--eval', program], { cwd: PACKAGE, timeout: 60_000 });
  assert.equal(stdout, 'answered\n');
});

test('a worker thread that is ended frees its port', async (t) => {
  const program = `
    const { controlUrl } = new (require(${JSON.stringify(PACKAGE)}).Limiter)({ rate: '1/s', control: 0 });
    require('node:worker_threads').parentPort.on('message', () => {}).postMessage({ controlUrl });`;
  const worker = new Worker(program, { eval: true });
  const [ended] = await once(worker, 'message');
  await worker.terminate();
  assert.equal(open(t, { control: portOf(ended) }).controlUrl, ended.controlUrl);
});
