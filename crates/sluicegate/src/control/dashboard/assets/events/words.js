// One event in words.

import { html } from '../dom.js';
import { clock, whole, zoned } from '../format.js';
import { clientLink, folded, isNamed, item, pill } from '../parts.js';

/** @import { Event, Labels } from "../../replies" */
/** @import { Child } from "../dom.js" */
/** @typedef {(subject: { client: Labels, account?: Labels }) => boolean} Concerns whether a client is one that was asked about */

/** @type {Record<string, [import("../parts.js").Tone, string] | undefined>} */
const KINDS = {
  threshold: ['warn', 'threshold'],
  ban: ['bad', 'ban'],
  admin: ['plain', 'change'],
  refusals: ['bad', 'refusals'],
};

/** @type {Record<string, string | undefined>} */
const ACTIONS = {
  reset: 'reset',
  ban: 'banned',
  unban: 'lifted the ban of',
  grant: 'granted credit to',
  pause: 'paused',
  resume: 'resumed',
  'account.set': 'set the account',
  'account.update': 'changed the account',
  'account.delete': 'deleted the account',
};

/** The fields whose values are times. */
const TIMES = ['banned_until', 'paused_until', 'expires', 'rates_expire'];

/** @type {(event: Event) => string} A minute's refusals are logged when it is over, and shown at its start. */
export const timeOf = (event) => (event.type === 'refusals' ? event.period_start : event.timestamp);

/**
 * @param {Event} event
 * @param {Concerns} concerns
 * @returns {HTMLElement}
 */
export function eventRow(event, concerns) {
  const time = timeOf(event);
  return item(
    event.id,
    {},
    html('time', { class: 'muted', datetime: time }, clock(time)),
    pill(...(KINDS[event.type] ?? ['plain', event.type])),
    html('div', {}, ...words(event, concerns)),
  );
}

/** @type {(event: Event, concerns: Concerns) => Child[]} */
function words(event, concerns) {
  switch (event.type) {
    case 'threshold': {
      const usage = `${whole(event.used)} of ${whole(event.rate)} ${event.unit}`;
      return [clientLink(event.client, event.account), ` reached ${event.percent}% of ${event.limit}: ${usage}`];
    }
    case 'ban':
      return [clientLink(event.client, event.account), ` is banned by ${event.limit} until ${zoned(event.until)}`];
    case 'admin': {
      const { who, action, client, account, limit } = event;
      const what = isNamed(client) ? [clientLink(client, account), limit && ` under ${limit}`] : [limit];
      return [html('strong', {}, who), ` ${ACTIONS[action] ?? action} `, ...what, changes(event.before, event.after)];
    }
    case 'refusals': {
      const own = event.clients.filter(concerns);
      const rows = (own.length > 0 ? own : event.clients).map(({ client, account, count, limit, reason, last_at }) => {
        const by = limit ?? (reason === 'blocked' ? 'the block list' : "an operator's ban");
        const times = count === 1 ? 'once' : `${whole(count)} times`;
        return item(
          [client, by],
          {},
          clientLink(client, account),
          ` refused ${times} by ${by}, last at ${clock(last_at)}`,
        );
      });
      return [folded(rows, 3, (count) => `${count} more`)];
    }
    default:
      return [JSON.stringify(event)];
  }
}

/** @type {(before: unknown, after: unknown) => HTMLElement} Only the fields that differ, one on each line. */
function changes(before, after) {
  const [old, fresh] = [new Map(flattened(before, [])), new Map(flattened(after, []))];
  const names = [...new Set([...old.keys(), ...fresh.keys()])].filter((name) => old.get(name) !== fresh.get(name));
  /** @type {(value: string | undefined) => HTMLElement} */
  const shown = (value) => (value === undefined ? html('em', {}, 'none') : html('code', {}, html('bdi', {}, value)));
  const rows = names.map((name) => html('li', {}, `${name}: `, shown(old.get(name)), ' → ', shown(fresh.get(name))));
  return html('ul', { class: 'changes' }, ...rows);
}

/** @type {(value: unknown, path: string[]) => [name: string, value: string][]} */
function flattened(value, path) {
  if (value === null || value === undefined) return [];
  if (typeof value === 'object' && !Array.isArray(value)) {
    return Object.entries(value).flatMap(([name, inner]) => flattened(inner, [...path, name]));
  }
  const text = Array.isArray(value) ? value.join(', ') : typeof value === 'number' ? whole(value) : String(value);
  const isTime = path.length === 1 && TIMES.includes(path[0]) && !Number.isNaN(Date.parse(text));
  return [[path.slice(path[0] === 'attributes' ? 1 : 0).join('.'), isTime ? zoned(text) : text]];
}
