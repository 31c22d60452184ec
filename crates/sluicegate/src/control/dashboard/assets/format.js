// Numbers and durations as people read them.

const exact = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const tenths = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

/** @type {(value: number) => string} */
export const whole = (value) => exact.format(value);

/** @type {(value: number) => string} */
export const short = (value) => (value < 100 ? tenths : value < 1e5 ? exact : compact).format(round(value));

/** @type {(value: number) => number} */
const round = (value) => (value < 100 ? value : Math.round(value));

/** @type {(values: number[]) => number} */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @type {(count: number) => string} */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${tenths.format(count / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @type {(ms: number) => string} */
export function duration(ms) {
  const seconds = Math.ceil(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @type {(start: string, end: string) => string} From two times in UTC, leaving out a midnight. */
export const period = (start, end) =>
  [start, end].map((time) => time.replace(/(T00:00:00)?Z$/, '').replace('T', ' ')).join(' to ');

/** @type {(attributes: Record<string, string>) => string} */
export const pairs = (attributes) =>
  Object.entries(attributes)
    .map(([name, value]) => `${name}=${value}`)
    .join(' ');
