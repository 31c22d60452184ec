// Keeps the view on show current: each of its parts is read again when it is due, and never twice at once.

import { messageOf } from './api.js';
import { pollMs } from './state.js';

/** @type {Set<(atOnce: boolean) => Promise<void>>} */
const watched = new Set();

/**
 * @template T
 * @param {() => Promise<T>} read
 * @param {(value: T | null, error: string | null) => void} draw after an error, it gets the last value that was read
 * @param {(value: T) => number} [restMs] how long a value is good for, by default `store.poll`
 */
export function watch(read, draw, restMs = pollMs) {
  /** @type {T | null} */
  let last = null;
  let [turn, dueAt] = [0, 0];

  /** @param {boolean} atOnce */
  async function refresh(atOnce) {
    if (!atOnce && Date.now() < dueAt) return;
    const own = ++turn;
    dueAt = Number.POSITIVE_INFINITY;
    const { value, error } = await read().then(
      (value) => ({ value, error: null }),
      (error) => ({ value: null, error: messageOf(error) }),
    );
    // A late reply must not overwrite a newer one, or another client's page.
    if (own !== turn || !watched.has(refresh)) return;
    last = value ?? last;
    dueAt = value === null ? 0 : Date.now() + restMs(value);
    draw(last, error);
  }

  watched.add(refresh);
  refresh(true);
}

/** @type {() => void} */
export const stopWatching = () => watched.clear();

/** @type {(atOnce?: boolean) => Promise<unknown>} Reads what is due, or after a change everything. */
export const refreshWatched = (atOnce = false) => Promise.all([...watched].map((refresh) => refresh(atOnce)));
