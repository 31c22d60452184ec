// Whether a client is refused, why, until when, and what is not known.

import { ask, changeButton, field } from '../actions/act.js';
import { ban, liftButton } from '../actions/bans.js';
import { button, byId, html, show } from '../dom.js';
import { clock, duration, ending, listed, whole, zoned } from '../format.js';
import { clientLink, folded, isNamed, item, marked, markedSentence, note, pairs, whose } from '../parts.js';
import { go } from '../place.js';
import { state } from '../state.js';
import { exactly, personal } from './find.js';

/** @import { LookUp, Refusal, Unchecked, Verdict } from "../../replies" */
/** @import { Child } from "../dom.js" */
/** @import { Found } from "./find.js" */

/** The most attributes that get a button of their own. */
const MAX_NEEDS = 4;

/** @type {Record<Verdict, [import("../parts.js").Tone, string]>} */
const VERDICTS = {
  'has-room': ['good', 'Has room'],
  delayed: ['warn', 'Delayed'],
  refused: ['bad', 'Refused'],
  'partly-refused': ['warn', 'Partly refused'],
  unknown: ['plain', 'Cannot tell'],
  'no-such-client': ['plain', 'No such client'],
};

/**
 * @param {Found} found
 * @param {string | null} error why this could not be read again
 */
export function showVerdict(found, error) {
  const { usage } = found;
  const { client, account, summary, frees_at, others } = usage;
  const [tone, word] = error ? ['plain', 'Out of date'] : VERDICTS[usage.verdict];
  const at = Date.parse(usage.at);
  const bannable = personal({ ...client, ...account, ...client });
  const needs = [...new Set(usage.unchecked.flatMap((own) => own.needs))].slice(0, MAX_NEEDS);
  const isRefused = usage.verdict === 'refused' || usage.verdict === 'partly-refused';
  const why = summary.replace(/^no such client: /, '');

  byId('verdict').className = `card verdict-${tone}`;
  show(
    'verdict',
    html(
      'div',
      { class: 'title' },
      html('h2', { class: `word ${tone}` }, word),
      html('span', { class: 'muted' }, `As of ${clock(usage.at)}`),
    ),
    html(
      'p',
      { class: 'who' },
      pairs(client),
      isNamed(account) && html('span', { class: 'account' }, ' ', pairs(account)),
    ),
    error && note('bad', 'It cannot be looked up now. ', ...markedSentence(error), ' This is what was last known:'),
    (error || why !== 'has room') && html('p', { class: 'summary' }, ...markedSentence(why)),
    frees_at && html('p', { class: 'summary' }, 'Frees at ', html('strong', {}, ending(frees_at, at)), '.'),
    isRefused && !frees_at && html('p', { class: 'summary' }, 'Waiting will not help.'),
    usage.last_refusal && lastRefusal(usage.last_refusal, usage),
    usage.note && note('warn', ...marked(usage.note)),
    others.length > 0 &&
      note(
        'plain',
        'This name is also that of ',
        ...others.flatMap((other, index) => [index > 0 && ', ', clientLink(other)]),
      ),
    bans(found),
    unchecked(found),
    isNamed(client) &&
      html(
        'div',
        { class: 'buttons' },
        ...needs.map((name) => button(`add-${name}`, `Add ${name}…`, () => addAttribute(found, name))),
        button('narrow', 'Add an attribute…', () => addAttribute(found, '')),
        isNamed(bannable) && changeButton('ban', 'Ban…', () => ban(bannable, (labels) => exactly(found, labels))),
      ),
  );
}

/** @type {(refusal: Refusal, usage: LookUp) => HTMLElement} */
function lastRefusal({ at, reason, limit, client, cost, unit, instance }, usage) {
  const by = limit ? `\`${limit}\`` : reason === 'blocked' ? 'the block list' : "an operator's ban";
  const isAnother = isNamed(client) && JSON.stringify(client) !== JSON.stringify(usage.client);
  const units = cost === 1 && unit === 'requests' ? 'request' : unit;
  return note(
    'muted',
    ...marked(`Last refused at ${zoned(at)}, ${duration(Date.parse(usage.at) - Date.parse(at))} ago, by ${by}`),
    ...(isAnother ? [' as ', clientLink(client)] : []),
    `${cost === null ? '' : `, at a cost of ${whole(cost)} ${units ?? ''}`}, on ${instance}.`,
  );
}

/** @type {(found: Found) => HTMLElement} Each says whose it is, since a key may be stopped by its tenant's ban. */
function bans(found) {
  const { usage } = found;
  const byLimits = usage.limits.filter((row) => row.reason === 'banned' && !row.shadow);
  const all = [
    ...usage.bans.map((own) => ({ ...own, limit: null })),
    ...byLimits.map(({ client, name, frees_at }) => ({ client, limit: name, until: frees_at })),
  ];
  const rows = all.map(({ client, limit, until }) =>
    item(
      [client, limit],
      { class: 'entry' },
      html(
        'span',
        {},
        whose(client),
        ` is banned by ${limit ?? 'an operator'}${until ? ` until ${ending(until, Date.parse(usage.at))}` : ''}`,
      ),
      liftButton(exactly(found, client), limit, found.attributes),
    ),
  );
  return folded(rows, 3, (count) => `${count} more`);
}

/** @type {(found: Found) => Child} Limits that are unchecked for one cause share a row. */
function unchecked(found) {
  /** @type {Map<string, Unchecked[]>} */
  const causes = new Map();
  for (const own of found.usage.unchecked) causes.set(own.why, [...(causes.get(own.why) ?? []), own]);
  const rows = [...causes].map(([why, group]) => {
    const limits = [...new Set(group.flatMap((own) => own.limit ?? []))];
    const names = limits.length > 4 ? [...limits.slice(0, 3), `${limits.length - 3} more`] : limits;
    const words = names.length > 0 ? [html('strong', {}, listed(names)), ...marked(`: ${why}.`)] : markedSentence(why);
    return item(why, {}, ...words);
  });
  return (
    rows.length > 0 &&
    html(
      'section',
      { id: 'unchecked' },
      html('h3', {}, 'Could not be checked'),
      folded(rows, 3, (count) => `${count} more`),
    )
  );
}

/**
 * @param {Found} found
 * @param {string} name the attribute that is needed, if one is
 */
function addAttribute({ attributes }, name) {
  const known = [...(state.status?.policy.attributes ?? []), 'tier', 'path', 'method'];
  ask({
    title: 'Add an attribute',
    body: [
      note('muted', 'The client is looked up again, as for a request that has this too.'),
      field('Attribute', 'attribute', { value: name, list: 'known-attributes', required: true }),
      html('datalist', { id: 'known-attributes' }, ...known.map((value) => html('option', { value }))),
      field('Value', 'value', { required: true, autofocus: name !== '' }),
    ],
    verb: 'Look up',
    async run({ attribute, value }) {
      const typed = { attributes: { ...attributes, [attribute.trim().toLowerCase()]: value } };
      go({ view: 'client', client: {}, options: {}, typed });
      return null;
    },
  });
}
