// Banning a client, and lifting a ban.

import { call } from '../api.js';
import { zoned } from '../format.js';
import { isNamed, isWithin, marked, note, pairs } from '../parts.js';
import { changeButton, choice, lengthFields, lengthMs, outcome } from './act.js';
import { clearedWords, reset, usedList } from './reset.js';

/** @import { Labels, LookUp } from "../../replies" */
/** @import { Child } from "../dom.js" */
/** @import { Outcome, Question } from "./act.js" */

/**
 * @param {Labels} shown the attributes to choose from, as they are shown
 * @param {(labels: Labels) => Labels} exactly gives the values to send
 * @returns {Question}
 */
export const ban = (shown, exactly) => ({
  title: 'Ban a client',
  body: [
    note('muted', 'Every instance refuses each request that has this value.'),
    choice(
      'Whom',
      'attribute',
      Object.entries(shown).map(([name, value]) => [name, `${name}=${value}`]),
    ),
    lengthFields(1, 'hours'),
  ],
  verb: 'Ban',
  async run(fields) {
    const attributes = exactly({ [fields.attribute]: shown[fields.attribute] });
    const reply = await call('POST ban', { attributes, duration_ms: lengthMs(fields) });
    const until = ` is banned until ${zoned(reply.until)}${reply.durable ? '' : ', or until the server restarts'}. `;
    return outcome(reply.note ? 'warn' : 'good', pairs(reply.client), until, ...marked(reply.note ?? ''));
  },
});

/**
 * A ban under a limit that everyone shares has no client to name, and ends when that limit is reset.
 * @param {Labels} attributes whose ban it is
 * @param {string | null} limit
 * @param {Labels} [seeker] who should then be let in, if that is another, such as a key of the banned tenant
 * @returns {Child}
 */
export const liftButton = (attributes, limit, seeker) =>
  changeButton(
    'unban',
    'Lift the ban',
    () => (limit && !isNamed(attributes) ? reset([{ limit, attributes }]) : lift(attributes, seeker)),
    { class: 'small' },
  );

/**
 * The usage that earned a ban goes with it, or the next request would earn another.
 * @param {Labels} attributes
 * @param {Labels} [seeker]
 * @returns {Promise<Outcome | Question>}
 */
async function lift(attributes, seeker) {
  const run = async () => {
    const { lifted, cleared, now } = await call('POST unban', { attributes, reset: true });
    const after = seeker ? await call('POST usage', { attributes: seeker }).catch(() => null) : now;
    const done = lifted.length > 1 ? `${lifted.length} bans are lifted.` : 'The ban is lifted.';
    const isStopped = after?.verdict === 'refused' || after?.verdict === 'partly-refused';
    return outcome(
      isStopped ? 'warn' : lifted.length > 0 ? 'good' : 'plain',
      lifted.length > 0 ? done : 'Nothing was lifted, since the ban was over.',
      ...clearedWords(cleared),
      ...whatIsLeft(after),
    );
  };
  const { limits, client, account } = await call('POST usage', { attributes });
  const own = { ...account, ...client };
  const quotas = limits.filter((row) => row.reason === 'banned' && row.is_quota && isWithin(row.client, own));
  if (quotas.length === 0) return run();
  return {
    title: 'Lift the ban, and reset the quota?',
    body: [
      usedList(quotas.map((row) => ({ ...row, limit: row.name }))),
      note('warn', 'The next request would earn a new ban, so this usage is cleared too. That cannot be undone.'),
    ],
    verb: 'Lift and reset',
    run,
  };
}

/** @type {(after: LookUp | null) => Child[]} */
function whatIsLeft(after) {
  if (after?.verdict === 'no-such-client') return [];
  if (!after) return [' Whether anything else stops it could not be checked.'];
  const start = {
    refused: 'It is still',
    'partly-refused': 'It is still',
    delayed: 'It is now',
    'has-room': 'It now',
    unknown: 'Now',
  };
  return marked(
    ` ${start[after.verdict]} ${after.summary}${after.frees_at ? `, until ${zoned(after.frees_at)}` : ''}.`,
  );
}
