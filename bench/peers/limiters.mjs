// The peers, each as a function that says whether a client is admitted under some fixed windows.
import Redis from "ioredis";
import { RedisStore } from "rate-limit-redis";
import { RateLimiterRedis } from "rate-limiter-flexible";

/** @typedef {{ per: string, amount: number, seconds: number }} Limit */
/** @typedef {(client: Record<string, string>) => Promise<boolean>} Admits */
/** @typedef {(redis: Redis, limit: Limit, prefix: string) => Promise<Admits>} Library */

/** @type {Library} */
async function rateLimitRedis(redis, { per, amount, seconds }, prefix) {
  const store = new RedisStore({ prefix: `${prefix}:`, sendCommand: (...command) => redis.call(...command) });
  await store.init({ windowMs: seconds * 1000 });
  return async (client) => (await store.increment(client[per])).totalHits <= amount;
}

/** @type {Library} */
async function rateLimiterFlexible(redis, { per, amount, seconds }, keyPrefix) {
  const limiter = new RateLimiterRedis({ storeClient: redis, points: amount, duration: seconds, keyPrefix });
  // It rejects both to refuse and to report a fault.
  return (client) =>
    limiter.consume(client[per]).then(
      () => true,
      (refusal) => (refusal instanceof Error ? Promise.reject(refusal) : false),
    );
}

/** As stacked middlewares ask. @type {(limiters: Admits[]) => Admits} */
const inTurn = (limiters) => async (client) => {
  for (const admits of limiters) if (!(await admits(client))) return false;
  return true;
};

/** @type {(limiters: Admits[]) => Admits} */
const atOnce = (limiters) => async (client) =>
  (await Promise.all(limiters.map((admits) => admits(client)))).every(Boolean);

const peers = {
  "rate-limit-redis": { library: rateLimitRedis, combine: inTurn },
  // The least that a peer can cost Redis: all of a request's calls leave in one write.
  "rate-limit-redis, pipelined": { library: rateLimitRedis, combine: atOnce, enableAutoPipelining: true },
  "rate-limiter-flexible": { library: rateLimiterFlexible, combine: atOnce },
};

/**
 * @param {keyof typeof peers} name
 * @param {string} url
 * @param {Limit[]} limits
 * @returns {Promise<{ admits: Admits, redis: Redis }>}
 */
export async function connect(name, url, limits) {
  const { library, combine, enableAutoPipelining = false } = peers[name];
  const redis = new Redis(url, { enableAutoPipelining });
  const limiters = await Promise.all(limits.map((limit, n) => library(redis, limit, `l${n}`)));
  return { admits: combine(limiters), redis };
}
