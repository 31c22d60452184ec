// The small pieces that several views are made of.

import { html } from './dom.js';
import { sentence } from './format.js';
import { href } from './place.js';
import { limitNamed } from './state.js';

/** @import { Labels } from "../replies" */
/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** @type {(labels: Labels) => boolean} */
export const isNamed = (labels) => Object.keys(labels).length > 0;

/** @type {(part: Labels, all: Labels) => boolean} */
export const isWithin = (part, all) => Object.entries(part).every(([name, value]) => all[name] === value);

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const pill = (tone, text) => html('span', { class: `pill ${tone}` }, text);

/** @type {(tone: Tone | "muted", ...children: Child[]) => HTMLElement} */
export const note = (tone, ...children) => html('p', { class: `note ${tone}` }, ...children);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => html('p', { class: 'empty' }, text);

/** @type {(text: string) => Child[]} Words of the API, in which backticks mark names. */
export const marked = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html('code', {}, html('bdi', {}, part)) : part));

/** @type {(text: string) => Child[]} */
export const markedSentence = (text) => marked(sentence(text));

/**
 * A client's attributes. Each name is set apart from its value, since a value may itself hold ` role=admin`.
 * @param {Labels} labels
 * @returns {HTMLElement}
 */
export function pairs(labels) {
  const parts = Object.entries(labels).flatMap(([name, value], index) => [
    index > 0 && ' ',
    html('span', { class: 'pair' }, html('span', { class: 'name' }, `${name}=`), html('bdi', {}, value)),
  ]);
  return html('code', {}, ...parts);
}

/** @type {(labels: Labels) => Child} */
export const whose = (labels) => (isNamed(labels) ? pairs(labels) : 'everyone');

/**
 * A link to a client's page, with what its accounts say of it. With no name there is no page to link to.
 * @param {Labels} client
 * @param {Labels} [account]
 * @param {string} [nameless]
 * @returns {HTMLElement}
 */
export const clientLink = (client, account = {}, nameless = 'everyone') =>
  html(
    'span',
    { class: 'client' },
    isNamed(client) ? html('a', { href: href('client', client) }, pairs(client)) : nameless,
    isNamed(account) && html('span', { class: 'account' }, ' ', pairs(account)),
  );

/** @type {(name: string | null, shadow: boolean) => Child[]} Marks a limit that counts and refuses nobody. */
export function limitMark(name, shadow) {
  const isPaused = name !== null && limitNamed(name)?.paused_until;
  return isPaused || shadow ? [' ', pill('warn', isPaused ? 'paused' : 'shadow')] : [];
}

/**
 * A list whose first rows are on show, and the rest in a fold.
 * @param {HTMLElement[]} rows
 * @param {number} shown
 * @param {(count: number) => string} label
 * @returns {HTMLElement}
 */
export const folded = (rows, shown, label) =>
  html(
    'div',
    {},
    html('ul', {}, ...rows.slice(0, shown)),
    rows.length > shown &&
      html('details', {}, html('summary', {}, label(rows.length - shown)), html('ul', {}, ...rows.slice(shown))),
  );

/** @type {(key: unknown, attributes: import("./dom.js").Attributes, ...children: Child[]) => HTMLElement} */
export const item = (key, attributes, ...children) =>
  html('li', { 'data-key': typeof key === 'string' ? key : JSON.stringify(key), ...attributes }, ...children);
