// Forgetting a client's usage.

import { call } from '../api.js';
import { html } from '../dom.js';
import { whole } from '../format.js';
import { isNamed, note, whose } from '../parts.js';
import { outcome } from './act.js';

/** @import { Cleared, Labels } from "../../replies" */
/** @import { Outcome, Question } from "./act.js" */
/** @typedef {{ limit: string, attributes: Labels }} Counter */
/** @typedef {Pick<Cleared, "limit" | "client" | "used" | "unit">} Used */

/** @type {(used: Used) => string} */
const amount = ({ used, unit }) => (used === null ? 'an unknown amount' : `${whole(used)} ${unit}`);

/** @type {(counters: Used[]) => HTMLElement} Whose each counter is, and what it holds. */
export const usedList = (counters) =>
  html(
    'ul',
    { class: 'plain' },
    ...counters.map((own) =>
      html('li', {}, html('strong', {}, own.limit), ': ', whose(own.client), ` has used ${amount(own)}`),
    ),
  );

/** @type {(cleared: Cleared[]) => import("../dom.js").Child[]} */
export const clearedWords = (cleared) =>
  cleared.flatMap((own) => [` Cleared ${amount(own)} under ${own.limit} for `, whose(own.client), '.']);

/** @type {(cleared: Cleared) => boolean} */
const holdsAny = ({ used, was_banned }) => used !== 0 || was_banned;

/**
 * Asks first if that gives away much: a quota, a counter that everyone shares, or several counters.
 * @param {Counter[]} counters
 * @returns {Promise<Outcome | Question>}
 */
export async function reset(counters) {
  const trials = await Promise.all(counters.map((counter) => call('POST reset', { ...counter, dry_run: true })));
  const held = trials.flatMap((trial) => trial.cleared).filter(holdsAny);
  if (held.length === 0) return outcome('plain', 'Nothing was reset, since nothing is used.');

  const run = () => clear(counters.filter((_, index) => trials[index].cleared.some(holdsAny)));
  const hasQuota = held.some((own) => own.is_quota);
  if (counters.length === 1 && !hasQuota && isNamed(held[0].client)) return run();
  const warning = hasQuota
    ? 'This gives back a quota of a day or more, and cannot be undone.'
    : 'This cannot be undone.';
  return {
    title: held.length === 1 ? `Reset ${held[0].limit}?` : `Reset ${held.length} counters?`,
    body: [usedList(held), note('warn', warning)],
    verb: 'Reset',
    run,
  };
}

/** @type {(counters: Counter[]) => Promise<Outcome>} */
async function clear(counters) {
  /** @type {Cleared[]} */
  const cleared = [];
  for (const counter of counters) {
    const reply = await call('POST reset', counter).catch((error) => {
      const done = cleared.map((own) => own.limit).join(', ');
      throw done ? new Error(`Only these were reset: ${done}. Under ${counter.limit}: ${error.message}`) : error;
    });
    cleared.push(...reply.cleared);
  }
  return outcome(
    'good',
    'Reset.',
    ...clearedWords(cleared),
    cleared.some((own) => own.was_banned) && ' Its ban is over.',
  );
}
