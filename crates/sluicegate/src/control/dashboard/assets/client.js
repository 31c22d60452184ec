// The box that looks up one client, frees it, and gives it credit.

import { call, messageOf } from './api.js';
import { byId, html, input, offer, show } from './dom.js';
import { pairs, whole } from './format.js';
import { standing, unlimited, verdict } from './standing.js';

/** @import { Attributes, Granted, Usage } from "../replies" */

/** The attributes that name a client under the policy. @type {string[]} */
let known = [];
/** The client on show, which is the one that the buttons act on. @type {Attributes} */
let shown = {};

/** @param {string[]} attributes */
export function offerAttributes(attributes) {
  known = attributes;
  show('query-hint', `As name=value${known.length ? `, by ${known.join(', ')}` : ''}`);
  input('query').placeholder = (known[0] ?? 'ip') === 'ip' ? 'ip=203.0.113.7' : `${known[0]}=…`;
}

/**
 * Reads `user=Ann Lee tier=pro`, or a bare value when it is plain which attribute is meant.
 * @param {string} text
 * @returns {Attributes}
 */
function parse(text) {
  const named = /^([\w.-]+)\s*=\s*(.+)$/s;
  if (named.test(text)) {
    const entries = text.split(/\s+(?=[\w.-]+\s*=\s*\S)/).map((pair) => named.exec(pair)?.slice(1) ?? [pair, '']);
    return Object.fromEntries(entries);
  }
  if (known.length === 1) return { [known[0]]: text };
  if (/^(\d+\.){3}\d+$|^[\da-f]*:[\da-f]*:[\da-f:./]*$/i.test(text)) return { ip: text };
  throw new Error(`Say which attribute that is, as in ${known.find((name) => name !== 'ip') ?? 'user'}=${text}`);
}

/**
 * @param {() => Attributes} choose
 * @param {"reset" | "unban"} [action] what to do first
 */
async function lookUp(choose, action) {
  show('granted');
  try {
    const attributes = choose();
    if (action) await call(action, { attributes });
    /** @type {Usage} */
    const usage = await call('usage', { attributes });
    shown = attributes;
    showUsage(usage, action && { reset: 'Reset.', unban: 'The ban is lifted.' }[action]);
  } catch (error) {
    show('usage', html('p', { class: 'error' }, messageOf(error)));
    byId('credit').hidden = true;
  }
}

/**
 * @param {Usage} usage
 * @param {string} [done]
 */
function showUsage(usage, done) {
  /** @type {(action: string, label: string) => HTMLElement} */
  const button = (action, label) => html('button', { type: 'button', 'data-action': action }, label);
  const counted = [...usage.limits, ...usage.unlimited];
  const metered = counted.filter((limit) => limit.credit !== null).map((limit) => limit.name);
  byId('credit').hidden = metered.length === 0;
  offer('grant-limit', metered);
  show(
    'usage',
    html(
      'div',
      { class: 'title' },
      html('code', {}, pairs(usage.client)),
      html('span', { class: usage.reason ? 'pill bad' : 'pill good' }, verdict(usage, usage.limits)),
    ),
    usage.degraded &&
      html(
        'p',
        { class: 'note warn' },
        "Redis does not answer or the store is full, so this is only this instance's count.",
      ),
    pairs(usage.account) && html('p', { class: 'muted' }, 'Account: ', html('code', {}, pairs(usage.account))),
    usage.note && html('p', { class: 'note warn' }, usage.note),
    ...usage.limits.map(standing),
    ...usage.unlimited.map(unlimited),
    !usage.reason && counted.length === 0 && html('p', { class: 'empty' }, 'No limit counts this client.'),
    html(
      'div',
      { class: 'row' },
      usage.limits.length > 0 && button('reset', 'Reset usage'),
      usage.reason === 'banned' && button('unban', 'Lift the ban'),
      html('span', { class: 'muted' }, `As of ${new Date().toLocaleTimeString()}`),
    ),
    done && html('p', { class: 'note good' }, done),
  );
}

/** @returns {Promise<string>} what came of it */
async function grant() {
  const [limit, amount, id, expires] = ['limit', 'amount', 'id', 'expires'].map((name) => input(`grant-${name}`).value);
  /** @type {Granted} */
  const granted = await call('grant', { attributes: shown, limit, amount, id, expires: expires || null });
  if (!granted.made) return 'Nothing was added: it has had this grant already.';
  return `Granted ${whole(granted.amount)}${granted.durable ? '' : ', until the server restarts'}.`;
}

byId('grant').addEventListener('submit', async (event) => {
  event.preventDefault();
  try {
    const outcome = await grant();
    await lookUp(() => shown);
    show('granted', html('p', { class: 'note good' }, outcome));
  } catch (error) {
    show('granted', html('p', { class: 'note error' }, messageOf(error)));
  }
});

byId('look-up').addEventListener('submit', (event) => {
  event.preventDefault();
  lookUp(() => parse(input('query').value.trim()));
});

byId('board').addEventListener('click', async ({ target }) => {
  const { client, action } = target instanceof HTMLElement ? target.dataset : /** @type {DOMStringMap} */ ({});
  if (client) {
    input('query').value = pairs(JSON.parse(client));
    await lookUp(() => JSON.parse(client));
    byId('usage').focus();
  } else if (action === 'reset' || action === 'unban') {
    await lookUp(() => shown, action);
  }
});
