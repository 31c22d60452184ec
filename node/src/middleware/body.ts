/** A request's body, whether a parser has taken it already or comes after the middleware. */

import type { Request, Response } from 'express';
import type { Engine } from '../engine.js';
import { warnOnce } from '../error.js';
import type { Incoming } from './incoming.js';
import { after, type MaybePromise } from './sync-or-async.js';

/** `Body` in `binding/src/incoming.rs`. Raw bytes cross as Latin-1, so that each is one character. */
export type Body = { json: string } | { text: string } | { raw: string };

/** What a `json` attribute is looked for in. An upload of another type is not held to `max_body` on its account. */
const TEXT_TYPES = ['json', '+json', 'urlencoded'];

/** Requests whose body was read and put back, which another limiter may do again. */
const peeked = new WeakSet<Request>();

/** Adds the body, as a parser left it or else from the stream, if a limit on this request depends on it. */
export function withBody(incoming: Incoming, req: Request, res: Response, engine: Engine): MaybePromise<Incoming> {
  const { readsBodies, pricesBodies } = engine.traits;
  if (!readsBodies && !pricesBodies) return incoming;
  const readsForms = engine.traits.readsForms || pricesBodies;
  // Few requests have a price that needs the body, so the others are spared turning it into text.
  const parsed = readsBodies ? parsedBody(req) : undefined;
  if (parsed || !hasBody(req)) return { ...incoming, body: parsed };

  return after(engine.call<number | null>({ bodyLimit: incoming }), (limit) => {
    if (limit === null) return incoming;
    const body = parsedBody(req);
    if (body) return { ...incoming, body };
    if (isUntouched(req) && (readsForms || req.is(TEXT_TYPES))) {
      return peek(req, res, limit + 1).then((bytes) => ({ ...incoming, body: { raw: bytes.toString('latin1') } }));
    }
    const cure = readsForms ? '' : ', or write `body` in place of `json`';
    warnOnce(
      'SLUICEGATE_NO_BODY',
      `a limit needs a field of a body that cannot be read, so it is absent; put its parser before rateLimit()${cure}`,
    );
    return incoming;
  });
}

/** Puts JSON text in place of the body that `withBody` found. */
export function replaceBody(req: Request, text: string): void {
  if (parsedBody(req) === undefined) {
    // All of it is in the stream's buffer, and the stream does not end if it is refilled in the same turn.
    req.read();
    req.unshift(Buffer.from(text));
    if (req.headers['content-length']) req.headers['content-length'] = String(Buffer.byteLength(text));
  } else if (Buffer.isBuffer(req.body)) {
    req.body = Buffer.from(text);
  } else if (typeof req.body === 'string') {
    req.body = text;
  } else {
    req.body = JSON.parse(text);
  }
}

function parsedBody(req: Request): Body | undefined {
  const parsed: unknown = req.body;
  if (parsed === undefined) return undefined;
  if (typeof parsed === 'string' || Buffer.isBuffer(parsed)) return { text: parsed.toString().toWellFormed() };
  const json = JSON.stringify(parsed);
  // Express 4's parsers leave `{}` when the body is of another type.
  return json === '{}' && !req.readableEnded ? undefined : { json };
}

function hasBody({ headers }: Request): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

function isUntouched(req: Request): boolean {
  const isWhole = peeked.has(req) || (!req.readableDidRead && req.readableFlowing === null);
  return isWhole && req.readable && !req.readableFlowing && req.readableEncoding === null;
}

/** Waits for `size` bytes or the whole body, and leaves them in the stream for the app. */
function peek(req: Request, res: Response, size: number): Promise<Buffer> {
  peeked.add(req);
  // Node discards the rest of an unwanted body only if nobody has begun to read it.
  res.once('finish', () => req.readableFlowing === null && req.resume());
  return new Promise((resolve) => {
    function attempt(): boolean {
      // Reading an empty stream would end it, and a parser would then take that for an error.
      const isOver = req.destroyed || (req.complete && req.readableLength === 0);
      const bytes: Buffer | null = isOver ? Buffer.alloc(0) : req.read(size);
      if (bytes === null) return false;
      req.off('readable', attempt).off('close', attempt);
      if (!isOver) req.unshift(bytes);
      resolve(bytes);
      return true;
    }
    if (!attempt()) req.on('readable', attempt).on('close', attempt);
  });
}
