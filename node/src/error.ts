/** Whose fault an error is: the options', the request's, the store's, a closed limiter's or Sluicegate's own. */
export type ErrorCode =
  'SLUICEGATE_POLICY' | 'SLUICEGATE_INPUT' | 'SLUICEGATE_STORE' | 'SLUICEGATE_CLOSED' | 'SLUICEGATE_INTERNAL';

/** Why the limiter could not do what it was asked. A refusal is a decision, not an error. */
export class SluicegateError extends Error {
  override readonly name = 'SluicegateError';
  readonly code: ErrorCode;
  /** The HTTP status that suits it, which the error handlers of Express and Fastify send. */
  readonly status: number;

  /** @internal */
  constructor(code: ErrorCode, message: string, status: number = code === 'SLUICEGATE_INPUT' ? 400 : 500) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

/** Reports a wrong option at set-up. */
export function wrongOption(message: string): never {
  throw new SluicegateError('SLUICEGATE_POLICY', message);
}

const warned = new Set<string>();

/** Emits a process warning, once for each code. */
export function warnOnce(code: `SLUICEGATE_${string}`, message: string): void {
  if (warned.has(code)) return;
  warned.add(code);
  process.emitWarning(message, { type: 'SluicegateWarning', code });
}
