// The newest events in the store's log.

import { call, messageOf } from './api.js';
import { html, show } from './dom.js';
import { pairs, whole } from './format.js';

/** @import { Attributes, EventPage, LoggedEvent } from "../replies" */
/** @import { Child } from "./dom.js" */

const SHOWN = 20;
const clock = new Intl.DateTimeFormat('en', { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });

/** When the store may be asked again. A host may bill for each question. */
let dueAt = 0;

/** It never fails: the log is in the store, and the rest of the page must work while that is away. */
export async function refreshEvents() {
  if (Date.now() < dueAt) return;
  dueAt = Number.POSITIVE_INFINITY;
  try {
    /** @type {EventPage} */
    const { events, poll_ms } = await call('events', { last: SHOWN });
    dueAt = Date.now() + (poll_ms ?? 0);
    const list = html('ol', {}, ...events.reverse().map(row));
    show('event-list', events.length > 0 ? list : html('p', { class: 'empty' }, 'Nothing has happened yet.'));
  } catch (error) {
    dueAt = 0;
    show('event-list', html('p', { class: 'empty' }, `The events cannot be read. ${messageOf(error)}`));
  }
}

/** @type {(event: LoggedEvent) => HTMLElement} */
const row = (event) =>
  html(
    'li',
    {},
    html('time', { class: 'muted', datetime: event.timestamp }, time(event.timestamp)),
    html(
      'span',
      { class: event.type === 'ban' ? 'pill bad' : event.type === 'threshold' ? 'pill warn' : 'pill' },
      event.type,
    ),
    html('div', {}, ...words(event)),
  );

/**
 * @param {LoggedEvent} event
 * @returns {Child[]}
 */
function words(event) {
  switch (event.type) {
    case 'threshold': {
      const usage = `${whole(event.used)} of ${whole(event.rate)} ${event.unit}`;
      return [client(event.client), ` reached ${event.percent}% of ${event.limit}: ${usage}`];
    }
    case 'ban':
      return [client(event.client), ` is banned by ${event.limit} until ${time(event.until)}`];
    case 'admin': {
      const change = `${JSON.stringify(event.before)} → ${JSON.stringify(event.after)}`;
      const what = ` ${event.action}${event.limit ? ` under ${event.limit}` : ''} by ${event.who}`;
      return [client(event.client), what, html('p', { class: 'muted' }, change)];
    }
    case 'refusals':
      return event.clients.map((entry) =>
        html('p', {}, client(entry.client), ` ${whole(entry.count)} by ${entry.limit}`),
      );
    default:
      return [JSON.stringify(event)];
  }
}

/** @type {(attributes: Attributes) => Child} */
const client = (attributes) =>
  Object.keys(attributes).length === 0
    ? 'everyone'
    : html('button', { type: 'button', class: 'link', 'data-client': JSON.stringify(attributes) }, pairs(attributes));

/** @type {(text: string) => string} */
const time = (text) => clock.format(new Date(text));
