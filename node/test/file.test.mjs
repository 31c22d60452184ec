// The file store.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { Limiter } from 'sluicegate';
import { folder } from './support/servers.mjs';

const onFile = (t) => ({ rate: '5/30d', store: `file:${join(folder(t), 'store.db')}` });

/** Runs a program that has a `limiter` with these options. */
function run(options, program) {
  const source = `const limiter = new (require('sluicegate').Limiter)(${JSON.stringify(options)});
    (async () => { ${program} })()`;
  return promisify(execFile)(process.execPath, ['--eval', source], { cwd: new URL('..', import.meta.url) });
}

async function remaining(options) {
  const limiter = new Limiter(options);
  const { limits } = await limiter.peek('ann');
  await limiter.close();
  return limits[0].remaining;
}

test('closing saves counts and accounts, and frees the file for another process', async (t) => {
  const options = onFile(t);
  const limiter = new Limiter(options);
  await limiter.accounts.set('key', 'bob', { attributes: { tier: 'pro' } });
  await assert.rejects(run(options, ''), /store\.db is in use by another process/);
  await limiter.check('ann');
  await limiter.close();

  const { stdout, stderr } = await run(
    options,
    `const [{ limits }, account] = [await limiter.peek('ann'), await limiter.accounts.get('key', 'bob')];
    console.log(limits[0].remaining, account.attributes.tier)`,
  );
  assert.deepEqual([stdout, stderr], ['4 pro\n', '']);
});

test('a process that ends or exits without closing loses nothing', async (t) => {
  const options = onFile(t);
  await run(options, "await limiter.check('ann')");
  await run(options, "await limiter.check('ann'); process.exit()");
  assert.equal(await remaining(options), 3);
});

test('limiters share a file, and closing one saves its counts while another stays open', async (t) => {
  const options = onFile(t);
  const program = `
    const { Limiter } = require('sluicegate');
    globalThis.other = new Limiter({ ...${JSON.stringify(options)}, rate: '9/day' });
    await limiter.check('ann');
    await limiter.close();
    process.kill(process.pid, 'SIGKILL')`;
  await assert.rejects(run(options, program), { signal: 'SIGKILL' });
  assert.equal(await remaining(options), 4);

  const limiter = new Limiter(options);
  t.after(() => limiter.close());
  assert.throws(() => new Limiter(options), /two limits on one file would share the counter/);
});

test('a damaged file is an error at set-up, and is left as it is', (t) => {
  const options = onFile(t);
  const file = options.store.slice('file:'.length);
  writeFileSync(file, 'notes');
  assert.throws(() => new Limiter(options), /store\.db is damaged/);
  assert.equal(readFileSync(file, 'utf8'), 'notes');
});

test('a quota that is only in memory is warned of', async () => {
  assert.match((await run({ rate: '5/day' }, '')).stderr, /WARN.*only in memory.*file:sluicegate\.db/);
  assert.equal((await run({ rate: '5/hour' }, '')).stderr, '');
});
