// The bans in force, by operators and by limits.

import { liftButton } from './actions/bans.js';
import { call } from './api.js';
import { html, show } from './dom.js';
import { counted, ending } from './format.js';
import { clientLink, empty, folded, item, markedSentence, note } from './parts.js';
import { now, pollMs } from './state.js';
import { watch } from './watch.js';

const SHOWN = 50;
/** The store is asked about each ban, so a longer list is read less often. */
const REST_MS_EACH = 30;

export function openBans() {
  show('bans-cover');
  show('ban-list', empty('Reading…'));
  watch(
    () => call('GET bans'),
    (reply, error) => {
      const rows = (reply?.bans ?? []).map(({ client, account, limit, until }) =>
        item(
          [client, limit],
          { class: 'entry ban' },
          clientLink(client, account),
          html('span', {}, `by ${limit ?? 'an operator'}`),
          html('span', {}, `until ${ending(until, now())}`),
          liftButton(client, limit),
        ),
      );
      const stale = reply && ' These are the last that were read.';
      show('bans-cover', reply && `${counted(rows.length, 'ban')} in force, on every instance on the store`);
      show(
        'ban-list',
        error && note('bad', 'The bans cannot be read. ', ...markedSentence(error), stale),
        reply?.note && note('warn', reply.note),
        folded(rows, SHOWN, (count) => `${count} more`),
        !error && rows.length === 0 && empty('Nobody is banned.'),
      );
    },
    ({ bans }) => Math.max(pollMs(), bans.length * REST_MS_EACH),
  );
}
