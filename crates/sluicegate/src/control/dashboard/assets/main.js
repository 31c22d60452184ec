// Keeps the page current, and asks for the token when the server does.

import { ApiError, call, hasToken, messageOf, rememberToken } from './api.js';
import { offerAttributes } from './client.js';
import { byId, input, show } from './dom.js';
import { refreshEvents } from './events.js';
import { showHealth, showStore, showUnreachable } from './health.js';
import { offerReports } from './report.js';
import { showLimits, showTop, showTotals } from './traffic.js';

/** @import { Status, Top } from "../replies" */

const REFRESH_MS = 2000;

async function refresh() {
  try {
    /** @type {[Status, Top]} */
    const [status, top] = await Promise.all([call('status'), call('top?count=5')]);
    showHealth(status);
    showTotals(status.traffic);
    showLimits(status);
    showTop(top);
    showStore(status.store);
    offerAttributes(status.policy.attributes);
    offerReports(status.policy.limits);
    byId('board').hidden = false;
    refreshEvents();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) askForToken();
    else showUnreachable(messageOf(error));
  }
}

function askForToken() {
  byId('board').hidden = true;
  byId('sign-in').hidden = false;
  byId('health').className = 'pill';
  show('health', 'Signed out');
  show('notices');
  show('sign-in-error', hasToken() && 'The server does not accept that token.');
  input('token').focus();
}

async function keepRefreshing() {
  if (!document.hidden && byId('sign-in').hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

byId('sign-in').addEventListener('submit', async (event) => {
  event.preventDefault();
  const token = input('token').value.trim();
  input('token').value = '';
  // Anything else cannot go in a header, and would look like a server that does not answer.
  if (!/^[!-~]+$/.test(token)) return show('sign-in-error', 'A token has only ASCII characters, and no spaces.');
  rememberToken(token);
  byId('sign-in').hidden = true;
  await refresh();
  if (byId('sign-in').hidden) input('query').focus();
});

keepRefreshing();
