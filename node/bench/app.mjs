// The same Express app behind each limiter: `node app.mjs CASE REDIS_URL`. No request is ever refused.

import express from 'express';
import { rateLimit as expressRateLimit } from 'express-rate-limit';
import { Redis } from 'ioredis';
import { RedisStore } from 'rate-limit-redis';
import { rateLimit } from '../dist/index.mjs';

const [name, url] = process.argv.slice(2);
const limit = 1_000_000_000;

/** Both sides keep their defaults, but for a deadline that keeps a busy machine from sparing Sluicegate its Redis calls. */
const cases = {
  bare: () => undefined,
  'sluicegate, memory': () => rateLimit({ rate: `${limit}/min` }),
  'sluicegate, Redis': () => rateLimit({ rate: `${limit}/min`, store: { url, timeout: '30s', onFailure: 'deny' } }),
  'express-rate-limit, memory': () => expressRateLimit({ windowMs: 60_000, limit }),
  'express-rate-limit, Redis': () => {
    const client = new Redis(url);
    const store = new RedisStore({ sendCommand: (...command) => client.call(...command) });
    return expressRateLimit({ windowMs: 60_000, limit, store });
  },
};

const app = express();
const limiter = cases[name]();
if (limiter) app.use(limiter);
app.get('/', (_req, res) => res.json({ hello: 'world' }));

// Microseconds of CPU on all of the process's threads.
process.on('message', () => process.send(process.cpuUsage()));
const server = app.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/`));
