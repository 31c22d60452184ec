import type { NextFunction, Request, RequestHandler, Response } from 'express';
import type { Limiter } from './limiter.js';
import { withBody } from './middleware/body.js';
import { earlierHeaders, writeHeaders } from './middleware/headers.js';
import { describeIncoming } from './middleware/incoming.js';
import { limiterFor, type RateLimitOptions, requestMaker } from './middleware/options.js';
import { settleAtEnd } from './middleware/outgoing.js';
import { takePricing } from './middleware/pricing.js';
import { after, type MaybePromise } from './middleware/sync-or-async.js';
import { encodeRequest } from './request.js';
import type { Decision } from './types.js';
import { whileConnected } from './waiting.js';

export interface RateLimitMiddleware extends RequestHandler {
  /** For its metrics and accounts, to reset a client, or to close it. */
  readonly limiter: Limiter;
}

/**
 * Express middleware that admits or refuses each request, and leaves the decision in `res.locals.rateLimit`.
 *
 * @example
 * app.use(rateLimit({ rate: '100/min' }))
 */
export function rateLimit(options: RateLimitOptions): RateLimitMiddleware {
  const limiter = limiterFor(options);
  const { engine, unit } = limiter;
  const { skip, onRefused, actualCost } = options;
  const makeRequest = requestMaker(options);

  function decide(req: Request, res: Response): MaybePromise<Decision | null> {
    // Before any waiting: a socket that has closed no longer knows its peer.
    const head = describeIncoming(req, engine.traits);
    return after(withBody(head, req, res, engine), (incoming) =>
      after(makeRequest(req, res), (request) => {
        const command = { http: { incoming, request: encodeRequest(request, unit), earlier: earlierHeaders(res) } };
        return engine.traits.hasMaxWait
          ? whileConnected(engine, command, req, res)
          : engine.callInBatch<Decision>(command);
      }),
    );
  }

  function answer(decision: Decision, req: Request, res: Response, next: NextFunction): unknown {
    res.locals.rateLimit = decision;
    writeHeaders(res, decision.headers);
    if (decision.allowed) {
      const pricing = takePricing(decision, req);
      if (decision.ticket) settleAtEnd(limiter, decision.ticket, pricing, req, res, actualCost);
      // The ticket is the middleware's to settle, and must not reach the client in a handler's reply.
      decision.ticket &&= undefined;
      return next();
    }
    if (res.headersSent) return res.end();
    res.statusCode = decision.status;
    if (!onRefused) return res.end(decision.body);
    res.removeHeader('content-type');
    return onRefused(req, res, next, decision);
  }

  function middleware(req: Request, res: Response, next: NextFunction): void {
    try {
      const done = after(skip?.(req, res), (skipped) =>
        skipped ? next() : after(decide(req, res), (decision) => decision && answer(decision, req, res, next)),
      );
      if (done instanceof Promise) done.catch((error: unknown) => next(asError(error)));
    } catch (error) {
      next(asError(error));
    }
  }

  return Object.assign(middleware, { limiter });
}

/** To Express, `next(undefined)` and `next('route')` would mean that the request may go on. */
function asError(thrown: unknown): object {
  return typeof thrown === 'object' && thrown !== null ? thrown : new Error(String(thrown));
}
