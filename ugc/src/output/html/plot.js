// Draws a chart. uPlot does the scales and the axes, and the marks and lines are painted here.

/** The least width and height of a box, in pixels. */
const LEAST_BOX = 2;
/** @type {Chart[]} */
const charts = [];

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * @param {(ticks: number[], step: number) => string[]} names
 * @param {uPlot.Axis} more
 * @returns {uPlot.Axis}
 */
const axis = (names, more = {}) => ({
  stroke: colour('muted'),
  font: '11px system-ui, sans-serif',
  grid: { stroke: colour('grid'), width: 1 },
  ticks: { show: false },
  values: (_plot, ticks, _axis, _space, step) => names(ticks, step),
  ...more,
});

/** @param {Chart} chart */
function marksInView({ marks, across }) {
  const period = across();
  return marks.filter((mark) => overlaps(mark, period));
}

/**
 * Where a mark is, in pixels from the top left of the plot's area, and cut to that.
 * @type {(plot: uPlot, mark: Mark) => Box}
 */
function boxOf(plot, { from, to, low, high }) {
  const [width, height] = [plot.bbox.width, plot.bbox.height].map((it) => it / uPlot.pxRatio);
  const left = Math.min(Math.max(plot.valToPos(from, 'x'), 0), width - LEAST_BOX);
  const right = Math.max(Math.min(plot.valToPos(to, 'x'), width), left + LEAST_BOX);
  const bottom = Math.min(plot.valToPos(low, 'y'), height);
  return {
    left,
    right,
    bottom,
    top: Math.min(Math.max(plot.valToPos(high, 'y'), 0), bottom - LEAST_BOX),
  };
}

/** @type {(context: CanvasRenderingContext2D, style: string) => CanvasPattern} */
function hatching(context, style) {
  const tile = Object.assign(document.createElement('canvas'), { width: 6, height: 6 });
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext('2d'));
  pen.fillStyle = colour(style);
  pen.globalAlpha = 0.12;
  pen.fillRect(0, 0, 6, 6);
  pen.globalAlpha = 0.7;
  for (let at = 0; at < 6; at++) pen.fillRect(at, 5 - at, 1, 1);
  return /** @type {CanvasPattern} */ (context.createPattern(tile, 'repeat'));
}

/** @type {(plot: uPlot, marks: Mark[]) => void} */
function paintBoxes(plot, marks) {
  /** @type {Map<string, string | CanvasPattern>} */
  const fills = new Map();
  for (const mark of marks) {
    if (mark.style === undefined) continue;
    const key = `${mark.style} ${mark.isHatched}`;
    if (!fills.has(key)) {
      fills.set(key, mark.isHatched ? hatching(plot.ctx, mark.style) : colour(mark.style));
    }
    const { left, right, top, bottom } = boxOf(plot, mark);
    plot.ctx.fillStyle = fills.get(key) || '';
    plot.ctx.fillRect(Math.round(left), top, Math.round(right) - Math.round(left), bottom - top);
  }
}

/** @type {(plot: uPlot, line: Line) => void} */
function paintLine(plot, { style, runs, width, isDashed, isDotted }) {
  const { ctx: pen } = plot;
  pen.strokeStyle = pen.fillStyle = colour(style);
  pen.lineWidth = width;
  pen.lineJoin = 'round';
  pen.setLineDash(isDashed ? [8, 6] : []);
  pen.beginPath();
  for (const run of runs) {
    // The points on each side of the view give the slope at its edges.
    const near = run.filter((_, at) =>
      overlaps({ from: (run[at - 1] || run[at])[0], to: (run[at + 1] || run[at])[0] }, view),
    );
    near.forEach(([time, bytes], at) => {
      const [x, y] = [plot.valToPos(time, 'x'), plot.valToPos(bytes, 'y')];
      if (at === 0) pen.moveTo(x, y);
      else pen.lineTo(x, y);
      if ((isDotted && near.length < 60) || run.length === 1) pen.fillRect(x - 2.5, y - 2.5, 5, 5);
    });
  }
  pen.stroke();
}

/** @type {(plot: uPlot, chart: Chart) => void} */
function paint(plot, chart) {
  const { left, top, width, height } = plot.bbox;
  plot.ctx.save();
  plot.ctx.beginPath();
  plot.ctx.rect(left, top, width, height);
  plot.ctx.clip();
  plot.ctx.transform(uPlot.pxRatio, 0, 0, uPlot.pxRatio, left, top);
  paintBoxes(plot, marksInView(chart));
  (chart.lines ? chart.lines() : []).forEach((line) => paintLine(plot, line));
  plot.ctx.restore();
}

/** @type {(chart: Chart, width: number) => uPlot} */
function makePlot(chart, width) {
  /** @type {uPlot.Options} */
  const options = {
    width,
    height: 180,
    legend: { show: false },
    cursor: { show: false },
    padding: [10, 32, 0, 0],
    scales: {
      x: { time: false, range: () => [chart.across().from, chart.across().to] },
      y: { distr: chart.isLogarithmic ? 3 : 1, range: () => chart.upwards(marksInView(chart)) },
    },
    axes: chart.axes(),
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [(plot) => paint(plot, chart)] },
  };
  const plot = new uPlot(options, [[0], [1]], chart.holder);
  plot.over.append(chart.cursor, chart.selection);
  return plot;
}

/** Draws every chart anew, in the present colours and at the present width. */
function drawCharts() {
  const widths = charts.map(({ holder }) => holder.clientWidth);
  charts.forEach((chart, index) => {
    if (chart.plot) chart.plot.destroy();
    chart.plot = makePlot(chart, widths[index]);
  });
}

/** @type {(title: string, legend: (Node | string)[], drawing: Drawing) => HTMLElement} */
function figure(title, legend, drawing) {
  const holder = Object.assign(element('div.chart'), { tabIndex: 0 });
  holder.setAttribute('role', 'application');
  holder.setAttribute('aria-label', `${title}. The arrow keys go from point to point.`);
  /** @type {Chart} */
  const chart = {
    ...drawing,
    holder,
    cursor: element('div.cursor'),
    selection: element('div.selection'),
  };
  charts.push(chart);
  listenToPointer(chart);
  listenToKeys(chart);
  if (chart.isTimed) {
    followers.push(() => chart.plot && chart.plot.batch(rescale));
  }
  return element('figure', element('figcaption', element('b', title), ...legend), holder);
}

/** @param {uPlot} plot It asks its chart for the ranges. */
const rescale = (plot) => plot.setData(plot.data);
