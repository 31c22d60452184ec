// A list of the newest events that match a query, kept current.

import { call } from '../api.js';
import { html, show } from '../dom.js';
import { empty, markedSentence, note } from '../parts.js';
import { watch } from '../watch.js';
import { eventRow, timeOf } from './words.js';

/** @import { Event, Labels } from "../../replies" */
/** @import { Concerns } from "./words.js" */
/** @typedef {{ events: Event[], restMs: number }} Read newest first, and how long to wait before reading again */

/** A period that is over can still get late events, but seldom does. */
const CLOSED_REST_MS = 60_000;

/**
 * A search may go through the whole log, so the function that this gives goes through each part only once.
 * @param {{ attributes: Labels, last: number, type?: string, since?: string, until?: string }} query
 * @returns {() => Promise<Read>}
 */
export function reader(query) {
  /** @type {{ events: Event[], after?: string }} */
  let read = { events: [] };
  return async () => {
    const { events, after } = read;
    const page = await call('POST events', { ...query, after }).catch((error) => {
      // The server may come back with another log.
      read = { events: [] };
      throw error;
    });
    read = { events: [...page.events.reverse(), ...events].slice(0, query.last), after: page.next };
    return { events: read.events, restMs: page.poll_ms ?? CLOSED_REST_MS };
  };
}

/**
 * @param {string} id where to show them
 * @param {() => Promise<Read>} read
 * @param {object} options
 * @param {Concerns} options.concerns which of a minute's refused clients to show
 * @param {(events: Event[]) => Event[]} [options.choose]
 * @param {(events: Event[]) => import("../dom.js").Child} [options.footer] it gets all that were read
 */
export function watchEvents(id, read, { concerns, choose = (events) => events, footer }) {
  watch(
    read,
    (found, error) => {
      const events = choose([...(found?.events ?? [])].sort((a, b) => Date.parse(timeOf(b)) - Date.parse(timeOf(a))));
      show(
        id,
        error && note('bad', 'The events cannot be read. ', ...markedSentence(error)),
        html('ol', { class: 'events' }, ...events.map((event) => eventRow(event, concerns))),
        !error && events.length === 0 && empty('There are no such events.'),
        found && footer?.(found.events),
      );
    },
    // A host may bill for each question.
    ({ restMs }) => restMs,
  );
}
