/** In Redis a limit's name is its counter, so names must be the same in every process and differ within one. */

import type { Engine } from './engine.js';
import { wrongOption } from './error.js';
import type { LimiterOptions } from './types.js';

/** The engines of unnamed limits on Redis, by store and name. */
const unnamed = new Map<string, Engine>();

/** The name of a limit written in place. It depends on nothing but the options, so every process agrees on it. */
export function limitName({ name, rate, concurrency }: LimiterOptions): string {
  const amount = rate ?? concurrency;
  const text = String(typeof amount === 'object' ? amount.default : amount).trim();
  const plain = text.replace(/[^\w/.]+/g, '-').slice(0, 60);
  return name ?? (rate ? plain : concurrency === undefined ? 'default' : `${plain}-at-once`);
}

/** Refuses a twin. Numbering twins would move their counters whenever the code is reordered. */
export function claim(name: string, engine: Engine, store: LimiterOptions['store']): void {
  if (engine.traits.store === 'memory') return;
  const place = JSON.stringify([engine.traits.store, typeof store === 'object' ? store.prefix : null, name]);
  if (unnamed.get(place)?.closed === false) {
    void engine.close();
    const kind = engine.inMemory ? 'file' : 'Redis';
    wrongOption(`two limits on one ${kind} would share the counter "${name}"; give each a \`name\` of its own`);
  }
  unnamed.set(place, engine);
}
