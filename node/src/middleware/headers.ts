/** A response's headers, to and from the engine. */

import type { Response } from 'express';

/** The headers that a middleware before this one has set, for the engine to merge. */
export function earlierHeaders(res: Response): string[] | undefined {
  if (res.locals.rateLimit === undefined) return undefined;
  const names = res.getHeaderNames().filter((name) => name.includes('ratelimit'));
  return pick(res, names);
}

export function writeHeaders(res: Response, headers: Record<string, string>): void {
  if (res.headersSent) return;
  for (const name in headers) res.setHeader(name, headers[name] as string);
}

/** Those of `names` that are set, as names and values in turn. */
export function pick(res: Response, names: string[]): string[] {
  return names.filter((name) => res.hasHeader(name)).flatMap((name) => [name, String(res.getHeader(name))]);
}
