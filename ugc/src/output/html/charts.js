// The charts. Those with a time axis zoom together, and each tells of the point under the pointer.
/* global uPlot, page, byId, element, duration, size, count, seconds, clock, moment, timeLeft */
/* exported stopsChart, heapChart, distributionChart, drawCharts, zoomTo, whole */

/** @type {Record<StopClass, string>} */
const CLASSES = {
  pause: 'Pause',
  minor: 'Minor collection',
  major: 'Major collection',
  stall: 'Stall of the process',
  thread_stall: 'Stall of one thread',
};
const TIME_STEPS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
  1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800, 2592000, 31536000,
];
const SIZE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
/** The narrowest view, in seconds. */
const DEEPEST_ZOOM = 0.01;
/** A limit that is more times as high as all sizes would flatten them, and is only named. */
const FARTHEST_LIMIT = 10;
/** How far from the pointer a point may be, in pixels along the time axis. */
const REACH = 12;

const traced = page.services.map(({ summary }) => [summary.start_ns, summary.elapsed_ns]);
const whole = {
  min: seconds(Math.min(...traced.map(([start]) => start))),
  max: seconds(Math.max(...traced.map(([start, length]) => start + Math.max(length, 1e7)))),
};
const { stepped, bars: columns } = /** @type {Required<typeof uPlot.paths>} */ (uPlot.paths);
let view = whole;
/** @type {{holder: HTMLElement, make: () => uPlot, isTimed: boolean, plot?: uPlot}[]} */
const charts = [];

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** @param {{min: number, max: number}} wanted */
function zoomTo(wanted) {
  view = { min: wanted.min, max: Math.max(wanted.max, wanted.min + DEEPEST_ZOOM) };
  document.body.classList.toggle('zoomed', wanted !== whole);
  charts.forEach(({ plot, isTimed }) => isTimed && plot && plot.setScale('x', view));
}

/** Draws every chart anew, in the present colours and at the present width. */
function drawCharts() {
  for (const chart of charts) if (chart.plot) chart.plot.destroy();
  const widths = charts.map(({ holder }) => holder.clientWidth);
  charts.forEach((chart, index) => {
    chart.plot = chart.make();
    chart.plot.setSize({ width: widths[index], height: chart.plot.height });
  });
}

/** @type {(values: (value: number, step: number) => string, more?: uPlot.Axis) => uPlot.Axis} */
const axis = (values, more) => ({
  stroke: colour('muted'),
  font: '11px system-ui, sans-serif',
  grid: { stroke: colour('grid'), width: 1 },
  ticks: { show: false },
  values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => values(tick, step)),
  ...more,
});

/** @type {(plot: uPlot, marks: Mark[]) => void} */
function showNearest(plot, marks) {
  const tooltip = byId('tooltip');
  const { left = -1, top = -1 } = plot.cursor;
  let [nearest, least] = [/** @type {Mark | null} */ (null), Infinity];
  for (const mark of left < 0 ? [] : marks) {
    const [from, to] = [mark.x, mark.until || mark.x].map((x) => plot.valToPos(x, 'x'));
    const across = Math.max(from - left, left - to, 0);
    const distance = Math.hypot(across, (plot.valToPos(mark.y, 'y') - top) / 4);
    if (across <= REACH && distance < least) [nearest, least] = [mark, distance];
  }
  tooltip.hidden = nearest === null;
  if (nearest === null) return;
  const [head, ...rest] = nearest.describe().filter(Boolean);
  tooltip.replaceChildren(element('b', head), ...rest.map((line) => element('div', line)));
  const area = plot.over.getBoundingClientRect();
  const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
  tooltip.style.left = `${Math.min(area.left + left + 14, rightmost)}px`;
  tooltip.style.top = `${area.top + top + 14}px`;
}

/**
 * A chart in time. Its y axis reaches from 0 to the highest of `marks` that is in view.
 * @param {{height: number, y: () => uPlot.Axis, marks: Mark[], points: [number, number][][]}} chart
 * @param {() => uPlot.Series[]} series one for each list in `points`
 */
function timeChart({ height, y, marks, points }, series) {
  const holder = element('div.chart');
  const data = uPlot.join(points.map((all) => [all.map(([x]) => x), all.map(([, y]) => y)]));
  const highest = () => {
    const shown = marks.filter(({ x, until = x }) => until >= view.min && x <= view.max);
    return (shown.length > 0 ? shown : marks).reduce((most, mark) => Math.max(most, mark.y), 1);
  };
  /** @type {() => uPlot.Options} */
  const options = () => ({
    width: 600,
    height,
    legend: { show: false },
    padding: [10, 24, 0, 0],
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false },
      bind: { dblclick: () => null },
    },
    scales: {
      x: { time: false, range: () => [view.min, view.max] },
      y: { range: () => [0, highest() * 1.05] },
    },
    axes: [axis(clock, { incrs: TIME_STEPS, space: 95, size: 28 }), { size: 64, ...y() }],
    series: [{}, ...series()],
    hooks: {
      setCursor: [(plot) => showNearest(plot, marks)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width < 4) return;
          const [min, max] = [left, left + width].map((x) => plot.posToVal(x, 'x'));
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          zoomTo({ min, max });
        },
      ],
    },
  });
  holder.addEventListener('dblclick', () => zoomTo(whole));
  charts.push({ holder, isTimed: true, make: () => new uPlot(options(), data, holder) });
  return holder;
}

/**
 * Draws each stop as a bar that is as tall as it is long, and zoomed in also as wide.
 * @param {Stop[]} stops
 * @returns {uPlot.Series.PathBuilder}
 */
const bars = (stops) => (plot) => {
  const fill = new Path2D();
  const [floor, least] = [plot.valToPos(0, 'y', true), 2 * devicePixelRatio];
  for (const [start, length] of stops) {
    const [from, to] = [start, start + length].map((ns) => plot.valToPos(seconds(ns), 'x', true));
    if (to < 0 || from > plot.bbox.left + plot.bbox.width) continue;
    const tall = Math.max(floor - plot.valToPos(length, 'y', true), least);
    const left = Math.max(from, 0);
    fill.rect(left, floor - tall, Math.max(Math.min(to, 1e5) - left, least), tall);
  }
  return { fill, stroke: null };
};

/** @type {(title: string, keys: [string, string][], chart: HTMLElement) => HTMLElement} */
function figure(title, keys, chart) {
  const legend = keys.map(([name, text]) => element(`span.key.${name}`, text));
  return element('figure', element('figcaption', element('b', title), ...legend), chart);
}

/** @param {Timeline} timeline */
function stopsChart({ stops, labels }) {
  const marks = stops.flatMap((ofClass) =>
    ofClass.points.map(([start, length, merged, pid, label]) => ({
      x: seconds(start),
      until: seconds(start + length),
      y: length,
      describe: () => [
        `${duration(length)} · ${CLASSES[ofClass.class]}`,
        labels[label],
        `${moment(start)} · PID ${pid}`,
        merged > 1 ? `The longest of ${count(merged)} at about this time` : '',
      ],
    })),
  );
  // Each pause of a JVM has brief stalls beside it, which would cover it if they were on top.
  const layers = [...stops].reverse();
  /** @type {[number, number][][]} */
  const points = layers.map((all) => all.points.map(([start, length]) => [seconds(start), length]));
  const y = () => axis((ns) => (ns ? duration(ns) : '0'));
  const chart = timeChart({ height: 170, y, marks, points }, () =>
    layers.map((all) => ({
      fill: colour(all.class),
      paths: bars(all.points),
      points: { show: false },
    })),
  );
  return figure(
    'Pauses and stalls',
    stops.map((all) => [all.class, CLASSES[all.class]]),
    chart,
  );
}

/** @type {(timeline: Timeline, summary: Summary) => HTMLElement} */
function heapChart({ heaps, outside, is_resident: isResident, ...timeline }, summary) {
  const used = isResident ? 'Resident memory, without mapped files' : 'In use';
  const lines = [
    ...heaps.map(({ owner, in_use: sizes }) => ({ owner, sizes, name: used, style: 'heap' })),
    ...heaps.map(({ owner, live: sizes }) => ({ owner, sizes, name: 'Live heap', style: 'live' })),
    ...outside.map((line) => ({ ...line, name: 'Outside the heap', style: 'outside' })),
  ].filter(({ sizes }) => sizes.length > 0);
  const { limit_bytes: limit = 0, start_ns: start, elapsed_ns: length } = summary;
  const highest = Math.max(...lines.map(({ sizes }) => Math.max(...sizes.map((it) => it[1]))));
  const nameOfLimit = `Limit of its ${summary.limit}`;
  const isInView = limit > 0 && limit <= highest * FARTHEST_LIMIT;
  if (isInView) {
    /** @type {Size[]} */
    const sizes = [start, start + length].map((time) => [time, limit]);
    lines.push({ owner: timeLeft(summary), sizes, name: nameOfLimit, style: 'limit' });
  }
  const marks = lines.flatMap(({ owner, sizes, name, style }) =>
    sizes.map(([time, bytes]) => ({
      x: seconds(time),
      until: style === 'limit' ? whole.max : undefined,
      y: bytes,
      describe: () => [`${size(bytes)} · ${name}`, `${moment(time)} · ${owner}`],
    })),
  );
  /** @type {[number, number][][]} */
  const points = lines.map(({ sizes }) => sizes.map(([time, bytes]) => [seconds(time), bytes]));
  const y = () => axis((bytes) => (bytes ? size(bytes) : '0'), { incrs: SIZE_STEPS });
  const chart = timeChart({ height: 170, y, marks, points }, () =>
    lines.map(({ sizes, style }) => ({
      stroke: colour(style),
      fill: style === 'heap' && heaps.length === 1 ? colour('heap-fill') : undefined,
      width: style !== 'heap' || isResident ? 2 : 1,
      dash: style === 'limit' ? [8, 6] : undefined,
      spanGaps: true,
      paths: isResident ? stepped({ align: 1 }) : undefined,
      points: { show: sizes.length < (style === 'live' ? 60 : 2), size: 6, fill: colour(style) },
    })),
  );
  const keys = [...new Map(lines.map(({ style, name }) => [style, name]))];
  if (limit > 0) {
    const notes = [size(limit), isInView ? '' : 'far above', timeLeft(summary)].filter(Boolean);
    keys.splice(keys.length - Number(isInView), 1, ['limit', `${nameOfLimit}: ${notes.join(', ')}`]);
  }
  const which = timeline.has_left_heaps_out
    ? `the ${heaps.length} largest`
    : `each of ${heaps.length}`;
  const title = (isResident ? 'Memory' : 'Heap') + (heaps.length > 1 ? `, of ${which}` : '');
  return figure(title, keys, chart);
}

/** @param {Summary['histogram']} buckets */
function distributionChart(buckets) {
  const holder = element('div.chart');
  const most = Math.max(...buckets.map((bucket) => bucket.count));
  const edges = [buckets[0].from_ns, ...buckets.map((bucket) => bucket.to_ns)];
  const marks = buckets.map((bucket, index) => ({
    x: index + 0.1,
    until: index + 0.9,
    y: bucket.count || 1,
    describe: () => [
      count(bucket.count),
      `from ${duration(bucket.from_ns)} to ${duration(bucket.to_ns)}`,
    ],
  }));
  /** @type {() => uPlot.Options} */
  const options = () => ({
    width: 400,
    height: 170,
    legend: { show: false },
    padding: [10, 24, 0, 0],
    cursor: { x: false, y: false, points: { show: false }, drag: { x: false } },
    // On a linear scale, the few long pauses would not show beside the many short ones.
    scales: {
      x: { time: false, range: [0, buckets.length] },
      y: { distr: 3, range: [0.5, Math.max(most * 1.5, 10)] },
    },
    axes: [
      axis((edge) => duration(edges[edge]), { incrs: [1, 2, 3, 4, 8, 16], space: 56, size: 28 }),
      axis(count, {
        size: 64,
        splits: () => Array.from(String(most), (_, power) => 10 ** power),
        filter: (_, all) => all,
      }),
    ],
    series: [
      {},
      { fill: colour('minor'), paths: columns({ size: [0.9, 80] }), points: { show: false } },
    ],
    hooks: { setCursor: [(plot) => showNearest(plot, marks)] },
  });
  /** @type {uPlot.AlignedData} */
  const data = [
    buckets.map((_, index) => index + 0.5),
    buckets.map((bucket) => bucket.count || null),
  ];
  charts.push({ holder, isTimed: false, make: () => new uPlot(options(), data, holder) });
  return figure('Pauses by length', [], holder);
}
