// Where a client stands under each limit, with those that refuse it first.

import { changeButton } from '../actions/act.js';
import { grant } from '../actions/grant.js';
import { reset } from '../actions/reset.js';
import { html, show, svg } from '../dom.js';
import { counted, duration, ending, period, sentence, whole } from '../format.js';
import { clientLink, empty, folded, isNamed, item, limitMark } from '../parts.js';
import { limitNamed } from '../state.js';
import { exactly } from './find.js';

/** @import { CountedRow, StandingRow } from "../../replies" */
/** @import { Child } from "../dom.js" */
/** @import { Found } from "./find.js" */
/** @typedef {StandingRow | CountedRow} Row */

const SHOWN = 6;

/** @type {(row: Row) => boolean} */
const refuses = (row) => 'reason' in row && row.reason !== null && !row.shadow && row.applies !== 'never';

/** @type {(row: Row) => number} */
const rank = (row) => (refuses(row) ? 0 : row.applies === 'never' ? 3 : row.used > 0 ? 1 : 2);

/** @param {Found} found */
export function showClientLimits(found) {
  const rows = [...found.usage.limits, ...found.usage.unlimited].sort((a, b) => rank(a) - rank(b));
  const own = rows.filter((row) => isNamed(row.client) && row.used > 0);
  show(
    'reset-all',
    own.length > 1 &&
      changeButton('reset-all', 'Reset all…', () => reset(own.map((row) => counter(found, row))), { class: 'small' }),
  );
  show(
    'client-limits',
    folded(
      rows.map((row) => standing(found, row)),
      Math.max(SHOWN, rows.filter(refuses).length),
      (count) => counted(count, 'more limit'),
    ),
    rows.length === 0 && empty('No counter goes by this name.'),
  );
}

/** @type {(found: Found, row: Row) => import("../actions/reset.js").Counter} */
const counter = (found, { name, client }) => ({ limit: name, attributes: exactly(found, client) });

/**
 * @param {Found} found
 * @param {Row} row
 * @returns {HTMLElement}
 */
function standing(found, row) {
  const { name, client, used, unit, credit, period_start, period_end } = row;
  const isLimited = 'limit' in row;
  const isShadow = isLimited && row.shadow;
  const isOwn = JSON.stringify(client) === JSON.stringify(found.usage.client);
  const at = Date.parse(found.usage.at);
  const facts = [
    row.applies === 'never' ? 'Does not apply to its requests' : row.when && `Applies ${row.when}`,
    isLimited && !row.reason && !row.degraded && used > 0 && row.reset_ms > 0 && `Clear in ${duration(row.reset_ms)}`,
    credit !== null && `Credit left: ${whole(credit)}`,
    period_start && period_end && `Period: ${period(period_start, period_end)} UTC`,
  ];
  // Without the store a limit may admit or refuse everything, so its words for an outage say what is enforced.
  const figures = row.degraded
    ? `${whole(used)} ${unit} counted here`
    : isLimited
      ? `${whole(used)} of ${whole(row.limit)} ${unit}`
      : `${whole(used)} ${unit}, unlimited`;
  const meanwhile = limitNamed(name)?.in_outage ?? 'these figures may be out of date';
  /** @type {(verb: string) => import("../dom.js").Attributes} */
  const small = (verb) => ({ class: 'small', 'aria-label': `${verb} ${name}` });
  return item(
    [name, client],
    { class: isShadow ? 'standing shadow' : 'standing', 'data-limit': name },
    html(
      'p',
      { class: 'title' },
      html(
        'span',
        {},
        html('strong', {}, name),
        ...limitMark(name, isShadow),
        !isOwn && html('span', { class: 'muted' }, ' for ', clientLink(client)),
      ),
      html('span', {}, figures),
    ),
    isLimited && !row.degraded && meter(row),
    html(
      'div',
      { class: 'foot' },
      html(
        'div',
        {},
        isLimited && refusal(row, at),
        row.degraded && html('p', { class: 'warn' }, sentence(`without the store: ${meanwhile}`)),
        html('p', { class: 'muted' }, facts.filter(Boolean).join(' · ')),
      ),
      html(
        'div',
        { class: 'buttons' },
        credit !== null &&
          changeButton('grant', 'Grant credit…', () => grant(row, exactly(found, client)), small('Grant credit under')),
        changeButton('reset', 'Reset', () => reset([counter(found, row)]), small('Reset')),
      ),
    ),
  );
}

/** @type {(row: StandingRow) => SVGElement} */
function meter({ credit, limit, used, remaining, reason }) {
  // Credit lengthens the bar, so that it is full only when nothing remains.
  const length = credit === null ? limit : used + remaining;
  return svg(
    'svg',
    { class: reason ? 'meter refused' : 'meter admitted', 'aria-hidden': 'true' },
    svg('rect', { width: `${length ? Math.min(100, (100 * used) / length) : 100}%`, height: '100%', rx: 3 }),
  );
}

/** @type {(row: StandingRow, now: number) => Child} */
function refusal(row, now) {
  const { reason, frees_at, credit, cost, unit } = row;
  if (!reason) return null;
  const verb = row.delays ? 'Delays' : reason === 'banned' ? 'Banned' : 'Refuses';
  const what = refuses(row) ? verb : 'Would refuse';
  const price = cost > 1 && reason !== 'banned' ? ` a cost of ${whole(cost)} ${unit}` : '';
  const otherwise = reason === 'unavailable' ? 'the store is back' : credit !== null && 'it has credit';
  const until = frees_at ? ending(frees_at, now) : otherwise;
  return html(
    'p',
    { class: refuses(row) && !row.delays ? 'bad' : 'warn' },
    `${what}${price}${until ? ` until ${until}` : ', always'}`,
  );
}
