// One client: whether it is refused and why, then its limits, account, days and events.

import { byId, input, show } from '../dom.js';
import { empty, isNamed, markedSentence, note } from '../parts.js';
import { href, nameInUrl } from '../place.js';
import { watch } from '../watch.js';
import { showAccounts } from './account.js';
import { showDays } from './days.js';
import { watchClientEvents } from './events.js';
import { finder, isOnRecord, personal } from './find.js';
import { showClientLimits } from './limits.js';
import { showVerdict } from './verdict.js';

const PARTS = ['verdict', 'client-limits', 'accounts', 'days', 'client-events'];

/** @param {import("../place.js").Place} place */
export function openClient(place) {
  // Nothing of the last client may stay, not even a row that has the focus.
  for (const id of PARTS) byId(id).replaceChildren();
  byId('verdict').className = 'card';
  byId('client-details').hidden = true;
  if (!place.typed && !isNamed(place.client)) {
    return show('verdict', empty('Find a client by its key, its address, or anything that its account says.'));
  }
  show('verdict', empty('Looking…'));

  let hasEvents = false;
  watch(finder(place, true), (found, error) => {
    if (!found) return show('verdict', note('bad', 'The look-up failed. ', ...markedSentence(error ?? '')));
    const { usage } = found;
    const mayBeNamed = !place.typed || isOnRecord(usage);
    if (place.typed && mayBeNamed) nameInUrl(usage.client);
    showVerdict(found, error);
    byId('client-details').hidden = !isNamed(usage.client);
    byId('client-details').classList.toggle('stale', error !== null);
    showClientLimits(found);
    showAccounts(usage.accounts);
    showDays(usage);
    byId('all-events').hidden = !mayBeNamed;
    byId('all-events').setAttribute('href', href('events', mayBeNamed ? personal(usage.client) : {}));

    if (hasEvents || !isNamed(usage.client)) return;
    hasEvents = true;
    // A name that led to nobody stays in the box, to be corrected.
    if (usage.verdict !== 'no-such-client') input('query').value = '';
    watchClientEvents(usage);
  });
}
