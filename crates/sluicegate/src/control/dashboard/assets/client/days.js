// What a client used of each metered limit on the last days.

import { chart } from '../chart.js';
import { byId, html, show } from '../dom.js';
import { counted, sum, whole } from '../format.js';
import { whose } from '../parts.js';

/** @import { CountedRow, Day, LookUp } from "../../replies" */

const SOURCES = /** @type {const} */ (['included', 'credit', 'overage']);
const date = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

/** @param {LookUp} usage */
export function showDays({ limits, unlimited }) {
  const charts = [...limits, ...unlimited].flatMap((row) => (row.days?.length ? [figure(row, row.days)] : []));
  byId('days-card').hidden = charts.length === 0;
  show('days', ...charts);
}

/** @type {(row: CountedRow, days: Day[]) => HTMLElement} */
function figure({ name, client, unit }, days) {
  const layers = Object.fromEntries(SOURCES.map((source) => [source, days.map((day) => day[source])]));
  const dates = days.map((day) => date.format(new Date(day.date)));
  const label = `${whole(sum(Object.values(layers).flat()))} ${unit} in ${counted(days.length, 'day')}`;
  /** @type {(index: number) => string} */
  const describe = (index) =>
    `${dates[index]}: ${SOURCES.map((source) => `${whole(days[index][source])} ${source}`).join(', ')}`;
  return html(
    'figure',
    {},
    html('figcaption', { class: 'title' }, html('span', {}, html('strong', {}, name), ' for ', whose(client)), label),
    chart(
      { layers, slots: days.length, label, describe },
      { from: dates[0], to: dates[dates.length - 1], empty: 'Nothing was used.' },
    ),
    html(
      'p',
      { class: 'legend' },
      ...SOURCES.map((source) => html('span', { class: `key ${source}` }, `${whole(sum(layers[source]))} ${source}`)),
    ),
  );
}
