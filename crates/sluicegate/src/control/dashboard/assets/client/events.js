// A client's recent events, with those of the counters and accounts that it is under, such as its tenant's.

import { reader, watchEvents } from '../events/feed.js';
import { isNamed, isWithin } from '../parts.js';
import { personal } from './find.js';

/** @import { Event, LookUp } from "../../replies" */

const SHOWN = 8;
/** A tenant's events include those of its other keys, so more are read than are shown. */
const READ = 50;
/** Each name is a search of the log. */
const MAX_NAMES = 4;

/** @param {LookUp} usage */
export function watchClientEvents({ client, account, accounts, bans, limits, unlimited }) {
  const [own, known] = [personal(client), { ...account, ...client }];
  const owners = [
    ...accounts.map(({ attribute, label }) => ({ [attribute]: label })),
    ...[...bans, ...limits, ...unlimited].map((row) => row.client),
  ];
  const names = [own, ...owners].filter((name) => isNamed(name) && isWithin(name, known));
  const readers = [...new Set(names.map((name) => JSON.stringify(name)))]
    .slice(0, MAX_NAMES)
    .map((name) => reader({ attributes: JSON.parse(name), last: READ }));

  /** @type {import("../events/words.js").Concerns} */
  const concerns = (subject) =>
    isWithin(own, { ...subject.account, ...subject.client }) ||
    (isNamed(subject.client) && isWithin(subject.client, known));
  /** @type {(event: Event) => boolean} */
  const isRelevant = (event) =>
    (event.type === 'refusals' ? event.clients : [event]).some(concerns) ||
    (event.type === 'admin' && concerns({ ...event, account: { ...event.account, ...event.former_account } }));

  const read = async () => {
    const all = await Promise.all(readers.map((next) => next()));
    const once = new Map(all.flatMap(({ events }) => events).map((event) => [event.id, event]));
    return { events: [...once.values()], restMs: all[0]?.restMs ?? 0 };
  };
  watchEvents('client-events', read, { concerns, choose: (events) => events.filter(isRelevant).slice(0, SHOWN) });
}
