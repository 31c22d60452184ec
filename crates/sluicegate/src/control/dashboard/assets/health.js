// Whether all is well: the pill in the header, the notices under it, and the store's card.

import { byId, html, show } from './dom.js';
import { bytes, duration, whole } from './format.js';

/** @import { Primary, Status, Store } from "../replies" */
/** @typedef {{ tone: "warn" | "bad", word: string, text: string, detail?: string }} Trouble */

/** @param {Status} status */
export function showHealth(status) {
  byId('board').classList.remove('stale');
  show('instance', `${location.host} · version ${status.version} · up ${duration(status.uptime_ms)}`);
  showTroubles(troubles(status));
}

/** @param {string} message */
export function showUnreachable(message) {
  byId('board').classList.add('stale');
  const more = byId('board').hidden ? '' : ' The figures below are the last that it sent.';
  showTroubles([{ tone: 'bad', word: 'No connection', text: `${message}${more} This page keeps trying.` }]);
}

/** @param {Trouble[]} found the gravest first */
function showTroubles(found) {
  byId('health').className = `pill ${found[0]?.tone ?? 'good'}`;
  show('health', found[0]?.word ?? 'Healthy');
  const notices = found.map(({ tone, text, detail }) =>
    html('div', { class: `notice ${tone}` }, text, detail && html('pre', {}, detail)),
  );
  show('notices', ...notices);
}

/**
 * @param {Status} status
 * @returns {Trouble[]}
 */
function troubles({ store, reload_error, draining }) {
  /** @type {Trouble[]} */
  const found = [];
  if (store.state !== 'up') {
    const who = store.state === 'down' ? 'Redis' : 'Part of Redis';
    const text = store.name.startsWith('file:')
      ? "The store's file cannot be written. Limits hold, but a restart would forget the latest usage."
      : `${who} cannot be used, so each limit's on_failure decides. Recovery needs no restart.`;
    const causes = store.primaries.filter(({ up }) => !up).map(({ address, failure }) => `${address}: ${failure}`);
    found.push({ tone: 'bad', word: 'Degraded', text, detail: causes.join('\n') });
  }
  if (reload_error) {
    const text = 'The policy did not reload. The last good one is still in force.';
    found.push({ tone: 'warn', word: 'Reload failed', text, detail: reload_error });
  }
  if (store.primaries.some((primary) => primary.evicts)) {
    const text =
      'Redis evicts keys when it is full, which loses counts and meters. Set maxmemory-policy to noeviction.';
    found.push({ tone: 'warn', word: 'Limits at risk', text });
  }
  if (draining) found.push({ tone: 'warn', word: 'Draining', text: 'This instance is shutting down.' });
  return found;
}

/** @param {Store} store */
export function showStore({ name, errors, primaries, memory }) {
  const durable = name !== 'memory';
  const shared = durable && !name.startsWith('file:');
  /** @type {(label: string, value: string | Node) => HTMLElement} */
  const row = (label, value) => html('tr', {}, html('td', {}, label), html('td', {}, value));
  const rows = [
    ...primaries.map((primary) => row(primary.address, standing(primary))),
    durable && row('Errors since the start', whole(errors)),
    row(shared ? 'Fallback counters here' : 'Counters', whole(memory.keys)),
    row(shared ? 'Their memory' : 'Memory', `${bytes(memory.bytes)} of ${bytes(memory.max_bytes)}`),
    row('Evicted to make room', whole(memory.evictions)),
  ];
  const where = durable ? html('code', {}, name) : 'In this process. Usage is not shared, and ends with a restart.';
  show('store', html('p', { class: 'muted' }, where), html('table', {}, html('tbody', {}, ...rows)));
}

/**
 * @param {Primary} primary
 * @returns {HTMLElement}
 */
function standing({ up, used_bytes, max_bytes }) {
  const used = up && used_bytes !== null && `${bytes(used_bytes)}${max_bytes ? ` of ${bytes(max_bytes)}` : ''} `;
  return html('span', {}, used, html('span', { class: up ? 'pill good' : 'pill bad' }, up ? 'Up' : 'Down'));
}
