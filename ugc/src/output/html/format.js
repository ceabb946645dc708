// The page's data, and its numbers and times as people read them.
/* exported page, byId, element, duration, size, percent, growth, count, seconds, clock, moment */
/* exported timeLeft */
'use strict';

/** @param {string} id one that page.html has */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {Page} */
const page = JSON.parse(String(byId('data').textContent));
const DAY_MS = 86400000;
/** The time axis counts from the midnight before the trace, so that its ticks are round times. */
const startInDayMs = page.clock.length > 0 ? page.clock[0][1] % DAY_MS : 0;

/**
 * Strings become text nodes, so nothing that a target has named can become markup.
 * @param {string} selector a tag, and then its classes after dots
 * @param {(Node | string)[]} children
 */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/** @type {(value: number | undefined | null, step: number, units: string[]) => string} */
function scaled(value, step, units) {
  if (value === undefined || value === null) return '–';
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(value < 1000 ? 3 : 4))} ${units[unit]}`;
}

/** @param {number | undefined | null} ns */
function duration(ns) {
  if (ns && ns >= 120e9) return scaled(ns / 60e9, 60, ['min', 'h']);
  return scaled(ns, 1000, ['ns', 'µs', 'ms', 's']);
}

/** @param {number | undefined} bytes */
const size = (bytes) => scaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
/** @param {number | undefined} share */
const percent = (share) => (share === undefined ? '–' : `${(share * 100).toFixed(1)}%`);
/** @param {number} number */
const count = (number) => number.toLocaleString('en');

/** @param {number | undefined} bytesPerSecond */
function growth(bytesPerSecond) {
  if (bytesPerSecond === undefined) return '–';
  const rate = (bytesPerSecond * 60) / 2 ** 20;
  return Math.abs(rate) < 0.05
    ? 'flat'
    : `${rate > 0 ? '+' : '−'}${Math.abs(rate).toFixed(1)} MiB/min`;
}

/** @param {Summary} summary */
function timeLeft({ seconds_to_limit_range: range }) {
  if (range === undefined) return '';
  return `reached in ${range.map((left) => (left ? duration(left * 1e9) : '0')).join(' to ')}`;
}

/**
 * A time in the trace, as a place on the time axis.
 * @param {number} ns
 */
const seconds = (ns) => startInDayMs / 1e3 + ns / 1e9;

/**
 * A place on the time axis as `YYYY-MM-DD hh:mm:ss.mmm` in UTC, if the recording gives its time.
 * @param {number} place
 */
function dated(place) {
  if (page.clock.length === 0) return '';
  const [ns, ms] = page.clock.filter(([from]) => seconds(from) <= place).pop() || page.clock[0];
  const date = new Date(Math.round(ms + (place - seconds(ns)) * 1e3));
  return Number.isNaN(date.getTime()) ? '' : date.toISOString().slice(0, -1).replace('T', ' ');
}

/** @type {(place: number, step: number) => string} */
function clock(place, step) {
  const [from, to] = step >= 6 * 3600 ? [5, 16] : [11, step < 1 ? 23 : 19];
  return dated(place).slice(from, to) || `${Number(place.toFixed(3))} s`;
}

/** @param {number} ns */
const moment = (ns) => dated(seconds(ns)) || `${(ns / 1e9).toFixed(3)} s`;
