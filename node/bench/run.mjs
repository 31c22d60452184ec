// How much of its throughput Express keeps behind each limiter: `npm run bench -- [--rounds N] [--seconds N]`.
//
// Each round loads every case in turn with wrk, over loopback, starting one case later than the round before. A share
// is the median of its ratios to bare Express within a round, so that drift in the machine's speed cancels.

import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { start, startRedis } from '../test/support/servers.mjs';

/** @typedef {{ name: string, url: string, child: import('node:child_process').ChildProcess }} Server */
/** @typedef {{ perSecond: number, cpu: number }} Sample */

const CONNECTIONS = 64;
const WARM_UP_SECONDS = 3;
const CASES = [
  'bare',
  'sluicegate, memory',
  'express-rate-limit, memory',
  'sluicegate, Redis',
  'express-rate-limit, Redis',
];

const { values } = parseArgs({
  options: { rounds: { type: 'string', default: '10' }, seconds: { type: 'string', default: '3' } },
});

/** @param {Server} server */
async function cpuTime({ child }) {
  child.send('cpu');
  const [{ user, system }] = await once(child, 'message');
  return user + system;
}

/** @type {(server: Server, seconds: number) => Promise<Sample>} */
async function load(server, seconds) {
  const before = await cpuTime(server);
  const args = ['-t1', `-c${CONNECTIONS}`, `-d${seconds}s`, '--timeout', '30s', server.url];
  const { stdout } = await promisify(execFile)('wrk', args);
  if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(`some requests to "${server.name}" failed:\n${stdout}`);
  const requests = Number(/(\d+) requests in/.exec(stdout)[1]);
  const perSecond = Number(/Requests\/sec:\s+([\d.]+)/.exec(stdout)[1]);
  return { perSecond, cpu: ((await cpuTime(server)) - before) / requests };
}

/** @param {number[]} numbers */
function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** @type {(name: string, samples: Sample[], bare: Sample[]) => string} */
function row(name, samples, bare) {
  const shares = samples.map(({ perSecond }, round) => (100 * perSecond) / bare[round].perSecond);
  const [share, least, most] = [median(shares), Math.min(...shares), Math.max(...shares)].map(Math.round);
  const [perSecond, cpu] = ['perSecond', 'cpu'].map((key) => Math.round(median(samples.map((sample) => sample[key]))));
  return `| ${name} | ${perSecond} | ${share}% | ${least} to ${most}% | ${cpu} |`;
}

/** @type {import('../test/support/servers.mjs').Scope} */
const scope = { after: (cleanUp) => process.prependListener('exit', cleanUp) };
process.setMaxListeners(CASES.length + 10).on('SIGINT', () => process.exit(130));

const redis = await startRedis(scope);
const app = fileURLToPath(new URL('app.mjs', import.meta.url));
const options = { stdio: ['ignore', 'pipe', 'pipe', 'ipc'], env: { ...process.env, NODE_ENV: 'production' } };
const servers = [];
for (const name of CASES) {
  const { child, match } = await start(scope, [process.execPath, app, name, redis.url], /http:\S+/, options);
  const server = { name, child, url: match[0], samples: [] };
  const isLimited = (await fetch(server.url)).headers.has('x-ratelimit-remaining');
  if (isLimited === (name === 'bare')) throw new Error(`"${name}" does not send the headers that it should`);
  await load(server, WARM_UP_SECONDS);
  servers.push(server);
}

for (let round = 0; round < Number(values.rounds); round++) {
  for (const turn of servers.keys()) {
    const server = servers[(round + turn) % servers.length];
    server.samples.push(await load(server, Number(values.seconds)));
  }
}

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`);
console.log(`wrk -t1 -c${CONNECTIONS}, one client; medians of ${values.rounds} rounds of ${values.seconds} s\n`);
console.log('| Express 5 | Requests a second | Share of bare | Range | Node CPU us a request |\n|---|---|---|---|---|');
for (const { name, samples } of servers) console.log(row(name, samples, servers[0].samples));
process.exit();
