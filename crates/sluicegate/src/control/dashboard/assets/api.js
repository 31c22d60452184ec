// The admin API of the server that sent this page.

const TOKEN = 'sluicegate-admin-token';
const TIMEOUT_MS = 5000;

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

/** @type {() => boolean} */
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/**
 * Makes a GET, or with a body a POST.
 * @template T
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(route, body) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`v1/admin/${route}`, {
    method: body ? 'POST' : 'GET',
    headers: {
      'content-type': 'application/json',
      'x-sluicegate-actor': 'dashboard',
      ...(token && { authorization: `Bearer ${token}` }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new ApiError(0, 'The server does not answer.');
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
