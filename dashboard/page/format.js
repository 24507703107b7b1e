// Numbers and times as text. A value that is absent becomes a dash.

export const DASH = "–";

/**
 * Each unit with its size. A value is written in the largest unit that it reaches.
 * @typedef {[string, number][]} Units
 */

/** @type {Units} */
const TIME_UNITS = [
  ["ms", 0.001],
  ["s", 1],
  ["min", 60],
  ["h", 3600],
  ["days", 86400],
];

/** @type {Units} */
const SIZE_UNITS = [
  ["bytes", 1],
  ["kB", 2 ** 10],
  ["MB", 2 ** 20],
  ["GB", 2 ** 30],
  ["TB", 2 ** 40],
];

/**
 * @param {number} value
 * @param {Units} units
 */
function inUnits(value, units) {
  const [unit, size] = units.findLast(([, size]) => value >= size) ?? units[0];
  const amount = value / size;
  const rounded = amount < 10 ? Number(amount.toPrecision(2)) : Math.round(amount);
  return `${rounded} ${rounded === 1 && unit === "days" ? "day" : unit}`;
}

/** @param {number | undefined} seconds */
export function duration(seconds) {
  if (seconds === undefined) return DASH;
  return seconds <= 0 ? "0 s" : inUnits(seconds, TIME_UNITS);
}

/** @param {number | undefined} amount */
export function bytes(amount) {
  return amount === undefined ? DASH : inUnits(amount, SIZE_UNITS);
}

/** @param {number | undefined} amount */
export function count(amount) {
  return amount === undefined ? DASH : amount.toLocaleString("en-US");
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function counted(amount, noun) {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/**
 * Rounds down, so that only the whole is 100%.
 * @param {number | undefined} share
 */
export function percent(share) {
  return share === undefined ? DASH : `${Math.floor(share * 1000) / 10}%`;
}

/**
 * In the reader's time zone, and with its date unless that is today's.
 * @param {string | number | undefined} moment
 */
export function clock(moment) {
  if (moment === undefined) return DASH;
  const date = new Date(moment);
  const time = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })}, ${time}`;
}

/**
 * @param {string} moment
 * @param {number} now
 */
export function age(moment, now) {
  return duration(Math.round((now - Date.parse(moment)) / 1000));
}

/** @param {string} word as in `upstream_failed` */
export function capitalized(word) {
  return word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");
}

/**
 * @param {string} name
 * @returns {[string, string]} its schema with the dot, and the rest
 */
export function splitName(name) {
  const schema = /^("([^"]|"")+"|[^."]+)\./.exec(name)?.[0] ?? "";
  return [schema, name.slice(schema.length)];
}
