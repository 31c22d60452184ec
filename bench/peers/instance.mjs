// One instance of a peer for the fleet benchmark. speed/src/fleet/instance.rs is its twin, and says what both do.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { connect } from "./limiters.mjs";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const { contender, url, limits, warm_up: warmUp, arrivals } = JSON.parse((await lines.next()).value);
const { admits, redis } = await connect(contender, url, limits);

/** @param {Record<string, string>} client @returns {Promise<number>} the wait in microseconds */
async function decide(client) {
  const start = performance.now();
  assert.ok(await admits(client), "a request was refused");
  return (performance.now() - start) * 1000;
}

for (const client of warmUp) await decide(client);
console.log("[]");
await lines.next();

const [start, waits] = [performance.now(), []];
for (const { at_seconds: atSeconds, client } of arrivals) {
  const early = start + atSeconds * 1000 - performance.now();
  if (early > 0) await setTimeout(early);
  waits.push(decide(client));
}
console.log(JSON.stringify(await Promise.all(waits)));
await lines.next();
redis.disconnect();
