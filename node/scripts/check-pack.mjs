// Installs the package in an empty folder outside the checkout, and uses it there as a new user would.
// It takes the tarballs of a release as its arguments, or else packs the source.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { folder, start } from '../test/support/servers.mjs';

const source = fileURLToPath(new URL('..', import.meta.url));

/** @type {(cwd: string, program: string, ...args: string[]) => unknown} */
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, stdio: ['ignore', 2, 2] });

/** @param {string} destination */
function pack(destination) {
  run(source, 'npm', 'pack', '--pack-destination', destination);
  return `./${readdirSync(destination).find((name) => name.endsWith('.tgz'))}`;
}

const TYPED_USE = `
  import express from 'express';
  import rateLimit, { type Decision, Limiter } from 'sluicegate';
  express().use(rateLimit({ rate: '100/min', key: async (req) => req.get('user') }));
  export const decision: Promise<Decision> = new Limiter({ rate: '1/s' }).check('ann');
  // @ts-expect-error
  export const wrong = () => rateLimit({ rate: '100/min', algorithm: 'leaky' });`;

test('the tarball works in an empty folder', async (t) => {
  const cwd = folder(t, { 'package.json': '{}' });
  const tarballs = process.argv.length > 2 ? process.argv.slice(2) : [pack(cwd)];
  run(cwd, 'npm', 'install', '--no-audit', '--no-fund', ...tarballs, 'express@5', '@types/express@5', 'typescript');

  await t.test('the example app admits 100 requests and refuses the next', async (t) => {
    copyFileSync(join(cwd, 'node_modules/sluicegate/example/app.mjs'), join(cwd, 'app.mjs'));
    const env = { ...process.env, PORT: '0', REDIS_URL: 'memory' };
    const { match } = await start(t, [process.execPath, 'app.mjs'], /http:\S+/, { cwd, env });
    const statuses = [];
    while (statuses.length < 101) statuses.push((await fetch(match[0], { method: 'HEAD' })).status);
    assert.deepEqual(statuses, [...Array(100).fill(200), 429]);
  });

  await t.test("the manual's route is built and served by Next.js, with and without its setting", async (t) => {
    run(cwd, 'npm', 'install', '--no-audit', '--no-fund', 'next', 'react', 'react-dom');
    const [, route] = /## Next.js.*?```js\n(.*?)```/s.exec(readFileSync(join(source, '../docs/frameworks.md'), 'utf8'));
    const site = join(cwd, 'site');
    mkdirSync(join(site, 'app/api/hello'), { recursive: true });
    writeFileSync(join(site, 'app/api/hello/route.js'), route);
    const next = join(cwd, 'node_modules/.bin/next');
    const options = { cwd: site, env: { ...process.env, NEXT_TELEMETRY_DISABLED: '1', REDIS_URL: 'memory' } };
    for (const config of [{ serverExternalPackages: ['sluicegate'] }, {}]) {
      writeFileSync(join(site, 'next.config.mjs'), `export default ${JSON.stringify(config)};`);
      execFileSync(next, ['build'], { ...options, stdio: ['ignore', 2, 2] });
      const { match } = await start(t, [next, 'start', '-H', '127.0.0.1', '-p', '0'], /(http:\S+).*Ready/s, options);
      const ask = async (ip) => (await fetch(`${match[1]}/api/hello`, { headers: { 'x-real-ip': ip } })).status;
      const statuses = [];
      while (statuses.length < 101) statuses.push(await ask('192.0.2.1'));
      assert.deepEqual([...statuses, await ask('192.0.2.2')], [...Array(100).fill(200), 429, 200]);
    }
  });

  await t.test('TypeScript compiles and runs it as CommonJS and as an ES module', () => {
    for (const name of ['use.cts', 'use.mts']) writeFileSync(join(cwd, name), TYPED_USE);
    run(cwd, join(cwd, 'node_modules/.bin/tsc'), '--strict', '--module', 'node16', 'use.cts', 'use.mts');
    for (const name of ['use.cjs', 'use.mjs']) run(cwd, process.execPath, name);
  });
});
