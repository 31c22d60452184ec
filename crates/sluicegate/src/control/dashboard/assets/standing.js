// Where a client stands under one limit.

import { html, svg } from './dom.js';
import { duration, period, whole } from './format.js';
import { shadowMark } from './traffic.js';

/** @import { Counted, Standing } from "../replies" */

/**
 * @param {{ reason: string | null, retry_after_ms: number | null }} answer
 * @param {Standing[]} limits those that it speaks for
 * @returns {string}
 */
export function verdict({ reason, retry_after_ms }, limits) {
  if (!reason) return 'Has room';
  if (reason === 'blocked') return 'On the block list';
  if (retry_after_ms !== null) return `${reason === 'banned' ? 'Banned' : 'Refused'} for ${duration(retry_after_ms)}`;
  const shut = limits.filter((limit) => limit.retry_after_ms === null && !limit.shadow);
  return shut.every((limit) => limit.credit !== null) ? 'Refused until it has credit' : 'Always refused';
}

/**
 * @param {Standing} limit
 * @returns {HTMLElement}
 */
export function standing(limit) {
  // Credit lengthens the bar, so that it is full only when nothing remains.
  const length = limit.credit === null ? limit.limit : limit.used + limit.remaining;
  const percent = length ? Math.min(100, (100 * limit.used) / length) : 100;
  const when =
    limit.reason && !limit.shadow ? verdict(limit, [limit]) : limit.used > 0 && `Clear in ${duration(limit.reset_ms)}`;
  return html(
    'div',
    { class: limit.shadow ? 'standing shadow' : 'standing' },
    title([limit.name, ...shadowMark(limit)], `${whole(limit.used)} of ${whole(limit.limit)} ${limit.unit}`),
    svg(
      'svg',
      { class: limit.reason ? 'meter refused' : 'meter admitted', 'aria-hidden': 'true' },
      svg('rect', { width: `${percent}%`, height: '100%', rx: 3 }),
    ),
    when && html('p', { class: 'muted' }, when),
    ...creditAndPeriod(limit),
  );
}

/** @type {(limit: Counted) => HTMLElement} */
export const unlimited = (limit) =>
  html(
    'div',
    { class: 'standing' },
    title([limit.name], `${whole(limit.used)} ${limit.unit}, unlimited`),
    ...creditAndPeriod(limit),
  );

/** @type {(name: import("./dom.js").Child[], figures: string) => HTMLElement} */
const title = (name, figures) => html('p', { class: 'title' }, html('strong', {}, ...name), html('span', {}, figures));

/** @type {(limit: Counted) => import("./dom.js").Child[]} */
const creditAndPeriod = ({ credit, period_start, period_end }) => [
  credit !== null && html('p', { class: 'muted' }, `Credit left: ${whole(credit)}`),
  period_start && period_end && html('p', { class: 'muted' }, `Period: ${period(period_start, period_end)} UTC`),
];
