// Stacked bars, the newest on the right: of traffic, and of a client's days.

import { html, svg } from './dom.js';
import { short } from './format.js';

/**
 * @typedef {object} Plot
 * @property {Record<string, number[]>} layers each colour's counts, oldest first, from the bottom up
 * @property {number} slots how many bars there is room for
 * @property {string} label what it all comes to, for those who cannot see it
 * @property {(index: number) => string} [describe] one bar, for the pointer
 */

const HEIGHT = 100;
/** The least height of a bar, so that one refusal among thousands still shows. */
const SLIVER = 2;

/**
 * @param {Plot} plot
 * @param {number} top the count that fills the height
 * @returns {SVGElement}
 */
export function bars({ layers, slots, label, describe }, top = tallest(layers)) {
  const floors = Object.values(layers)[0].map(() => HEIGHT);
  const left = slots - floors.length;
  const paths = Object.entries(layers).map(([name, counts]) => {
    const boxes = counts.map((count, index) => {
      if (count === 0) return '';
      const height = Math.max(SLIVER, (count / top) * HEIGHT);
      floors[index] -= height;
      return `M${left + index + 0.1} ${floors[index].toFixed(1)}h.8v${height.toFixed(1)}h-.8z`;
    });
    return svg('path', { class: name, d: boxes.join('') });
  });
  const columns = (describe ? floors : []).map((_, index) =>
    svg('rect', { x: left + index, width: 1, height: HEIGHT }, svg('title', {}, describe?.(index))),
  );
  const frame = { viewBox: `0 0 ${slots} ${HEIGHT}`, preserveAspectRatio: 'none' };
  return svg('svg', { ...frame, class: 'bars', role: 'img', 'aria-label': label }, ...columns, ...paths);
}

/**
 * The same bars with both axes.
 * @param {Plot} plot
 * @param {{ from: string, to: string, seconds?: number, empty: string }} axes with `seconds` in a bar, it shows rates
 * @returns {HTMLElement}
 */
export function chart(plot, { from, to, seconds, empty }) {
  const peak = tallest(plot.layers) / (seconds ?? 1);
  const magnitude = 10 ** Math.floor(Math.log10(peak));
  const top = Math.max(1, Math.ceil(peak / magnitude) * magnitude);
  /** @type {(name: string, labels: string[]) => HTMLElement} */
  const axis = (name, labels) =>
    html('div', { class: name, 'aria-hidden': 'true' }, ...labels.map((label) => html('span', {}, label)));

  return html(
    'div',
    { class: 'chart' },
    axis('y', [`${short(top)}${seconds ? '/s' : ''}`, short(top / 2), '0']),
    bars(plot, top * (seconds ?? 1)),
    axis('x', [from, to]),
    !Object.values(plot.layers).flat().some(Boolean) && html('p', { class: 'empty' }, empty),
  );
}

/** @type {(layers: Plot["layers"]) => number} */
function tallest(layers) {
  const all = Object.values(layers);
  return Math.max(1, ...all[0].map((_, index) => all.reduce((total, counts) => total + counts[index], 0)));
}
