// Whether all is well: the pill in the header, and the notices under it.

import { hasToken } from './api.js';
import { byId, html, show } from './dom.js';
import { counted, duration, ending, listed, sentence } from './format.js';
import { folded, item } from './parts.js';
import { now, state } from './state.js';

/** @import { Status } from "../replies" */
/** @import { Child } from "./dom.js" */
/** @typedef {{ tone: "warn" | "bad", word: string, text: string, more?: Child[] }} Trouble */

/** The most names in one notice. */
const NAMED = 4;

/**
 * @param {Status} status
 * @param {boolean} inFull false where a notice must leave room for the view below it
 */
export function showHealth(status, inFull) {
  const { name, version, uptime_ms, caller } = status;
  show(
    'instance',
    `${name} · version ${version} · up ${duration(uptime_ms - (uptime_ms > 6e4 ? uptime_ms % 6e4 : 0))}`,
  );
  const rights = caller.read_only && 'This token is read-only, so the buttons that change things are left out.';
  show('caller', caller.name && `Signed in as ${caller.name}. `, rights);
  byId('session').hidden = !hasToken();
  showTroubles([...outage(status, inFull), ...ownTroubles(status), ...fleetTroubles(), ...pauses(status)], inFull);
}

/** @param {string} message */
export function showUnreachable(message) {
  byId('board').classList.add('stale');
  const more = byId('board').hidden ? '' : ' The figures below are the last that it sent.';
  showTroubles([{ tone: 'bad', word: 'No connection', text: `${sentence(message)}${more} This page keeps trying.` }]);
}

export function showSignedOut() {
  byId('health').className = 'pill';
  byId('session').hidden = true;
  show('health', 'Signed out');
  show('instance');
  show('notices');
}

/**
 * @param {Trouble[]} found the gravest first
 * @param {boolean} [inFull]
 */
function showTroubles(found, inFull = true) {
  byId('health').className = `pill ${found[0]?.tone ?? 'good'}`;
  show('health', found[0]?.word ?? 'Healthy');
  const shown = inFull ? found : found.slice(0, 1);
  const notices = shown.map(({ tone, word, text, more = [] }) =>
    html(
      'div',
      { class: `notice ${tone}`, 'data-key': word },
      text,
      ...(inFull ? more : [(more.length > 0 || found.length > 1) && html('a', { href: '#/overview' }, 'See more')]),
    ),
  );
  show('notices', ...notices);
}

/** @type {(lines: string[]) => HTMLElement} */
const verbatim = (lines) => html('pre', {}, ...lines.map((line) => html('div', {}, line || ' ')));

/** @type {(names: string[]) => string} */
const some = (names) =>
  listed(names.length > NAMED ? [...names.slice(0, NAMED - 1), `${names.length - NAMED + 1} more`] : names);

/** @type {(status: Status, inFull: boolean) => Trouble[]} */
function outage({ store, policy }, inFull) {
  if (store.state === 'up') return [];
  if (store.name.startsWith('file:')) {
    const text = "The store's file cannot be written. Limits hold, but a restart would forget the latest usage.";
    return [{ tone: 'bad', word: 'Degraded', text }];
  }
  const down = store.primaries.filter(({ up }) => !up);
  const what =
    store.state === 'down'
      ? 'This instance cannot use Redis.'
      : `This instance cannot use ${down.length} of Redis's ${counted(store.primaries.length, 'shard')}. ` +
        'Only the clients counted there are affected; the others are limited as usual.';
  const whose = store.state === 'down' ? 'requests' : "those clients' requests";
  const effects = policy.limits.map(({ name, in_outage }) =>
    item(name, {}, html('strong', {}, name), `: ${in_outage ?? 'holds as usual'}`),
  );
  return [
    {
      tone: 'bad',
      word: store.state === 'down' ? 'Degraded' : 'Partly degraded',
      text: inFull ? `${what} Recovery needs no restart. Until then, this is what happens to ${whose}:` : what,
      more: [
        folded(effects, 6, (count) => counted(count, 'more limit')),
        verbatim(down.map(({ address, failure }) => `${address}: ${failure ?? 'no answer'}`)),
      ],
    },
  ];
}

/** @type {(status: Status) => Trouble[]} */
function ownTroubles({ store, reload_error, draining }) {
  /** @type {Trouble[]} */
  const found = [];
  if (reload_error) {
    const text = 'The policy did not reload. The last good one is still in force.';
    found.push({ tone: 'warn', word: 'Reload failed', text, more: [verbatim(reload_error.split(/\r?\n/))] });
  }
  if (store.primaries.some((primary) => primary.evicts)) {
    const text =
      'Redis evicts keys when it is full, which loses counts and meters. Set maxmemory-policy to noeviction.';
    found.push({ tone: 'warn', word: 'Limits at risk', text });
  }
  if (draining) found.push({ tone: 'warn', word: 'Draining', text: 'This instance is shutting down.' });
  return found;
}

/** @returns {Trouble[]} */
function fleetTroubles() {
  const others = state.fleet?.instances.slice(1).filter((instance) => instance.running) ?? [];
  const troubled = others.filter((instance) => instance.trouble).map(({ name }) => name);
  const differing = others.filter((instance) => instance.policy_differs).map(({ name }) => name);
  /** @type {Trouble[]} */
  const found = [];
  if (troubled.length > 0) {
    found.push({ tone: 'warn', word: 'Fleet in trouble', text: `The store gives trouble on ${some(troubled)}.` });
  }
  if (differing.length > 0) {
    const text = `The policy on ${some(differing)} differs from the one that is shown here.`;
    found.push({ tone: 'warn', word: 'Policies differ', text });
  }
  return found;
}

/** @type {(status: Status) => Trouble[]} */
function pauses({ policy }) {
  const paused = policy.limits.filter((limit) => limit.paused_until);
  if (paused.length === 0) return [];
  const [{ name, paused_until }] = paused;
  const text =
    paused.length === 1 && paused_until
      ? `The limit ${name} is paused, and refuses nobody until ${ending(paused_until, now())}.`
      : `The limits ${some(paused.map((limit) => limit.name))} are paused, and refuse nobody.`;
  return [{ tone: 'warn', word: `${counted(paused.length, 'limit')} paused`, text }];
}
