// The policy in force, with each limit's traffic.

import { pauseButton } from '../actions/pause.js';
import { bars } from '../chart.js';
import { html, show } from '../dom.js';
import { counted, ending, sentence, short, sum } from '../format.js';
import { folded, item, limitMark, note } from '../parts.js';
import { now } from '../state.js';
import { coverage, plot } from './traffic.js';

/** @import { LimitInWords, Series, Status, Traffic } from "../../replies" */

/** With more limits than this, those that are paused or refuse come first, and the rest are folded. */
const SHOWN = 8;
/** The limits that get a chart. A policy may have a thousand. */
const MAX_CHARTS = 40;

/**
 * @param {Status} status
 * @param {Traffic} traffic
 * @param {number | null} instances
 */
export function showLimits({ policy, store }, traffic, instances) {
  /** @type {(limit: LimitInWords) => Series} */
  const seriesOf = ({ name }) =>
    Object.hasOwn(traffic.limits, name) ? traffic.limits[name] : { admitted: [], refused: [] };
  /** @type {(limit: LimitInWords) => number} */
  const rank = (limit) => (limit.paused_until ? 0 : seriesOf(limit).refused.some(Boolean) ? 1 : 2);
  const limits = policy.limits.length > SHOWN ? [...policy.limits].sort((a, b) => rank(a) - rank(b)) : policy.limits;
  const meanwhile = store.state === 'down' ? 'While Redis is away' : 'For clients on a lost shard';

  const rows = limits.map((limit, index) => {
    const { name, words, paused_until, in_outage } = limit;
    const [series, onlyCounts] = [seriesOf(limit), limit.shadow || paused_until !== null];
    // A paused limit's count has real refusals too, from before the pause.
    const fate = limit.shadow ? 'would be refused' : paused_until ? 'over the limit' : 'refused';
    const refused = `${short(sum(series.refused))} ${fate}`;
    return item(
      name,
      { class: onlyCounts ? 'limit shadow' : 'limit' },
      html(
        'div',
        {},
        html('div', { class: 'title' }, html('h3', {}, name, ...limitMark(name, limit.shadow)), pauseButton(limit)),
        html('p', { class: 'muted' }, words),
        paused_until && html('p', { class: 'warn' }, `Paused until ${ending(paused_until, now())}.`),
        store.state !== 'up' && in_outage && html('p', { class: 'bad' }, `${meanwhile}: ${in_outage}.`),
      ),
      html(
        'div',
        {},
        index < MAX_CHARTS && bars(plot(series, traffic)),
        html(
          'p',
          { class: 'title counts' },
          html('span', { class: 'key admitted' }, `${short(sum(series.admitted))} admitted`),
          html('span', { class: 'key refused' }, refused),
        ),
      ),
    );
  });
  show('limits-cover', coverage(instances, traffic.since));
  show(
    'limits',
    folded(rows, SHOWN, (count) => counted(count, 'more limit')),
    ...policy.notes.map((text) => note('muted', sentence(text))),
  );
}
