// Builds the page from nodes and never from markup, so a client's name is always text.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {T}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
export const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Gives an element new content, changing only what differs, so that a refresh keeps focus and selection.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  patchChildren(byId(id), html('div', {}, ...children));
}

/** @type {(id: string, names: string[]) => void} Gives a `select` its options, and keeps the choice. */
export const offer = (id, names) => show(id, ...names.map((name) => html('option', {}, name)));

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  for (const extra of [...old.childNodes].slice(wanted.length)) extra.remove();
  wanted.forEach((child, index) => {
    const current = old.childNodes[index];
    if (!current) old.appendChild(child);
    else if (!current.isEqualNode(child)) patch(current, child);
  });
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function patch(old, fresh) {
  if (old instanceof Element && fresh instanceof Element && old.tagName === fresh.tagName) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    patchChildren(old, fresh);
  } else {
    old.replaceWith(fresh);
  }
}
