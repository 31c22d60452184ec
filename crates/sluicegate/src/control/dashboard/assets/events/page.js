// The event log, newest first, by client and by time.

import { finder, isOnRecord } from '../client/find.js';
import { button, byId, html, input, show } from '../dom.js';

import { clientLink, empty, isNamed, isWithin, markedSentence, note, pairs } from '../parts.js';
import { go, here, href, nameInUrl } from '../place.js';
import { watch } from '../watch.js';
import { reader, watchEvents } from './feed.js';

/** @import { Event, Labels } from "../../replies" */
/** @import { Place } from "../place.js" */

const PAGE = 50;

/** @param {Place} place */
export function openEvents(place) {
  const { since, until, type = '' } = place.options;
  [input('events-since').value, input('events-until').value] = [since, until].map(asLocal);
  input('events-type').value = type;
  input('events-client').value = '';
  show(
    'events-cover',
    `From every instance on the store. Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`,
  );
  show('events-about');
  show('event-list', empty('Reading…'));
  if (!place.typed) return list(place, place.client, true);

  // The look-up says which attribute a bare value is of, and masks a credential.
  let isListed = false;
  watch(
    finder(place, false),
    (found, error) => {
      if (!found) return show('event-list', note('bad', ...markedSentence(error ?? '')));
      const { client } = found.usage;
      if (isListed) return;
      if (!isNamed(client)) {
        return show('event-list', empty('No client has that name now. For one that is gone, write attribute=value.'));
      }
      isListed = true;
      if (isOnRecord(found.usage)) nameInUrl(client);
      list(place, client, isOnRecord(found.usage));
    },
    () => Number.POSITIVE_INFINITY,
  );
}

/**
 * @param {Place} place
 * @param {Labels} attributes
 * @param {boolean} mayBeNamed whether the client may stand in a URL
 */
function list({ options }, attributes, mayBeNamed) {
  const { since, until, type } = options;

  const everyone = html('a', { href: href('events', {}, options) }, "Show everyone's");
  const about = mayBeNamed ? clientLink(attributes) : pairs(attributes);
  show('events-about', isNamed(attributes) && note('plain', 'About ', about, '. ', everyone));

  /** @type {(events: Event[]) => import("../dom.js").Child} */
  const footer = (events) => {
    if (events.length < PAGE) return null;
    // Events at `until` do not count, and others may share the oldest one's millisecond.
    const oldest = Date.parse(events[PAGE - 1].timestamp);
    const isStuck = until !== undefined && oldest + 1 >= Date.parse(until);
    const before = new Date(isStuck ? Date.parse(until) - 1 : oldest + 1).toISOString();
    const older = button('older', 'Older events', () => go({ ...here(), options: { ...options, until: before } }));
    return html('div', { class: 'buttons' }, older);
  };
  watchEvents('event-list', reader({ attributes, type, since, until, last: PAGE }), {
    concerns: ({ client, account }) => isWithin(attributes, { ...account, ...client }),

    footer,
  });
}

/** @type {(time: string | undefined) => string} As a field for a date and time takes it. */
function asLocal(time) {
  const date = new Date(time ?? Number.NaN);
  if (Number.isNaN(date.getTime())) return '';
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

byId('events-query').addEventListener('submit', (event) => {
  event.preventDefault();
  const [since, until] = ['events-since', 'events-until'].map((id) => {
    const { value } = input(id);
    return value && new Date(value).toISOString();
  });
  const [name, options] = [input('events-client').value.trim(), { since, until, type: input('events-type').value }];
  go(name ? { view: 'events', client: {}, options, typed: { name } } : { ...here(), options });
});
