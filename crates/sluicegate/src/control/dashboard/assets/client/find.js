// From what an operator typed, or a link gave, to one client.

import { call } from '../api.js';
import { isNamed } from '../parts.js';

/** @import { Labels, LookUp } from "../../replies" */
/** @import { Place } from "../place.js" */

/**
 * @typedef {object} Found
 * @property {LookUp} usage
 * @property {Labels} attributes what names it to the API, with any credential as it was typed
 */

/**
 * Gives a function that looks the client up. Once a name has led to a client, it keeps to that client.
 * @param {Place} place
 * @param {boolean} days whether its usage by day is wanted
 * @returns {() => Promise<Found>}
 */
export function finder({ client, typed }, days) {
  let who = typed ?? { attributes: client };
  /** @type {Labels[]} */
  let others = [];
  return async () => {
    const asked = who;
    const usage = await call('POST usage', { ...asked, days });
    if ('attributes' in asked) {
      return { usage: { ...usage, others: usage.others.length > 0 ? usage.others : others }, ...asked };
    }
    const [name] = Object.keys(usage.client);
    if (name === undefined) return { usage, attributes: {} };
    const equals = asked.name.indexOf('=');
    const isPair = equals > 0 && asked.name.slice(0, equals).trim().toLowerCase() === name;
    who = { attributes: { [name]: isPair ? asked.name.slice(equals + 1).trimStart() : asked.name } };
    others = usage.others;
    return { usage, ...who };
  };
}

/**
 * A mask or a shortened value may reach no counter, so the value as it was typed is sent where that is known.
 * @param {Found} found
 * @param {Labels} labels
 * @returns {Labels}
 */
export const exactly = ({ usage, attributes }, labels) =>
  Object.fromEntries(
    Object.entries(labels).map(([name, label]) => [name, (usage.client[name] === label && attributes[name]) || label]),
  );

/**
 * Only a client that is on record may be named in a URL. Any other name could be a credential under the wrong
 * attribute, which the server would not mask.
 * @param {LookUp} usage
 * @returns {boolean}
 */
export const isOnRecord = ({ verdict, accounts, bans, last_refusal, limits, unlimited }) =>
  verdict === 'has-room' ||
  last_refusal !== null ||
  accounts.length + bans.length > 0 ||
  [...limits, ...unlimited].some((row) => isNamed(row.client) && row.used + (row.credit ?? 0) > 0);

/** @type {(labels: Labels) => Labels} Without what describes a request or a plan, and names nobody. */
export const personal = ({ tier, path, method, host, route, ...rest }) => rest;
