// Giving a client credit under a metered limit.

import { call } from '../api.js';
import { whole } from '../format.js';
import { marked, note, whose } from '../parts.js';
import { field, outcome } from './act.js';

/** @import { CountedRow, Labels } from "../../replies" */

/**
 * @param {CountedRow} row
 * @param {Labels} attributes
 * @returns {import("./act.js").Question}
 */
export const grant = ({ name: limit, unit, client }, attributes) => ({
  title: `Grant credit under ${limit}`,
  body: [
    note('muted', 'For ', whose(client), '. It is spent once the rate is used up.'),
    field(`Amount, in ${unit}`, 'amount', { placeholder: '5,000', required: true }),
    field('Id, which is granted only once', 'grant', { placeholder: 'inv_1', required: true }),
    field('Expires, if ever', 'expires', { type: 'date' }),
  ],
  verb: 'Grant',
  async run({ amount, grant: id, expires }) {
    const reply = await call('POST grant', { attributes, limit, amount, id, expires: expires || null });
    const credit = ` Its credit is ${whole(reply.credit)}. `;
    if (!reply.made) return outcome('plain', 'Nothing was added: it has had this grant already.', credit);
    const granted = `Granted ${whole(reply.amount)}${reply.durable ? '' : ', until the server restarts'}.`;
    return outcome(reply.note ? 'warn' : 'good', granted, credit, ...marked(reply.note ?? ''));
  },
});
