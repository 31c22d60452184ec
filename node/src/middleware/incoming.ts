/** What Express knows about a request, for the engine to read attributes from. */

import type { Request } from 'express';
import type { Traits } from '../binding.js';
import { warnOnce } from '../error.js';
import type { Body } from './body.js';

const ADVICE = "set Express's `trust proxy` to the number of your proxies, or to their addresses";

export interface Incoming {
  method: string;
  target: string;
  host: string | undefined;
  route: string | undefined;
  peer: string | undefined;
  /** The client's address, unless the policy works it out from `peer` and `headers`. */
  ip: string | undefined;
  /** Names and values in turn, so that a repeated header shows. */
  headers: string[] | undefined;
  body?: Body | undefined;
}

export function describeIncoming(req: Request, traits: Traits): Incoming {
  const { baseUrl, headers } = req;
  const peer = req.socket.remoteAddress;
  return {
    method: req.method,
    target: target(req, baseUrl),
    host: headers['x-forwarded-host'] === undefined ? headers.host : req.hostname,
    // A router's `baseUrl` is the client's text, not a pattern, so there the policy's own patterns name the route.
    route: baseUrl ? undefined : req.route?.path.toString(),
    peer,
    ip: traits.hasTrustedProxies ? undefined : address(req),
    headers: traits.readsHeaders ? req.rawHeaders : undefined,
  };
}

/** The path is the one that Express routes by, however it was sent or rewritten. */
function target(req: Request, baseUrl: string): string {
  const { path } = req;
  const query = /^[^?#]*(\?[^#]*)/.exec(req.url)?.[1] ?? '';
  return ((baseUrl && path === '/' ? baseUrl : baseUrl + path) + query).toWellFormed();
}

function address(req: Request): string | undefined {
  const setting: unknown = req.app.get('trust proxy');
  if (setting === true) {
    warnOnce('SLUICEGATE_TRUSTS_ALL', `with \`trust proxy\` = true, any client can forge its address; ${ADVICE}`);
  } else if (!setting && req.headers['x-forwarded-for'] !== undefined) {
    warnOnce('SLUICEGATE_TRUSTS_NONE', `X-Forwarded-For is ignored, so a proxy's clients share one limit; ${ADVICE}`);
  }
  return req.ip;
}
