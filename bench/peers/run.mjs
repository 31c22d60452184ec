// Runs one peer against Redis for the speed benchmark, and prints its outcome as JSON.
import { connect } from "./limiters.mjs";

const [name, url, ...numbers] = process.argv.slice(2);
const [limitCount, keyCount, decisions, amount, inFlight, seconds] = numbers.map(Number);
const { admits, redis } = await connect(name, url, Array(limitCount).fill({ per: "user", amount, seconds }));
const clients = Array.from({ length: keyCount }, (_, n) => ({ user: `user-${String(n).padStart(8, "0")}` }));

/** @param {number} count @returns {Promise<number>} how many were admitted */
async function drive(count) {
  let admitted = 0;
  /** @param {number} first */
  async function caller(first) {
    for (let n = first; n < count; n += inFlight) {
      if (await admits(clients[n % keyCount])) admitted += 1;
    }
  }
  await Promise.all(Array.from({ length: inFlight }, (_, first) => caller(first)));
  return admitted;
}

/** @returns {Promise<number>} */
async function redisCpuSeconds() {
  const fields = (await redis.info("cpu")).matchAll(/used_cpu_(?:sys|user):([\d.]+)/g);
  return [...fields].reduce((sum, [, used]) => sum + Number(used), 0);
}

await drive(keyCount);
const [cpuBefore, start] = [await redisCpuSeconds(), performance.now()];
const admitted = await drive(decisions);
const elapsed = (performance.now() - start) / 1000;
console.log(JSON.stringify({ admitted, seconds: elapsed, redis_cpu_seconds: (await redisCpuSeconds()) - cpuBefore }));
redis.disconnect();
