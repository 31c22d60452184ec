/** A price with `actual`: having the handler's response show its true cost, and passing that to the engine. */

import type { Request, Response } from 'express';
import type { Hold } from '../engine.js';
import type { Decision } from '../types.js';
import { replaceBody } from './body.js';
import { pick } from './headers.js';

/** `Pricing` in `binding/src/decision.rs`. */
export interface Pricing {
  prices: number[];
  readsBody: boolean;
  /** In place of the request's own, which would leave the usage out of the response. */
  requestBody: string | null;
}

/** Takes it out of the decision that the app will see, and changes the request as `Asking` does in Rust. */
export function takePricing(decision: Decision & { pricing?: Pricing }, req: Request): Pricing | undefined {
  const { pricing } = decision;
  if (!pricing) return undefined;
  delete decision.pricing;
  if (pricing.readsBody) {
    req.headers['accept-encoding'] = 'identity';
    delete req.headers.accept_encoding;
    delete req.headers.range;
  }
  if (pricing.requestBody !== null) replaceBody(req, pricing.requestBody);
  return pricing;
}

/** Shows the engine each piece of the body as the handler writes it, even after the client has left. */
export function readResponse(res: Response, hold: Hold['native']): void {
  // Until some header has been set, Node does not keep those that are passed to `writeHead`.
  if (!res.headersSent && res.getHeaderNames().length === 0) res.setHeader('vary', '').removeHeader('vary');
  let isWorthReading: boolean | undefined;

  function read(chunk: unknown, encoding: unknown): void {
    isWorthReading ??= hold.beginBody(pick(res, ['content-type', 'content-encoding']));
    if (!isWorthReading) return;
    if (chunk instanceof Uint8Array) hold.readBody(chunk);
    if (typeof chunk !== 'string') return;
    hold.readBody(Buffer.from(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8'));
  }

  for (const name of ['write', 'end'] as const) {
    const original = res[name];
    const reading = (...args: unknown[]): unknown => {
      read(args[0], args[1]);
      return Reflect.apply(original, res, args);
    };
    Object.assign(res, { [name]: reading });
  }
}
