// Which view is on show, kept in the URL's fragment so that Back, reload and links work.
//
// What an operator types may be a credential, so it is kept only in this page's memory. The URL gets a client's name
// once the server has shown it, masked.

/** @import { Labels } from "../replies" */

/** @typedef {{ name: string } | { attributes: Labels }} Typed */
/** @typedef {{ view: string, client: Labels, options: Labels, typed?: Typed }} Place */

/** Starts the parameters that are not a client's attributes. */
const OPTION = '~';

/** What was typed, by the name of its entry in the history. @type {Map<string, Typed | undefined>} */
const typedAt = new Map();

/** @type {(view: string, client?: Labels, options?: Labels) => string} */
export function href(view, client = {}, options = {}) {
  const given = Object.entries(options).filter(([, value]) => value);
  const query = new URLSearchParams([...Object.entries(client), ...given.map(([name, own]) => [OPTION + name, own])]);
  return query.size > 0 ? `#/${view}?${query}` : `#/${view}`;
}

/** @returns {Place} */
export function here() {
  const [, view = '', query = ''] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const all = [...new URLSearchParams(query)];
  const options = all.filter(([name]) => name.startsWith(OPTION)).map(([name, value]) => [name.slice(1), value]);
  return {
    view,
    client: Object.fromEntries(all.filter(([name]) => !name.startsWith(OPTION))),
    options: Object.fromEntries(options),
    typed: typedAt.get(history.state),
  };
}

/** @param {Place} place */
export function go({ view, client, options, typed }) {
  const entry = `${performance.timeOrigin} ${typedAt.size}`;
  typedAt.set(entry, typed);
  history.pushState(entry, '', href(view, client, options));
  dispatchEvent(new PopStateEvent('popstate'));
}

/**
 * Puts the client's name in the URL of the view on show.
 * @param {Labels} client as the server shows it
 */
export function nameInUrl(client) {
  const { view, options } = here();
  const wanted = href(view, client, options);
  if (location.hash !== wanted) history.replaceState(history.state, '', wanted);
}
