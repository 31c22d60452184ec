// Opens the view that the URL names, keeps it current, and asks for the token when the server does.

import { clearOutcome } from './actions/act.js';
import { ApiError, call, forgetToken, hasToken, messageOf, rememberToken } from './api.js';
import { openBans } from './bans.js';
import { openClient } from './client/page.js';
import { byId, input, show } from './dom.js';
import { openEvents } from './events/page.js';
import { listed } from './format.js';
import { showHealth, showSignedOut, showUnreachable } from './health.js';
import { showOverview } from './overview/page.js';
import { go, here, href } from './place.js';
import { offerReports } from './report.js';
import { keepStatus, pollMs, state } from './state.js';
import { refreshWatched, stopWatching, watch } from './watch.js';

/** @import { Place } from "./place.js" */

const REFRESH_MS = 2000;
/** The status needs no store, so a server that takes longer than this is in trouble. */
const STATUS_TIMEOUT_MS = 5000;
/** Off the overview, the fleet serves only the notices, and each reading of it asks the store. */
const FLEET_REST_MS = 15_000;

/** @type {Map<string, { title: string, open?: (place: Place) => void }>} */
const VIEWS = new Map([
  ['overview', { title: 'Overview' }],
  ['client', { title: 'Client', open: openClient }],
  ['bans', { title: 'Bans', open: openBans }],
  ['events', { title: 'Events', open: openEvents }],
  ['report', { title: 'Report' }],
]);

let view = 'overview';

/** Draws what the status and the fleet tell. */
function draw() {
  const { status } = state;
  if (!status || byId('board').classList.contains('stale')) return;
  showHealth(status, view === 'overview');
  offerReports(status.policy.limits);
  const names = listed(status.policy.attributes.slice(0, 4), 'disjunction');
  input('query').placeholder = names ? `Find by ${names}` : 'Find a client';
  if (view === 'overview') showOverview(status);
}

function openView() {
  if (!state.status) return;
  const place = here();
  view = VIEWS.has(place.view) ? place.view : 'overview';
  document.title = `${VIEWS.get(view)?.title} · Sluicegate`;
  for (const name of VIEWS.keys()) byId(name).hidden = name !== view;
  for (const link of document.querySelectorAll('nav a')) {
    link.setAttribute('aria-current', link.getAttribute('href') === href(view) ? 'page' : 'false');
  }
  clearOutcome();
  stopWatching();
  watch(readStatus, draw, () => 0);
  watch(
    () => call('GET fleet'),
    (fleet, error) => {
      [state.fleet, state.fleetError] = [error ? null : fleet, error];
      draw();
    },
    () => Math.max(pollMs(), view === 'overview' ? 0 : FLEET_REST_MS),
  );
  VIEWS.get(view)?.open?.(place);
  draw();
}

async function readStatus() {
  try {
    keepStatus(await call('GET status', undefined, { timeoutMs: STATUS_TIMEOUT_MS }));
    byId('board').classList.remove('stale');
  } catch (error) {
    lose(error);
  }
}

/** @param {unknown} error why there is no status */
function lose(error) {
  if (!(error instanceof ApiError && error.status === 401)) return showUnreachable(messageOf(error));
  state.status = null;
  stopWatching();
  clearOutcome();
  showSignedOut();
  if (hasToken()) show('sign-in-error', 'The server does not accept that token.');
  if (!byId('sign-in').hidden) return;
  showBoard(false);
  input('token').focus();
}

/** @param {boolean} isIn */
function showBoard(isIn) {
  for (const id of ['board', 'views', 'look-up']) byId(id).hidden = !isIn;
  byId('sign-in').hidden = isIn;
}

/** The form goes on asking, since the server may come back with another token, or with none. */
async function enter() {
  await readStatus();
  if (!state.status) return;
  show('sign-in-error');
  showBoard(true);
  openView();
}

async function keepRefreshing() {
  if (!state.status) await enter();
  else if (!document.hidden) refreshWatched();
  setTimeout(keepRefreshing, REFRESH_MS);
}

addEventListener('popstate', () => {
  openView();
  byId(view).focus({ preventScroll: true });
  scrollTo(0, 0);
});

byId('look-up').addEventListener('submit', (event) => {
  event.preventDefault();
  go({ view: 'client', client: {}, options: {}, typed: { name: input('query').value.trim() } });
});

byId('sign-in').addEventListener('submit', async (event) => {
  event.preventDefault();
  const token = input('token').value.trim();
  input('token').value = '';
  // Anything else cannot go in a header, and would look like a server that does not answer.
  if (!/^[!-~]+$/.test(token)) {
    forgetToken();
    return show('sign-in-error', 'A token has only ASCII characters, and no spaces.');
  }
  rememberToken(token);
  await enter();
  if (state.status) input('query').focus();
});

byId('sign-out').addEventListener('click', () => {
  forgetToken();
  location.reload();
});

keepRefreshing();
