export type { Accounts } from './accounts.js';
export type * from './billing/types.js';
export { type ErrorCode, SluicegateError } from './error.js';
export { Limiter } from './limiter.js';
export type { RateLimitOptions } from './middleware/options.js';
export { type RateLimitMiddleware, rateLimit, rateLimit as default } from './middleware.js';
export type * from './support.js';
export type * from './types.js';
