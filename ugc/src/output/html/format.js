// The page's data, and its numbers and times as people read them.
'use strict';

/** @param {string} id one that page.html has */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {Page} */
const page = JSON.parse(String(byId('data').textContent));
const MS = 1e6;
const SECOND = 1e9;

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

/**
 * Text whose lines do not break inside a `file:line`, a time or a flag, unless that fits no line.
 * @param {string} text
 */
function wrapped(text) {
  const parts = text.split(/(\(?[^\s/(]{1,80}:\d\S*|\B-\S+)/);
  return element('span', ...parts.map((it, at) => (at % 2 ? element('span.word', it) : it)));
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
  if (ns && ns >= 48 * 3600e9) return scaled(ns / 86400e9, 1, ['days']);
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

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((all, number) => all + number, 0);

/** @type {(packed: PackedStretch) => Stretch} */
const unpackStretch = ([from, length, number, total, longest]) => {
  return { from, to: from + length, count: number, total, longest };
};

/**
 * What the system's clock read at a time in the trace, in milliseconds since 1970, or else NaN.
 * @param {number} ns
 */
function clockAt(ns) {
  const [from, ms] = page.clock.filter(([it]) => it <= ns).pop() || page.clock[0] || [NaN, NaN];
  return ms + (ns - from) / MS;
}

/**
 * The first time in the trace at which the clock read this or later, or else NaN.
 * @param {number} ms
 */
function firstReaches(ms) {
  const times = page.clock.map(([ns, from]) => ns + Math.max(ms - from, 0) * MS);
  const [first = NaN] = times.filter((ns, at) => ns < (page.clock[at + 1] || [Infinity])[0]);
  return first;
}

/**
 * `YYYY-MM-DD` and `hh:mm:ss.mmm` in UTC, or without a clock only the seconds from the start.
 * @param {number} ns
 */
function dateAndTime(ns) {
  const date = new Date(Math.round(clockAt(ns)));
  if (Number.isNaN(date.getTime())) return ['', `${Number((ns / SECOND).toFixed(3))} s`];
  return date.toISOString().slice(0, -1).split('T');
}

/** @param {number} ns */
const moment = (ns) => dateAndTime(ns).join(' ').trim();

/** @param {Period} period */
function periodName({ from, to }) {
  const [[firstDate, first], [lastDate, last]] = [from, to].map(dateAndTime);
  const name = `${firstDate} ${first} to ${lastDate === firstDate ? '' : `${lastDate} `}${last}`;
  return firstDate ? `${name.replace(/\.000/g, '')} UTC` : name.trim();
}

/**
 * The times in a period at which the clock read a multiple of `step`.
 * @type {(period: Period, step: number) => number[]}
 */
function roundTimes({ from, to }, step) {
  const [ms, stepMs] = [clockAt(from) || from / MS, step / MS];
  const first = from + (Math.ceil(ms / stepMs) * stepMs - ms) * MS;
  return Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, at) => first + at * step);
}

/**
 * The first tick of each day has its date.
 * @type {(ticks: number[], step: number) => string[]}
 */
function tickNames(ticks, step) {
  const all = ticks.map(dateAndTime);
  return all.map(([date, time], at) => {
    if (!date) return time;
    const short = time.slice(0, step < SECOND ? 12 : step < 60 * SECOND ? 8 : 5);
    return at > 0 && date === all[at - 1][0] ? short : `${short}\n${date}`;
  });
}
