// How every change is made: by a button, after a question if one is needed, and with word of what came of it.

import { ApiError, messageOf } from '../api.js';
import { button, byId, html, releaseFocus, show } from '../dom.js';
import { markedSentence } from '../parts.js';
import { mayChange } from '../state.js';
import { refreshWatched } from '../watch.js';

/** @import { Attributes, Child } from "../dom.js" */
/** @import { Tone } from "../parts.js" */
/** @typedef {{ tone: Tone, words: Child[] }} Outcome */
/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child[]} body
 * @property {string} verb
 * @property {string} [otherVerb] a second thing that can be done, for which the fields need not be filled
 * @property {(fields: Record<string, string>, isOther: boolean) => Promise<Outcome | null>} run
 */

const UNITS = { minutes: 60_000, hours: 3_600_000, days: 86_400_000 };

const dialog = /** @type {HTMLDialogElement} */ (byId('dialog'));
/** Whether a change is under way, so that a double click makes only one. */
let isBusy = false;

/** @type {(tone: Tone, ...words: Child[]) => Outcome} */
export const outcome = (tone, ...words) => ({ tone, words });

/**
 * A button that changes something. A read-only token gets none.
 * @param {string} action
 * @param {string} label
 * @param {() => Promise<Outcome | Question> | Question} start does it, or gives the question to ask first
 * @param {Attributes} [attributes]
 * @returns {Child}
 */
export const changeButton = (action, label, start, attributes) =>
  mayChange() &&
  button(
    action,
    label,
    () =>
      attempt(
        async () => {
          const result = await start();
          return 'run' in result ? ask(result) : result;
        },
        (words) => tell(outcome('bad', ...words)),
      ),
    attributes,
  );

/**
 * A failure leaves the question open, with what was typed and the cause.
 * @param {Question} question
 * @returns {null}
 */
export function ask({ title, body, verb, otherVerb, run }) {
  const form = html(
    'form',
    { autocomplete: 'off' },
    html('h2', { id: 'dialog-title' }, title),
    ...body,
    html('p', { id: 'dialog-error', class: 'error', role: 'alert' }),
    html(
      'div',
      { class: 'buttons' },
      html('button', { type: 'submit', class: 'primary' }, verb),
      otherVerb && html('button', { type: 'submit', name: 'other', formnovalidate: true }, otherVerb),
      button('cancel', 'Cancel', () => dialog.close()),
    ),
  );
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    const fields = [...new FormData(/** @type {HTMLFormElement} */ (form))].map(([name, own]) => [name, String(own)]);
    attempt(
      async () => {
        const result = await run(Object.fromEntries(fields), event.submitter?.getAttribute('name') === 'other');
        dialog.close();
        return result;
      },
      (words) => (dialog.open ? show('dialog-error', ...words) : tell(outcome('bad', ...words))),
    );
  });
  dialog.replaceChildren(form);
  dialog.showModal();
  // Where there is nothing to fill in, a second press of Enter must not be the answer.
  if (!form.querySelector('input')) form.querySelector('button:last-child')?.closest('button')?.focus();
  return null;
}

/** @type {(label: string, name: string, attributes?: Attributes) => HTMLElement} */
export const field = (label, name, attributes) =>
  html('label', {}, label, html('input', { name, spellcheck: 'false', autocapitalize: 'off', ...attributes }));

/** @type {(label: string, name: string, options: [value: string, text: string][], chosen?: string) => HTMLElement} */
export const choice = (label, name, options, chosen) =>
  html(
    'label',
    {},
    label,
    html(
      'select',
      { name },
      ...options.map(([value, text]) => html('option', { value, selected: value === chosen }, text)),
    ),
  );

/** @type {(amount: number, unit: keyof typeof UNITS) => HTMLElement} Asks for a length of time, which `lengthMs` reads. */
export const lengthFields = (amount, unit) =>
  html(
    'div',
    { class: 'fields' },
    field('For', 'amount', { type: 'number', min: 1, value: amount, required: true }),
    choice(
      'Unit',
      'unit',
      Object.entries(UNITS).map(([name, ms]) => [String(ms), name]),
      String(UNITS[unit]),
    ),
  );

/** @type {(fields: Record<string, string>) => number} */
export const lengthMs = ({ amount, unit }) => Number(amount) * Number(unit);

export function clearOutcome() {
  dialog.close();
  dialog.replaceChildren();
  show('outcome');
}

/**
 * @param {() => Promise<Outcome | null>} work
 * @param {(words: Child[]) => void} onFailure
 */
async function attempt(work, onFailure) {
  if (isBusy) return;
  isBusy = true;
  document.body.classList.add('busy');
  show('outcome');
  try {
    const result = await work();
    if (!result) return;
    releaseFocus();
    refreshWatched(true);
    tell(result);
  } catch (error) {
    const isUnanswered = error instanceof ApiError && error.status === 0;
    const doubt = isUnanswered && ' The change may or may not have been made.';
    onFailure([!isUnanswered && 'That failed. ', ...markedSentence(messageOf(error)), doubt]);
  } finally {
    isBusy = false;
    document.body.classList.remove('busy');
  }
}

/** @param {Outcome} outcome */
function tell({ tone, words }) {
  const dismiss = button('dismiss', 'Close', () => show('outcome'), { class: 'small' });
  show('outcome', html('div', { class: `notice ${tone}` }, html('p', {}, ...words), dismiss));
}
