// What charts in time have in common, and the two charts of a service's pauses.

const TIME_STEPS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
  1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800, 2592000, 31536000,
].map((seconds) => Math.round(seconds * SECOND));

/**
 * @param {string} style
 * @param {string} text
 */
function legendKey(style, text, isHatched = false) {
  const key = element(isHatched ? 'span.key.hatched' : 'span.key', text);
  key.style.setProperty('--of', `var(--${style})`);
  return key;
}

/** @type {(name: (amount: number) => string) => (ticks: number[]) => string[]} */
const amounts = (name) => (ticks) => ticks.map((tick) => (tick ? name(tick) : '0'));

/** @param {Mark[]} marks */
const highestOf = (marks) =>
  marks.reduce((most, { high }) => (high < Infinity ? Math.max(most, high) : most), 1);

/** @type {Mark[]} */
const untracedMarks = untraced.map((gap) => ({
  ...gap,
  low: 0,
  high: Infinity,
  style: 'untraced',
  isHatched: gap.count > 1,
  isBackdrop: true,
  describe: () => [`Not traced for ${duration(gap.total)}`, periodName(gap)],
}));

/**
 * @param {string} title
 * @param {(Node | string)[]} legend
 * @param {Pick<Drawing, 'marks' | 'lines' | 'upwards'>} drawing
 * @param {() => uPlot.Axis} yAxis
 */
function timeChart(title, legend, drawing, yAxis) {
  const keys = untraced.length > 0 ? [legendKey('untraced', 'Not traced')] : [];
  /** @type {uPlot.Axis} */
  const ticks = {
    incrs: TIME_STEPS,
    space: 90,
    size: 38,
    splits: (_plot, _axis, from, to, step) => roundTimes({ from, to }, step),
  };
  return figure(title, [...legend, ...keys], {
    ...drawing,
    marks: [...untracedMarks, ...drawing.marks],
    isTimed: true,
    across: () => view,
    axes: () => [axis(tickNames, ticks), { size: 62, ...yAxis() }],
  });
}

/** @type {(stretch: Undrawn) => Mark} */
const undrawnMark = (stretch) => ({
  ...stretch,
  low: 0,
  high: stretch.longest,
  style: stretch.kind,
  isHatched: true,
  isBackdrop: true,
  describe: () => [
    `${count(stretch.count)} not drawn · ${CLASSES[stretch.kind]}`,
    `${duration(stretch.total)} in all, and at most ${duration(stretch.longest)}`,
    periodName(stretch),
    stretch.isRecorded ? '' : 'The recording has only these totals',
  ],
});

/** @type {(stop: Stop) => Mark} */
const stopMark = (stop) => ({
  ...stop,
  low: 0,
  high: lengthOf(stop),
  style: stop.kind,
  describe: () => [
    `${duration(lengthOf(stop))} · ${CLASSES[stop.kind]}`,
    [stop.what, ...stop.causes].join(' · '),
    moment(stop.from) + (stop.pid === undefined ? '' : ` · PID ${stop.pid}`),
  ],
});

/**
 * Each stop is a bar that is as tall as it is long, and zoomed in also as wide.
 * @param {Stops} stops
 */
function stopsChart({ drawn, undrawn }) {
  const all = /** @type {StopClass[]} */ (Object.keys(CLASSES));
  const classes = all.filter((kind) => drawn.some((stop) => stop.kind === kind));
  // Each pause of a JVM has brief stalls beside it, which would cover it if they were on top.
  const layers = [...classes].reverse().flatMap((kind) => drawn.filter((it) => it.kind === kind));
  const share = following('span', () => {
    const others = totalsOf(undrawn, view);
    if (others.count === 0) return [];
    const shown = drawn.filter((stop) => overlaps(stop, view)).length;
    const of = `${others.isExact ? '' : 'about '}${count(shown + others.count)}`;
    return [legendKey('muted', `Thinned: ${count(shown)} of ${of} are drawn`, true)];
  });
  return timeChart(
    'Pauses and stalls',
    [...classes.map((kind) => legendKey(kind, CLASSES[kind])), share],
    {
      marks: [...undrawn.map(undrawnMark), ...layers.map(stopMark)],
      upwards: (shown) => [0, Math.max(highestOf(shown), 1000) * 1.05],
    },
    () => axis(amounts(duration)),
  );
}

/** @param {Summary['histogram']} buckets */
function distributionChart(buckets) {
  const most = Math.max(...buckets.map((bucket) => bucket.count));
  const edges = [buckets[0].from_ns, ...buckets.map((bucket) => bucket.to_ns)];
  const marks = buckets.map((bucket, index) => ({
    from: index + 0.05,
    to: index + 0.95,
    low: 0.5,
    high: bucket.count || 0.5,
    style: bucket.count > 0 ? 'minor' : undefined,
    describe: () => [
      count(bucket.count),
      `from ${duration(bucket.from_ns)} to ${duration(bucket.to_ns)}`,
    ],
  }));
  return figure('Pauses by length', [wholeTraceTag()], {
    marks,
    across: () => ({ from: 0, to: buckets.length }),
    // On a linear scale, the few long pauses would not show beside the many short ones.
    isLogarithmic: true,
    upwards: () => [0.5, Math.max(most * 1.5, 10)],
    axes: () => [
      axis((ticks) => ticks.map((edge) => duration(edges[edge])), {
        incrs: [1, 2, 3, 4, 8, 16],
        space: 56,
        size: 28,
      }),
      axis(amounts(count), {
        size: 62,
        splits: () => Array.from(String(Math.max(most, 10)), (_, power) => 10 ** power),
        filter: (_, all) => all,
      }),
    ],
  });
}
