// Builds the page from nodes and never from markup, so a client's name is always text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/** Characters that cannot be seen, or that reorder their neighbours. The two joiners belong to words and emoji. */
const UNSEEN = /(?!\u200c|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** @type {WeakMap<Element, () => void>} */
const clicks = new WeakMap();
/** What has the focus, but may go all the same. @type {Element | null} */
let released = null;

/** @type {(text: string) => string} Spells out what a browser would otherwise obey or hide. */
const visible = (text) =>
  text.replace(UNSEEN, (found) => `<U+${found.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}>`);

/**
 * A child that is left out keeps its place, so that those after it are the same nodes at the next refresh.
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {T}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
  }
  for (const child of children) element.append(typeof child === 'string' ? visible(child) : child || '');
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/**
 * @param {string} action what it does, which tells it from the buttons beside it
 * @param {string} label
 * @param {() => void} onClick
 * @param {Attributes} [attributes]
 * @returns {HTMLElement}
 */
export function button(action, label, onClick, attributes) {
  const element = html('button', { type: 'button', 'data-action': action, ...attributes }, label);
  clicks.set(element, onClick);
  return element;
}

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
export const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Gives an element new content, changing only what differs, so that a refresh keeps focus and selection.
 *
 * A row with a `data-key` stays the row of that key. If it has the focus it stays even once it is gone, dimmed, so a key
 * that is pressed never acts on anything but what was read.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  patchChildren(byId(id), html('div', {}, ...children));
}

/** Lets the row with the focus go when it is gone, as it should after its own button was pressed. */
export function releaseFocus() {
  released = document.activeElement;
}

/** @type {(id: string, names: string[]) => void} Gives a `select` its options, and keeps the choice. */
export const offer = (id, names) =>
  show(id, ...names.map((name) => html('option', { 'data-key': name, value: name }, name)));

/** @type {(node: Node) => string | null} */
const keyOf = (node) =>
  node instanceof Element ? (node.getAttribute('data-key') ?? node.getAttribute('data-action')) : null;

/**
 * Names each node by its key or its tag, and by how many like it come before.
 * @param {Node} parent
 * @returns {Map<string, ChildNode>}
 */
function named(parent) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return new Map(
    [...parent.childNodes].map((node) => {
      const kind = `${node.nodeName} ${keyOf(node)}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return [`${counts.get(kind)} ${kind}`, node];
    }),
  );
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patchChildren(old, fresh) {
  const [before, focus] = [named(old), document.activeElement];
  const focused = [...old.childNodes].find((node) => node.contains(focus));
  const wanted = [...named(fresh)].map(([name, node]) => {
    const current = before.get(name);
    before.delete(name);
    if (current) patch(current, node);
    return current ?? node;
  });
  for (const gone of before.values()) {
    const stays = gone === focused && keyOf(gone) !== null && focus !== released && focus?.matches(':focus-visible');
    if (stays && gone instanceof Element) gone.classList.add('gone');
    else gone.remove();
  }
  // Moving a node takes the focus from it, so the others move around that one.
  let next = old.firstChild;
  for (const node of wanted) {
    if (next === focused && !wanted.includes(focused)) next = focused.nextSibling;
    if (node === next || node === focused) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function patch(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // Whether a fold is open is the reader's choice.
  for (const name of old.getAttributeNames())
    if (name !== 'open' && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const onClick = clicks.get(fresh);
  if (onClick) clicks.set(old, onClick);
  patchChildren(old, fresh);
}

document.addEventListener('click', ({ target }) => {
  if (target instanceof Element) clicks.get(target)?.();
});
