// How many requests were admitted, refused and delayed.

import { chart } from '../chart.js';
import { html, show } from '../dom.js';
import { clock, counted, duration, sentence, short, sum, whole } from '../format.js';
import { note } from '../parts.js';

/** @import { Series, Traffic } from "../../replies" */

/** @type {(instances: number | null, since: string) => string} What a figure covers. Null is this instance alone. */
export const coverage = (instances, since) =>
  `${instances === null ? 'This instance only' : counted(instances, 'instance')}, since ${clock(since)}`;

/**
 * @param {Series} series
 * @param {Traffic} traffic
 * @returns {import("../chart.js").Plot}
 */
export const plot = ({ admitted, refused }, { steps }) => ({
  layers: { admitted, refused },
  slots: steps,
  label: `${whole(sum(admitted))} admitted, ${whole(sum(refused))} refused`,
});

/**
 * @param {Traffic} traffic
 * @param {number | null} instances
 * @param {string | null} unread why the other instances are left out
 */
export function showTraffic(traffic, instances, unread) {
  const { admitted, refused, step_ms, steps, degraded, delayed, delayed_ms } = traffic;
  /** @type {(label: string, value: string, key?: string) => HTMLElement} */
  const figure = (label, value, key) =>
    html('div', {}, html('dt', { class: key && `key ${key}` }, label), html('dd', {}, value));
  /** @type {(index: number) => string} */
  const describe = (index) =>
    `${duration((admitted.length - index - 1) * step_ms)} ago: ` +
    `${whole(admitted[index])} admitted, ${whole(refused[index])} refused in ${duration(step_ms)}`;

  const total = sum(admitted) + sum(refused);
  const empty = 'No requests lately. Send one through the gate, your app or /v1/check.';
  show('traffic-covers', coverage(instances, traffic.since));
  show(
    'totals',
    html(
      'dl',
      { class: 'figures' },
      figure('Admitted now', `${short(traffic.now.admitted)}/s`, 'admitted'),
      figure('Refused now', `${short(traffic.now.refused)}/s`, 'refused'),
      figure('Requests', short(total)),
      figure('Share refused', `${short((100 * sum(refused)) / Math.max(total, 1))}%`),
      delayed > 0 && figure('Delayed', short(delayed)),
      delayed > 0 && figure('Average delay', `${whole(Math.round(delayed_ms / delayed))} ms`),
    ),
    chart(
      { ...plot(traffic, traffic), describe },
      { from: `${duration(steps * step_ms)} ago`, to: 'now', seconds: step_ms / 1000, empty },
    ),
    degraded > 0 && note('warn', `${whole(degraded)} of these were decided without the store.`),
    unread && note('warn', sentence(`the other instances could not be read: ${unread}`)),
  );
}
