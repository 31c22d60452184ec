// Numbers, times and lists as people read them.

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

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @type {(words: string[], type?: "conjunction" | "disjunction") => string} */
export const listed = (words, type) => new Intl.ListFormat('en-GB', { type }).format(words);

/** @type {(text: string) => string} The API's words start in lower case and have no full stop. */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith('.') ? '' : '.');

/** @type {(ms: number) => string} To the second under an hour, and from there up to the next minute. */
export function duration(ms) {
  const seconds = ms > 0 ? Math.max(1, Math.round(ms / 1000)) : 0;
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : Math.ceil(seconds / 60);
  const [days, hours] = [Math.floor(minutes / 1440), Math.floor(minutes / 60) % 24];
  const parts = [
    days && counted(days, 'day'),
    hours && `${hours} h`,
    minutes % 60 && `${minutes % 60} min`,
    seconds < 3600 && seconds % 60 && `${seconds % 60} s`,
  ];
  return parts.filter(Boolean).join(' ') || '0 s';
}

/** @type {Intl.DateTimeFormatOptions} */
const TIME = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' };
const timeOnly = new Intl.DateTimeFormat('en', TIME);
const withDay = new Intl.DateTimeFormat('en', { ...TIME, month: 'short', day: 'numeric' });
const withYear = new Intl.DateTimeFormat('en', { ...TIME, month: 'short', day: 'numeric', year: 'numeric' });
const withZone = new Intl.DateTimeFormat('en', { timeZoneName: 'short' });

/** @type {(time: string) => string} In the viewer's zone, with as much of the date as differs from today's. */
export function clock(time) {
  const [date, today] = [new Date(time), new Date()];
  if (date.toDateString() === today.toDateString()) return timeOnly.format(date);
  return (date.getFullYear() === today.getFullYear() ? withDay : withYear).format(date);
}

/** @type {(time: string) => string} The same, and which zone that is. */
export function zoned(time) {
  const zone = withZone.formatToParts(new Date(time)).find((part) => part.type === 'timeZoneName');
  return `${clock(time)} ${zone?.value}`;
}

/** @type {(time: string, now: number) => string} As in `16:37:05 UTC, in 2 h 29 min`. */
export const ending = (time, now) => `${zoned(time)}, in ${duration(Date.parse(time) - now)}`;

/** @type {(start: string, end: string) => string} From two times in UTC, leaving out a midnight. */
export const period = (start, end) =>
  [start, end].map((time) => time.replace(/(T00:00:00)?Z$/, '').replace('T', ' ')).join(' to ');
