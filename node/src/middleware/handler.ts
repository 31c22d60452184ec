/** Tells when a handler is done with a response. Node has no event for that once the client has left. */

import type { Response } from 'express';

/** The longest wait that a timer takes. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export class Handler {
  /** Whether it ended the response, so that the status is its own even if nothing could be sent. */
  hasAnswered = false;
  #isDone = false;
  #onDone: (() => void) | undefined;
  readonly #res: Response;
  readonly #timeoutMs: number;

  /** `timeoutMs` is how long it has once the response has closed. */
  constructor(res: Response, timeoutMs: number) {
    this.#res = res;
    this.#timeoutMs = Math.min(timeoutMs, MAX_TIMER_MS);
    for (const name of ['end', 'destroy'] as const) {
      const original = res[name];
      res[name] = (...args: unknown[]): Response => {
        this.hasAnswered ||= name === 'end';
        this.#finish();
        return Reflect.apply(original, res, args);
      };
    }
  }

  /** For a response that has closed. */
  async done(): Promise<void> {
    if (this.#isDone) return;
    // A stream that is piped to a closed response stops, and never ends it.
    for (const event of ['pipe', 'unpipe']) this.#res.once(event, () => this.#finish());
    const timer = setTimeout(() => this.#finish(), this.#timeoutMs).unref();
    await new Promise<void>((resolve) => {
      this.#onDone = resolve;
    });
    clearTimeout(timer);
  }

  #finish(): void {
    this.#isDone = true;
    this.#onDone?.();
  }
}
