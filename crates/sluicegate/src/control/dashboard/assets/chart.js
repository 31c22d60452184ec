// Admitted and refused traffic as stacked bars, the newest on the right.

import { html, svg } from './dom.js';
import { duration, short, sum, whole } from './format.js';

/** @import { Series, Traffic } from "../replies" */

const HEIGHT = 100;
/** The least height of a bar, so that one refusal among thousands still shows. */
const SLIVER = 2;

/**
 * @param {Series} series
 * @param {Traffic} traffic
 * @param {boolean} shadow whether the refusals only would have been
 * @param {number} top the count that fills the height
 * @returns {SVGElement}
 */
export function bars({ admitted, refused }, { steps, step_ms }, shadow, top = tallest({ admitted, refused })) {
  /** @type {(count: number) => number} */
  const scaled = (count) => (count ? Math.max(SLIVER, (count / top) * (HEIGHT - SLIVER)) : 0);
  /** @type {(passed: number, stopped: number) => string} */
  const words = (passed, stopped) => `${whole(passed)} admitted, ${whole(stopped)} ${shadow ? 'would be ' : ''}refused`;

  const columns = admitted.map((count, index) => {
    const x = steps - admitted.length + index;
    const [lower, upper] = [scaled(count), scaled(refused[index])];
    const age = duration((steps - x - 1) * step_ms);
    return svg(
      'g',
      {},
      svg('title', {}, `${age} ago: ${words(count, refused[index])} in ${duration(step_ms)}`),
      svg('rect', { class: 'column', x, width: 1, height: HEIGHT }),
      svg('rect', { class: 'admitted', x: x + 0.1, width: 0.8, y: HEIGHT - lower, height: lower }),
      svg('rect', { class: 'refused', x: x + 0.1, width: 0.8, y: HEIGHT - lower - upper, height: upper }),
    );
  });
  const frame = { viewBox: `0 0 ${steps} ${HEIGHT}`, preserveAspectRatio: 'none' };
  return svg(
    'svg',
    { ...frame, class: 'bars', role: 'img', 'aria-label': words(sum(admitted), sum(refused)) },
    ...columns,
  );
}

/**
 * The same bars with both axes.
 * @param {Traffic} traffic
 * @returns {HTMLElement}
 */
export function chart(traffic) {
  const seconds = traffic.step_ms / 1000;
  const peak = tallest(traffic) / seconds;
  const magnitude = 10 ** Math.floor(Math.log10(peak));
  const top = Math.max(1, Math.ceil(peak / magnitude) * magnitude);
  /** @type {(name: string, labels: string[]) => HTMLElement} */
  const axis = (name, labels) =>
    html('div', { class: name, 'aria-hidden': 'true' }, ...labels.map((label) => html('span', {}, label)));

  return html(
    'div',
    { class: 'chart' },
    axis('y', [`${short(top)}/s`, short(top / 2), '0']),
    bars(traffic, traffic, false, top * seconds),
    axis('x', [`${duration(traffic.steps * traffic.step_ms)} ago`, 'now']),
    sum(traffic.admitted) + sum(traffic.refused) === 0 &&
      html('p', { class: 'empty' }, 'No requests lately. Send one through the gate or to /v1/check.'),
  );
}

/** @type {(series: Series) => number} */
const tallest = ({ admitted, refused }) => Math.max(1, ...admitted.map((count, index) => count + refused[index]));
