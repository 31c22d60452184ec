// The instances on the store, and the store as this one sees it.

import { html, show } from '../dom.js';
import { bytes, clock, counted, short, whole } from '../format.js';
import { empty, folded, item, note, pill } from '../parts.js';

/** @import { Fleet, Instance, Primary, StoreHealth } from "../../replies" */

const SHOWN = 6;

/** @type {(instance: Instance) => number} Those that need attention have the lowest. */
const rank = ({ running, trouble, policy_differs }) => (!running ? 2 : trouble ? 0 : policy_differs ? 1 : 3);

/**
 * @param {Fleet | null} fleet
 * @param {string | null} unread why the other instances are left out
 */
export function showInstances(fleet, unread) {
  if (!fleet) {
    show('instances-cover');
    return show('instances', empty(unread ? 'This cannot be read.' : 'Reading…'));
  }
  const [own] = fleet.instances;
  const all = [...fleet.instances].sort((a, b) => rank(a) - rank(b));
  const unwell = all.filter((instance) => rank(instance) < 3).length;
  const shown = all.length <= SHOWN ? SHOWN : Math.min(SHOWN, unwell + 1);
  /** @type {(count: number) => string} */
  const rest = (count) => `${count} more, ${unwell > shown ? `${unwell - shown} of them to look at` : 'all healthy'}`;
  const running = all.filter((instance) => instance.running).length;
  show(
    'instances-cover',
    unread ? 'This instance only' : `${running} running${unwell ? `, ${unwell} to look at` : ''}`,
  );
  show(
    'instances',
    folded(
      all.map((instance) => row(instance, instance === own)),
      shown,
      rest,
    ),
    fleet.silent > 0 &&
      note('muted', `Not listed: ${counted(fleet.silent, 'instance')}, idle for an hour or of an older release.`),
  );
}

/**
 * @param {Instance} instance
 * @param {boolean} isThis
 * @returns {HTMLElement}
 */
function row({ name, program, version, running, trouble, policy_differs, updated, admitted, refused }, isThis) {
  const marks = [
    !running && pill('warn', 'Not heard from'),
    running && trouble && pill('bad', 'Store trouble'),
    policy_differs && pill('warn', 'Policy differs'),
  ].filter(Boolean);
  return item(
    name,
    { class: 'instance' },
    html(
      'p',
      { class: 'title' },
      html('span', {}, html('strong', {}, name), isThis && html('span', { class: 'muted' }, ' (this one)')),
      html('span', {}, ...(marks.length > 0 ? marks : [pill('good', 'Healthy')])),
    ),
    html('p', { class: 'muted' }, `${program} ${version} · ${short(admitted)} admitted, ${short(refused)} refused`),
    !running &&
      html('p', { class: 'warn' }, `It has stopped, or cannot reach Redis. Its last word: ${clock(updated)}.`),
    running && trouble && html('p', { class: 'bad' }, trouble),
  );
}

/** @param {StoreHealth} store */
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
  show('store', note('muted', where), html('table', {}, html('tbody', {}, ...rows)));
}

/**
 * @param {Primary} primary
 * @returns {HTMLElement}
 */
function standing({ up, used_bytes, max_bytes }) {
  const used = up && used_bytes !== null && `${bytes(used_bytes)}${max_bytes ? ` of ${bytes(max_bytes)}` : ''} `;
  return html('span', {}, used, up ? pill('good', 'Up') : pill('bad', 'Down'));
}
