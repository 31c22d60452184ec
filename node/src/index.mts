// The ES module is a view of the CommonJS one, so a program that loads both has one copy of each class.
export type * from './index.js';
export { Limiter, rateLimit, rateLimit as default, SluicegateError } from './index.js';
