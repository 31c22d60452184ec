// What the package does to the process around it.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { startRedis } from './support/servers.mjs';

/** Runs a CommonJS program, which must end by itself and without an error. */
function run(program) {
  const options = { cwd: new URL('..', import.meta.url), timeout: 60_000 };
  const prelude = "const { Limiter, rateLimit } = require('sluicegate');";
  return promisify(execFile)(process.execPath, ['--eval', prelude + program], options);
}

test('a process waits for its decision, then ends without closing its limiter', async (t) => {
  const { store } = await startRedis(t);
  const { stdout, stderr } = await run(`
    new Limiter({ concurrency: 1, store: ${JSON.stringify(store)} })
      .check().then(({ allowed, degraded }) => console.log(allowed, degraded))`);
  assert.deepEqual([stdout, stderr], ['true false\n', '']);
});

test('a process whose Redis is away says so and ends', async (t) => {
  const redis = await startRedis(t);
  redis.freeze();
  const { stdout, stderr } = await run(`
    const limiter = new Limiter({ rate: '9/min', store: '${redis.url}' });
    (async () => { for (let n = 0; n < 20; n++) console.log((await limiter.check()).degraded) })()`);
  assert.equal(stdout, 'true\n'.repeat(20));
  assert.match(stderr, /WARN.*redis/i);
});

test('a process whose standard error is a full pipe still decides, and ends', async (t) => {
  const redis = await startRedis(t);
  redis.freeze();
  const folder = await mkdtemp(`${tmpdir()}/sluicegate-`);
  t.after(() => rm(folder, { recursive: true }));
  const program = `
    const limiter = new (require('sluicegate').Limiter)({ rate: '9/min', store: '${redis.url}' });
    (async () => { for (let n = 0; n < 20; n++) fs.writeSync(1, (await limiter.check()).degraded + ' ') })()`;
  const script = 'mkfifo "$0"; exec 3<>"$0"; dd if=/dev/zero of="$0" oflag=nonblock; exec "$1" --eval "$2" 2>"$0"';
  const options = { cwd: new URL('..', import.meta.url), timeout: 20_000, killSignal: 'SIGKILL' };
  const args = ['-c', script, `${folder}/pipe`, process.execPath, program];
  assert.equal((await promisify(execFile)('sh', args, options)).stdout, 'true '.repeat(20));
});

test('a worker thread that is ended in mid-decision does no harm', async (t) => {
  const { store } = await startRedis(t);
  const options = JSON.stringify({ rate: '1000000/hour', store });
  const worker = `
    const limiter = new (require('sluicegate').Limiter)(${options});
    setInterval(() => limiter.check().then(() => require('node:worker_threads').parentPort.postMessage('')))`;
  const { stdout } = await run(`(async () => {
    for (let n = 0; n < 3; n++) {
      const worker = new worker_threads.Worker(${JSON.stringify(worker)}, { eval: true });
      await events.once(worker, 'message');
      await worker.terminate();
    }
    console.log((await new Limiter(${options}).peek()).limits[0].remaining <= 999997);
  })()`);
  assert.equal(stdout, 'true\n');
});

const readsBody =
  "{ policy: { attributes: { e: { json: 'e', trust: 'client' } }, limits: { a: { rate: '9/s', per: 'e' } } } }";
const warnings = [
  { trustProxy: true, options: "{ rate: '9/s' }", expected: ['SLUICEGATE_TRUSTS_ALL'] },
  { trustProxy: false, options: "{ rate: '9/s' }", expected: ['SLUICEGATE_TRUSTS_NONE'] },
  { trustProxy: 1, options: "{ rate: '9/s' }", expected: [] },
  { trustProxy: 1, options: readsBody, expected: ['SLUICEGATE_NO_BODY'] },
  { trustProxy: 1, options: "{ rate: '9/s', actualCost() { throw 1 } }", expected: ['SLUICEGATE_UNSETTLED'] },
];
for (const { trustProxy, options, expected } of warnings) {
  test(`${expected[0] ?? 'nothing'} is the only warning with trust proxy = ${trustProxy} and ${options}`, async () => {
    const { stderr } = await run(`
      const app = require('express')().set('trust proxy', ${trustProxy}).use(rateLimit(${options}));
      const server = app.listen(0, '127.0.0.1', async () => {
        const headers = { 'x-forwarded-for': '192.0.2.1', 'content-type': 'text/plain', connection: 'close' };
        const url = 'http://127.0.0.1:' + server.address().port;
        for (let n = 0; n < 2; n++) await (await fetch(url, { method: 'POST', headers, body: '{}' })).text();
        server.close();
      })`);
    assert.deepEqual(stderr.match(/SLUICEGATE_\w+/g) ?? [], expected);
  });
}
