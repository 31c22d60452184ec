// Who is admitted and who is refused: in all, for each limit, and by client.

import { bars, chart } from './chart.js';
import { html, show } from './dom.js';
import { short, sum } from './format.js';

/** @import { Limit, Status, Top, TopClient, Traffic } from "../replies" */

/** The steps that a rate is averaged over. */
const RECENT = 3;
/** The limits that get a chart. A policy may have a thousand. */
const MAX_CHARTS = 40;

/** @param {Traffic} traffic */
export function showTotals(traffic) {
  /** @type {(counts: number[]) => string} */
  const rate = (counts) => {
    const recent = counts.slice(-RECENT);
    return `${short((sum(recent) * 1000) / (Math.max(recent.length, 1) * traffic.step_ms))}/s`;
  };
  /** @type {(label: string, value: string, key?: string) => HTMLElement} */
  const figure = (label, value, key) =>
    html('div', {}, html('dt', key ? { class: `key ${key}` } : {}, label), html('dd', {}, value));

  const refused = sum(traffic.refused);
  const total = sum(traffic.admitted) + refused;
  const figures = [
    figure('Admitted now', rate(traffic.admitted), 'admitted'),
    figure('Refused now', rate(traffic.refused), 'refused'),
    figure('Requests', short(total)),
    figure('Share refused', `${short((100 * refused) / Math.max(total, 1))}%`),
  ];
  show('totals', html('dl', { class: 'figures' }, ...figures), chart(traffic));
}

/** @param {Status} status */
export function showLimits({ policy, traffic }) {
  /** @type {(limit: Limit) => import("../replies").Series} */
  const seriesOf = ({ name }) =>
    (Object.hasOwn(traffic.limits, name) && traffic.limits[name]) || { admitted: [], refused: [] };
  const byRefusals = [...policy.limits].sort((a, b) => sum(seriesOf(b).refused) - sum(seriesOf(a).refused));
  const charted = new Set(byRefusals.slice(0, MAX_CHARTS));

  const rows = policy.limits.map((limit) => {
    const series = seriesOf(limit);
    const refused = `${short(sum(series.refused))} ${limit.shadow ? 'would be refused' : 'refused'}`;
    const counts = html(
      'p',
      { class: 'title' },
      html('span', { class: 'key admitted' }, `${short(sum(series.admitted))} admitted`),
      html('span', { class: 'key refused' }, refused),
    );
    return html(
      'article',
      { class: limit.shadow ? 'limit shadow' : 'limit' },
      html('div', {}, html('h3', {}, limit.name, ...shadowMark(limit)), html('p', { class: 'muted' }, limit.words)),
      html('div', {}, charted.has(limit) && bars(series, traffic, limit.shadow), counts),
    );
  });
  show('limits', ...rows, ...policy.notes.map((note) => html('p', { class: 'note muted' }, note)));
}

/** @param {Top} top */
export function showTop({ refused, active }) {
  show('most-refused', table(refused, ['Client', 'Limit', 'Refused'], 'Nobody was refused in the last 5 minutes.'));
  show('most-active', table(active, ['Client', 'Requests'], 'No client was seen in the last 5 minutes.'));
}

/**
 * @param {TopClient[]} clients
 * @param {string[]} columns
 * @param {string} empty
 * @returns {HTMLElement}
 */
function table(clients, columns, empty) {
  if (clients.length === 0) return html('p', { class: 'empty' }, empty);
  const headings = columns.map((heading) => html('th', { scope: 'col' }, heading));
  const rows = clients.map((entry) => {
    const lookUp = { type: 'button', class: 'link', 'data-client': JSON.stringify(entry.attributes) };
    return html(
      'tr',
      {},
      html('td', {}, html('button', lookUp, entry.client)),
      columns.includes('Limit') &&
        html('td', {}, entry.limit ?? html('span', { class: 'pill bad' }, entry.barred), ...shadowMark(entry)),
      html('td', {}, short(entry.count)),
    );
  });
  return html('table', {}, html('thead', {}, html('tr', {}, ...headings)), html('tbody', {}, ...rows));
}

/** @type {(limit: { shadow: boolean }) => (string | Node)[]} */
export const shadowMark = ({ shadow }) => (shadow ? [' ', html('span', { class: 'pill warn' }, 'shadow')] : []);
