import * as timers from 'node:timers';
import {
  type Answer,
  binding,
  type NativeEngine,
  type NativeHold,
  type NativeWait,
  type Reply,
  read,
  type Traits,
  unwrap,
} from './binding.js';
import { closeControl, openControl } from './control.js';
import { SluicegateError, warnOnce } from './error.js';
import type { PolicySource } from './policy.js';

/** Taken now, so that a test's fake timers do not stop decisions. */
const { setImmediate } = timers;

/** A batch leaves at this size without waiting for the end of the turn, so that Redis works while Node does. */
const BATCH_SIZE = 32;

interface Batch {
  commands: string[];
  resolvers: ((answer: Answer<unknown>) => void)[];
}

/** A ticket that is kept open until it is settled. */
export interface Hold {
  native: Omit<NativeHold, 'settle'>;
  settle(outcome: object): boolean | Promise<boolean>;
}

/** A command that may wait for its request's turn. Its answer is `null` if it is given up, or the limiter closes. */
export interface Waiting<T> {
  answer: T | null | Promise<T | null>;
  giveUp(): void;
}

/**
 * Carries commands to the addon.
 *
 * Those of one turn of the event loop can go together. With Redis they then cost one hand-over to the addon's thread,
 * one script call and one wake-up.
 */
export class Engine {
  readonly traits: Traits;
  /** Whether decisions are made in this process, as they are with a file store too. */
  readonly inMemory: boolean;
  readonly controlUrl: string | undefined;
  closed = false;
  readonly #native: NativeEngine = new (binding().Engine)();
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #waits = new Set<NativeWait>();
  #batch: Batch | undefined;
  #closing: Promise<void> | undefined;

  constructor(source: PolicySource) {
    this.traits = read(this.#native.open(JSON.stringify(source)));
    this.inMemory = this.traits.store === 'memory' || this.traits.store.startsWith('file:');
    try {
      this.controlUrl = source.control && openControl(this.#native, source.control);
    } catch (error) {
      this.#native.close();
      throw error;
    }
  }

  /** Gives the result itself if it is ready at once. */
  call<T>(command: object): T | Promise<T> {
    return this.inMemory ? this.#receive<T>(this.#native.call(this.#encode(command))) : this.callInBatch(command);
  }

  /**
   * Waits for the other commands of this turn. A busy server gains by that even in memory, since taking many requests
   * through each stage together is kinder to the processor's caches than taking each through all stages.
   */
  callInBatch<T>(command: object): Promise<T> {
    const text = this.#encode(command);
    if (!this.#batch) {
      this.#batch = { commands: [], resolvers: [] };
      setImmediate(() => this.#flush());
    }
    const { commands, resolvers } = this.#batch;
    const answer = new Promise<Answer<unknown>>((resolve) => resolvers.push(resolve));
    if (commands.push(text) === BATCH_SIZE) this.#flush();
    return (answer as Promise<Answer<T>>).then(unwrap);
  }

  /** It goes alone, since a batch is answered only when all of it is. */
  callInTurn<T>(command: object): Waiting<T> {
    const text = this.#encode(command);
    // Or it would overtake the calls that were made before it.
    this.#flush();
    const wait = new (binding().Wait)();
    const answer = this.#receive<T | null>(this.#native.callInTurn(text, wait));
    const giveUp = (): void => wait.giveUp();
    if (!(answer instanceof Promise)) return { answer, giveUp };
    this.#waits.add(wait);
    return { answer: answer.finally(() => this.#waits.delete(wait)), giveUp };
  }

  hold(ticket: string, prices: number[]): Hold {
    const hold = this.#native.hold(ticket, prices);
    // It must not throw, or the ticket would stay open.
    const replacer = (_: string, value: unknown): unknown => (typeof value === 'bigint' ? Number(value) : value);
    return {
      native: hold,
      settle: (outcome: object) => this.#receive<boolean>(hold.settle(JSON.stringify(outcome, replacer))),
    };
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    this.closed = true;
    closeControl(this.#native);
    this.#flush();
    for (const wait of this.#waits) wait.giveUp();
    await Promise.allSettled(this.#inFlight);
    // The requests that were just answered have yet to take hold of their tickets.
    await new Promise((resolve) => setImmediate(resolve));
    const left = await this.#receive<number>(this.#native.releaseSlots());
    if (left > 0)
      warnOnce(
        'SLUICEGATE_UNSETTLED',
        `Redis did not answer, so ${left} slots or estimates last until their lease ends`,
      );
    // Responses that ended meanwhile are still settling.
    await Promise.allSettled(this.#inFlight);
    this.#native.close();
  }

  #encode(command: object): string {
    if (this.closed) throw new SluicegateError('SLUICEGATE_CLOSED', 'this limiter is closed');
    return JSON.stringify(command);
  }

  #flush(): void {
    if (!this.#batch) return;
    const { commands, resolvers } = this.#batch;
    this.#batch = undefined;
    const send = async (): Promise<Answer<unknown>[]> => this.#receive(this.#native.callAll(commands, this.inMemory));
    send().then(
      (answers) => {
        for (const [index, answer] of answers.entries()) resolvers[index]?.(answer);
      },
      (error: Error) => {
        const failure = { Err: { code: 'SLUICEGATE_INTERNAL', message: error.message, status: 500 } } as const;
        for (const resolve of resolvers) resolve(failure);
      },
    );
  }

  #receive<T>(reply: Reply): T | Promise<T> {
    if (typeof reply === 'string') return read(reply);
    this.#inFlight.add(reply);
    return reply.finally(() => this.#inFlight.delete(reply)).then(read<T>);
  }
}
