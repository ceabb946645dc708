// The period that the page shows. It is kept in the address, so Back, reload and a link all work.

const SHORTEST_PERIOD_NS = 10 * MS;
/** A period's ends are rounded to one of these, in milliseconds, so that its name is short. */
const ROUNDINGS = [60000, 1000, 100, 10];

const untraced = page.untraced.map(unpackStretch);
/** @type {(summary: Summary) => Period} */
const periodOf = ({ start_ns: from, elapsed_ns: length }) => ({ from, to: from + length });
const whole = [...page.services.map(({ summary }) => periodOf(summary)), ...untraced].reduce(
  (all, { from, to }) => ({
    from: Math.min(all.from, from),
    to: Math.max(all.to, to, from + SHORTEST_PERIOD_NS),
  }),
  { from: Infinity, to: 0 },
);
let view = addressedPeriod();
/** @type {(() => void)[]} */
const followers = [];

const isZoomed = () => view !== whole;
/** @type {(one: Period, other: Period) => boolean} */
const overlaps = (one, other) => one.to >= other.from && one.from <= other.to;
/** @type {(one: Period, other: Period) => Period} */
const common = (one, other) => ({
  from: Math.max(one.from, other.from),
  to: Math.min(one.to, other.to),
});
/** @param {Period} period */
const lengthOf = ({ from, to }) => Math.max(to - from, 0);

/**
 * The period as `--since` and `--until` take it: in RFC 3339, or in seconds from the start where
 * the clock is unknown, or was set back and so has read that time before.
 * @param {Period} period
 */
function bounds({ from, to }) {
  const step = ROUNDINGS.find((ms) => ms * MS * 200 <= to - from) || 1;
  /** @type {(ns: number, round: (value: number) => number) => string} */
  const bound = (ns, round) => {
    const date = new Date(round(Math.round(clockAt(ns)) / step) * step);
    const isUnique = Math.abs(firstReaches(date.getTime()) - ns) <= (step + 1) * MS;
    return isUnique ? date.toISOString().replace('.000', '') : (ns / SECOND).toFixed(3);
  };
  return [bound(from, Math.floor), bound(to, Math.ceil)];
}

/** The whole trace, unless the address names a part of it. */
function addressedPeriod() {
  const address = new URLSearchParams(location.hash.slice(1));
  /** @type {(name: string, otherwise: number) => number} */
  const time = (name, otherwise) => {
    const text = address.get(name);
    if (!text) return otherwise;
    return /^[\d.]+$/.test(text) ? Number(text) * SECOND : firstReaches(Date.parse(text));
  };
  const from = Math.max(time('since', whole.from), whole.from);
  const to = Math.min(time('until', whole.to), whole.to);
  return from < to && to - from < whole.to - whole.from ? { from, to } : whole;
}

/** @param {Period} wanted It is moved into the trace, if it reaches out. */
function addressOf(wanted) {
  const length = Math.max(wanted.to - wanted.from, SHORTEST_PERIOD_NS);
  if (length >= whole.to - whole.from) return location.href.split('#')[0];
  const from = Math.min(Math.max(wanted.from, whole.from), whole.to - length);
  const [since, until] = bounds({ from, to: from + length });
  return `#since=${since}&until=${until}`;
}

function showAddressedPeriod() {
  view = addressedPeriod();
  followers.forEach((update) => update());
}

/** @param {Period} wanted */
function zoomTo(wanted) {
  const { href } = new URL(addressOf(wanted), location.href);
  if (href !== location.href) history.pushState(null, '', href);
  showAddressedPeriod();
}

/**
 * @param {number} factor by which the period gets longer
 * @param {number} middle
 */
function zoomBy(factor, middle = (view.from + view.to) / 2) {
  const half = (lengthOf(view) * factor) / 2;
  zoomTo({ from: middle - half, to: middle + half });
}

/**
 * An element whose children are made anew for each period.
 * @type {(selector: string, children: () => (Node | string)[]) => HTMLElement}
 */
function following(selector, children) {
  const made = element(selector, ...children());
  followers.push(() => made.replaceChildren(...children()));
  return made;
}

/** While a part of the trace is shown, marks what does not follow it. */
const wholeTraceTag = () => element('span.scope.whole', 'whole trace');
const periodTag = () => following('span.scope', () => [periodName(view)]);

/** How to get a page of just the period that is shown. */
function replayAdvice() {
  const { path, is_live: isLive, is_by_process: isByProcess } = page.source;
  if (isLive && path === null) {
    return [
      'This page is of a live trace, so no part of it can be replayed. ' +
        'To keep a recording, trace with --history DIR.',
    ];
  }
  if (!isZoomed()) return ['Zoom in for the command that gives a period a page of its own.'];
  const word = path || 'RECORDING';
  const quoted = /^[\w/.,:@%+-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`;
  const [since, until] = bounds(view);
  const command =
    `ugc --replay ${quoted} --since ${since} --until ${until}` +
    `${isByProcess ? ' --by process' : ''} --format html -o period.html`;
  return ['For a page of this period alone, run ', element('code.advice', wrapped(command))];
}

/** Names the period while it is a part of the trace. */
function periodBar() {
  /** @type {(text: string, act: () => void) => HTMLElement} */
  const button = (text, act) => Object.assign(element('button', text), { onclick: act });
  const markZoom = () => document.body.classList.toggle('zoomed', isZoomed());
  markZoom();
  followers.push(markZoom);
  return element(
    'nav.period',
    following('b', () => [`Showing ${periodName(view)} · ${duration(lengthOf(view))}`]),
    button('Zoom out', () => zoomBy(4)),
    button('Whole trace', () => zoomTo(whole)),
    following('p.note', replayAdvice),
  );
}
