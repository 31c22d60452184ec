/** What a decision does to the response, and what the response does to the ticket. */

import type { Request, Response } from 'express';
import { warnOnce } from '../error.js';
import type { Limiter } from '../limiter.js';
import { encodeCost } from '../request.js';
import { Handler } from './handler.js';
import type { RateLimitOptions } from './options.js';

/** The headers that a middleware before this one has set, as names and values in turn, for the engine to merge. */
export function earlierHeaders(res: Response): string[] | undefined {
  if (res.locals.rateLimit === undefined) return undefined;
  const names = res.getHeaderNames().filter((name) => name.includes('ratelimit'));
  return pick(res, names);
}

export function writeHeaders(res: Response, headers: Record<string, string>): void {
  if (res.headersSent) return;
  for (const name in headers) res.setHeader(name, headers[name] as string);
}

/** Holds a ticket until the response closes, and with `onDisconnect: 'hold'` until the handler is done with it too. */
export function settleAtEnd(
  { engine, unit }: Limiter,
  ticket: string,
  req: Request,
  res: Response,
  actualCost: RateLimitOptions['actualCost'],
): void {
  const { settle, afterDisconnectMs } = engine.hold(ticket);
  const handler = afterDisconnectMs === null ? undefined : new Handler(res, afterDisconnectMs);
  // A pipelined response that is waiting its turn has no socket, and is not told when the connection closes.
  const sources = res.socket ? [res] : [res, req.socket];

  async function end(): Promise<void> {
    for (const source of sources) source.removeListener('close', onClose);
    if (handler) await handler.done();
    // Until the headers are sent, the status is only a default, and must earn no refund.
    const status = res.headersSent || handler?.hasAnswered ? res.statusCode : undefined;
    const outcome = { status, headers: pick(res, engine.traits.costHeaders), cost: undefined as unknown };
    try {
      if (actualCost) outcome.cost = encodeCost(await actualCost(req, res), unit);
    } finally {
      await settle(outcome);
    }
  }

  function onClose(): void {
    end().catch((error: unknown) => {
      warnOnce('SLUICEGATE_UNSETTLED', `a request's estimated cost stands for now, since settling it failed: ${error}`);
    });
  }

  if (res.closed || req.socket.destroyed) onClose();
  else for (const source of sources) source.on('close', onClose);
}

function pick(res: Response, names: string[]): string[] {
  return names.filter((name) => res.hasHeader(name)).flatMap((name) => [name, String(res.getHeader(name))]);
}
