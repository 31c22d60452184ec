// Runs one peer against Redis for the speed benchmark, and prints its outcome as JSON.
import Redis from "ioredis";
import { RedisStore } from "rate-limit-redis";
import { RateLimiterRedis } from "rate-limiter-flexible";

const [name, url, ...numbers] = process.argv.slice(2);
const [keyCount, decisions, amount, inFlight, windowSeconds] = numbers.map(Number);
const client = new Redis(url);

/** @type {Record<string, () => Promise<(key: string) => Promise<boolean>>>} */
const peers = {
  async "rate-limit-redis"() {
    const store = new RedisStore({ sendCommand: (command, ...args) => client.call(command, ...args) });
    await store.init({ windowMs: windowSeconds * 1000 });
    return async (key) => (await store.increment(key)).totalHits <= amount;
  },
  async "rate-limiter-flexible, three calls"() {
    const options = { storeClient: client, points: amount, duration: windowSeconds };
    const limiters = ["a", "b", "c"].map((keyPrefix) => new RateLimiterRedis({ ...options, keyPrefix }));
    return async (key) => {
      const outcomes = await Promise.allSettled(limiters.map((limiter) => limiter.consume(key)));
      return outcomes.every(({ status }) => status === "fulfilled");
    };
  },
};

const admits = await peers[name]();
const keys = Array.from({ length: keyCount }, (_, n) => `user-${String(n).padStart(8, "0")}`);

/** @param {number} count @returns {Promise<number>} how many were admitted */
async function drive(count) {
  let admitted = 0;
  /** @param {number} first */
  async function caller(first) {
    for (let n = first; n < count; n += inFlight) {
      if (await admits(keys[n % keyCount])) admitted += 1;
    }
  }
  await Promise.all(Array.from({ length: inFlight }, (_, first) => caller(first)));
  return admitted;
}

/** @returns {Promise<number>} */
async function redisCpuSeconds() {
  const fields = (await client.info("cpu")).matchAll(/used_cpu_(?:sys|user):([\d.]+)/g);
  return [...fields].reduce((sum, [, seconds]) => sum + Number(seconds), 0);
}

await drive(keyCount);
const [cpuBefore, start] = [await redisCpuSeconds(), performance.now()];
const admitted = await drive(decisions);
const seconds = (performance.now() - start) / 1000;
console.log(JSON.stringify({ admitted, seconds, redis_cpu_seconds: (await redisCpuSeconds()) - cpuBefore }));
client.disconnect();
