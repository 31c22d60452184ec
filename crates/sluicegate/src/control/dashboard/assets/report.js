// What each client used of a metered limit: the first rows on the page, and all of them as a file.

import { call, messageOf } from './api.js';
import { byId, html, input, offer, show } from './dom.js';
import { period, whole } from './format.js';

/** @import { LimitInWords, ReportPage, ReportRow } from "../replies" */

const SHOWN = 50;
const FIGURES = /** @type {const} */ (['used', 'included', 'credit', 'overage']);

/** @param {LimitInWords[]} limits */
export function offerReports(limits) {
  const metered = limits.filter((limit) => limit.metered).map((limit) => limit.name);
  for (const id of ['report-link', 'report-query']) byId(id).hidden = metered.length === 0;
  byId('report-none').hidden = metered.length > 0;
  offer('report-limit', metered);
}

/**
 * Asks for each page only when the one before has been taken. It ends without an error only if the report is whole.
 * @param {object} query
 * @returns {AsyncGenerator<ReportPage>}
 */
async function* pages(query) {
  /** @type {string | null} */
  let after = null;
  do {
    /** @type {ReportPage} */
    const page = await call('POST report', { ...query, after }).catch((error) => {
      throw after ? new Error(`The report could not be finished, so none of it is given: ${messageOf(error)}`) : error;
    });
    yield page;
    after = page.next;
  } while (after);
}

/** @param {object} query */
async function showRows(query) {
  /** @type {ReportRow[]} */
  let rows = [];
  /** @type {string[]} */
  let attributes = [];
  for await (const page of pages(query)) {
    [rows, attributes] = [rows.concat('rows' in page ? page.rows : []), page.attributes];
    if (rows.length > SHOWN) break;
  }
  if (rows.length === 0) return show('report-rows', html('p', { class: 'empty' }, 'Nothing was used in that period.'));

  /** @type {(row: ReportRow) => string} */
  const order = (row) => `${attributes.map((name) => row.client[name])} ${row.period_start}`;
  /** @type {(tag: string, texts: string[]) => HTMLElement} */
  const line = (tag, texts) => html('tr', {}, ...texts.map((text) => html(tag, {}, html('bdi', {}, text))));
  /** @type {(row: ReportRow) => string[]} */
  const cells = (row) => [
    ...attributes.map((name) => row.client[name]),
    period(row.period_start, row.period_end),
    ...FIGURES.map((name) => whole(row[name])),
  ];
  const first = rows.sort((a, b) => order(a).localeCompare(order(b))).slice(0, SHOWN);
  show(
    'report-rows',
    rows.length > SHOWN && html('p', { class: 'note warn' }, `These are only ${SHOWN} rows. The CSV has them all.`),
    html(
      'table',
      {},
      html('thead', {}, line('th', [...attributes, 'period (UTC)', ...FIGURES])),
      html('tbody', {}, ...first.map((row) => line('td', cells(row)))),
    ),
  );
}

/**
 * Saves the file only once it is whole. A browser can keep blobs on disk, as it cannot strings.
 * @param {{ limit: string, period: string }} query
 */
async function download(query) {
  const parts = [];
  for await (const page of pages({ ...query, format: 'csv' })) if ('csv' in page) parts.push(new Blob([page.csv]));
  const href = URL.createObjectURL(new Blob(parts, { type: 'text/csv' }));
  const name = `${query.limit}-${query.period}.csv`;
  html('a', { href, download: name }).click();
  // The browser needs it only until the download has begun.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  show('report-rows', html('p', { class: 'note good' }, `The whole report is in ${name}.`));
}

byId('report-query').addEventListener('submit', async (event) => {
  event.preventDefault();
  const query = {
    limit: input('report-limit').value,
    period: input('report-period').value.trim(),
    by: input('report-by-day').checked ? 'day' : null,
  };
  const work = event.submitter?.id === 'report-download' ? download : showRows;
  input('report-fields').disabled = true;
  show('report-rows', html('p', { class: 'empty' }, 'Reading the report…'));
  await work(query).catch((error) => show('report-rows', html('p', { class: 'note error' }, messageOf(error))));
  input('report-fields').disabled = false;
  event.submitter?.focus();
});
