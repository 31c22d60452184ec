// Pausing a limit, and resuming it.

import { call } from '../api.js';
import { zoned } from '../format.js';
import { note } from '../parts.js';
import { changeButton, lengthFields, lengthMs, outcome } from './act.js';

/** @import { LimitInWords } from "../../replies" */
/** @import { Outcome, Question } from "./act.js" */

/** @type {(limit: LimitInWords) => import("../dom.js").Child} A shadow refuses nobody, so it has nothing to pause. */
export const pauseButton = ({ name, shadow, paused_until }) =>
  paused_until
    ? changeButton('resume', 'Resume', () => resume(name), { class: 'small', 'aria-label': `Resume ${name}` })
    : !shadow && changeButton('pause', 'Pause…', () => pause(name), { class: 'small', 'aria-label': `Pause ${name}` });

/** @type {(limit: string) => Question} */
const pause = (limit) => ({
  title: `Pause ${limit}`,
  body: [note('muted', 'On every instance, it goes on counting and refuses nobody.'), lengthFields(30, 'minutes')],
  verb: 'Pause',
  async run(fields) {
    const reply = await call('POST pause', { limit, duration_ms: lengthMs(fields) });
    if (!reply.changed || !reply.until) return outcome('plain', 'Nothing was changed. ', reply.note);
    const restart = reply.durable ? '' : ', or until the server restarts';
    return outcome('good', `${limit} is paused until ${zoned(reply.until)}${restart}.`);
  },
});

/** @type {(limit: string) => Promise<Outcome>} */
async function resume(limit) {
  const reply = await call('POST resume', { limit });
  if (!reply.changed) return outcome('plain', `Nothing was changed: ${limit} was not paused.`);
  return outcome('good', reply.note ? `The pause is over. ${reply.note}` : `${limit} is in force again.`);
}
