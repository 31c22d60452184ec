// The clients most refused and most active.

import { html, show } from '../dom.js';
import { short } from '../format.js';
import { clientLink, empty, folded, item, limitMark, pill } from '../parts.js';
import { coverage } from './traffic.js';

/** @import { Top, TopClient } from "../../replies" */

const SHOWN = 5;

/**
 * @param {Top | null} top
 * @param {string | null} unread why the other instances are left out
 */
export function showTop(top, unread) {
  const covers = top && coverage(unread ? null : top.instances, top.since);
  show('refused-cover', covers);
  show('active-cover', covers);
  if (!top) {
    for (const id of ['most-refused', 'most-active']) show(id, empty(unread ? 'This cannot be read.' : 'Reading…'));
    return;
  }
  const where = unread ? ' by this instance' : '';
  show('most-refused', list(top.refused, true), top.refused.length === 0 && empty(`Nobody was refused${where}.`));
  show('most-active', list(top.active, false), top.active.length === 0 && empty(`No client was seen${where}.`));
}

/**
 * @param {TopClient[]} clients
 * @param {boolean} byLimit whether a client comes once for each limit
 * @returns {HTMLElement}
 */
function list(clients, byLimit) {
  const rows = clients.map(({ attributes, account, client, limit, barred, shadow, count }) =>
    item(
      [attributes, byLimit && (limit ?? barred)],
      { class: 'entry' },
      clientLink(attributes, account, client),
      byLimit && html('span', { class: 'by' }, limit ?? pill('bad', barred ?? 'barred'), ...limitMark(limit, shadow)),
      html('span', { class: 'count' }, short(count)),
    ),
  );
  return folded(rows, SHOWN, (count) => `${count} more`);
}
