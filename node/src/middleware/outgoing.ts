/** What the response does to the ticket. */

import type { Request, Response } from 'express';
import { warnOnce } from '../error.js';
import type { Limiter } from '../limiter.js';
import { encodeCost } from '../request.js';
import { hasClosed, onClose } from './connection.js';
import { Handler } from './handler.js';
import { pick } from './headers.js';
import type { RateLimitOptions } from './options.js';
import { type Pricing, readResponse } from './pricing.js';

/**
 * Holds a ticket until the response closes. If the client has left by then, it waits for the handler too: with its slots
 * under `onDisconnect: 'hold'` or a price with `actual`, and without them for any other true cost.
 */
export function settleAtEnd(
  { engine, unit }: Limiter,
  ticket: string,
  pricing: Pricing | undefined,
  req: Request,
  res: Response,
  actualCost: RateLimitOptions['actualCost'],
): void {
  const { settle, native } = engine.hold(ticket, pricing?.prices ?? []);
  const holdMs = native.afterDisconnectMs();
  const waitMs = holdMs ?? native.costWaitMs(actualCost !== undefined);
  const readsBody = pricing?.readsBody ?? false;
  if (readsBody) readResponse(res, native);
  const handler = waitMs === null ? undefined : new Handler(res, waitMs, readsBody);

  async function end(): Promise<void> {
    // Until the headers are sent, the status is only a default, and must earn no refund.
    let hasStatus = res.headersSent || (holdMs !== null && handler?.hasAnswered);
    if (handler && !handler.isDone) {
      if (holdMs === null) native.freeSlots();
      await handler.done();
      if (holdMs !== null) hasStatus = res.headersSent || handler.hasAnswered;
    }
    const outcome = {
      status: hasStatus ? res.statusCode : undefined,
      headers: pick(res, engine.traits.costHeaders),
      isWhole: handler?.hasAnswered || res.writableEnded,
      cost: undefined as unknown,
    };
    try {
      if (actualCost) outcome.cost = encodeCost(await actualCost(req, res), unit);
    } finally {
      await settle(outcome);
    }
  }

  function settleNow(): void {
    end().catch((error: unknown) => {
      warnOnce('SLUICEGATE_UNSETTLED', `a request's estimated cost stands for now, since settling it failed: ${error}`);
    });
  }

  if (hasClosed(req, res)) settleNow();
  else onClose(req, res, settleNow);
}
