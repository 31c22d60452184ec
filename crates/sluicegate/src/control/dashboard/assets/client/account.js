// A client's accounts, and changing one field of one.

import { changeButton, field, outcome } from '../actions/act.js';
import { call } from '../api.js';
import { html, show } from '../dom.js';
import { counted } from '../format.js';
import { clientLink, empty, folded, item, markedSentence, note, pairs } from '../parts.js';
import { state } from '../state.js';

/** @import { Account, ListedAccount } from "../../replies" */
/** @import { Question } from "../actions/act.js" */

/** The fields that are neither an attribute nor a rate. */
const SETTINGS = /** @type {const} */ (['billing_day', 'rates_expire']);
const RATE = 'rates.';

/** @param {ListedAccount[]} accounts */
export function showAccounts(accounts) {
  show(
    'accounts',
    folded(accounts.map(card), 2, (count) => counted(count, 'more account')),
    accounts.length === 0 && empty('It has no account.'),
  );
}

/** @type {(listed: ListedAccount) => HTMLElement} */
function card(listed) {
  const { attribute, label, id, from_file, account } = listed;
  const rows = fieldsOf(account).map(([name, value]) =>
    item(
      name,
      { class: 'entry field' },
      html('span', { class: 'muted' }, name),
      html('code', {}, html('bdi', {}, value)),
      changeButton('change', 'Change…', () => change(listed, name, value), {
        class: 'small',
        'aria-label': `Change ${name}`,
      }),
    ),
  );
  return item(
    [attribute, id],
    { class: 'record' },
    html(
      'p',
      { class: 'title' },
      clientLink({ [attribute]: label }),
      from_file && html('span', { class: 'muted' }, 'From a file'),
    ),
    html('ul', {}, ...rows),
    changeButton('add-field', 'Add a field…', () => change(listed), { class: 'small' }),
  );
}

/** @type {(account: Account) => [name: string, value: string][]} */
function fieldsOf(account) {
  /** @type {[string, unknown][]} */
  const all = Object.entries(account.attributes);
  for (const [limit, rate] of Object.entries(account.rates ?? {})) all.push([RATE + limit, rate]);
  for (const name of SETTINGS) all.push([name, account[name]]);
  return all.flatMap(([name, value]) => (value === null || value === undefined ? [] : [[name, String(value)]]));
}

/** @type {(name: string, value: string | null) => object} A merge patch, in which null removes the field. */
function patchOf(name, value) {
  if (SETTINGS.some((setting) => setting === name)) return { [name]: value };
  return name.startsWith(RATE) ? { rates: { [name.slice(RATE.length)]: value } } : { attributes: { [name]: value } };
}

/**
 * @param {ListedAccount} listed
 * @param {string} [name] left out to add a field
 * @param {string} [current]
 * @returns {Question}
 */
function change({ attribute, label, id }, name, current) {
  const rates = state.status?.policy.limits.map((limit) => RATE + limit.name) ?? [];
  const options = ['tier', ...SETTINGS, ...rates].map((value) => html('option', { value }));
  return {
    title: name ? `Change ${name}` : 'Add a field',
    body: [
      note('muted', 'Of the account ', pairs({ [attribute]: label }), '. Its other fields stay as they are.'),
      !name && field(`Field: an attribute, ${RATE}LIMIT or billing_day`, 'field', { list: 'fields', required: true }),
      html('datalist', { id: 'fields' }, ...options),
      field(name ? `New value, in place of ${current}` : 'Value', 'value', { required: true }),
    ],
    verb: 'Save',
    otherVerb: name && 'Remove the field',
    async run(fields, removes) {
      const changed = name ?? fields.field.trim();
      const patch = patchOf(changed, removes ? null : fields.value.trim());
      // The id is a digest, so no credential stands in the URL.
      const saved = await call('PATCH accounts/{attribute}/{value}', patch, { parts: { attribute, value: id } });
      const done = saved.changed
        ? `${changed} is ${removes ? 'removed' : 'saved'}.`
        : 'Nothing was changed: it was so already.';
      const remarks = [...saved.warnings, ...(saved.note ? [saved.note] : [])];
      const tone = saved.warnings.length > 0 ? 'warn' : saved.changed ? 'good' : 'plain';
      return outcome(tone, done, ...remarks.flatMap((text) => [' ', ...markedSentence(text)]));
    },
  };
}
