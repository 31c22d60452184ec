// The admin API of the server that sent this page.

/** @import { Replies } from "../replies" */

const TOKEN = 'sluicegate-admin-token';
const TIMEOUT_MS = 15_000;

/** A call that failed. Its status is 0 if the server did not answer. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {(token: string) => void} */
export const rememberToken = (token) => sessionStorage.setItem(TOKEN, token);

/** @type {() => void} */
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/** @type {() => boolean} */
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/**
 * @template {keyof Replies} Route
 * @param {Route} route
 * @param {object} [body]
 * @param {{ parts?: Record<string, string>, timeoutMs?: number }} [options] `parts` fill the route's braces
 * @returns {Promise<Replies[Route]>}
 */
export async function call(route, body, { parts = {}, timeoutMs = TIMEOUT_MS } = {}) {
  const [method, pattern] = route.split(' ');
  const path = pattern.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(parts[name]));
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`v1/admin/${path}`, {
    method,
    headers: {
      'content-type': 'application/json',
      'x-sluicegate-actor': 'dashboard',
      ...(token && { authorization: `Bearer ${token}` }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => {
    throw new ApiError(0, 'The server does not answer.');
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
