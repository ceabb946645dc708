// What a mouse, a finger and the keyboard do to a chart.

/** In pixels: a mark within `blur` is under the pointer, and one beyond `reach` is ignored. */
const MOUSE = { blur: 1, reach: 12 };
const FINGER = { blur: 4, reach: 24 };
/** A backdrop counts as this much further away, so that it hides no bar or point. */
const BACKDROP_DISTANCE = 4;
/** A shorter drag is a click or a tap. */
const SHORTEST_DRAG = 6;
/** The arrow keys go to the highest mark in the next such share of the view. */
const KEY_STEP = 0.01;

/** @param {Chart} chart It has been drawn, since it gets events. */
const plotOf = (chart) => /** @type {uPlot} */ (chart.plot);

/** @param {number | null} share how far across every chart in time the cursor is */
function showCursor(share) {
  for (const { cursor, isTimed } of charts) {
    cursor.style.display = isTimed && share !== null ? 'block' : 'none';
    cursor.style.left = `${Number(share) * 100}%`;
  }
}

function stopPointing() {
  byId('tooltip').hidden = true;
  showCursor(null);
}

/**
 * Tells of a mark above a place in the plot's area, where no finger covers it.
 * @type {(chart: Chart, mark: Mark | undefined, x: number, y: number) => void}
 */
function pointAt(chart, mark, x, y) {
  const [tooltip, area] = [byId('tooltip'), plotOf(chart).over.getBoundingClientRect()];
  showCursor(chart.isTimed ? x / area.width : null);
  tooltip.hidden = mark === undefined;
  if (mark === undefined) return;
  const [head, ...rest] = mark.describe().filter(Boolean);
  tooltip.replaceChildren(element('b', head), ...rest.map((line) => element('div', line)));
  const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
  const above = area.top + y - tooltip.offsetHeight - 14;
  tooltip.style.left = `${scrollX + Math.min(area.left + x + 14, rightmost)}px`;
  tooltip.style.top = `${scrollY + (above >= 0 ? above : area.top + y + 14)}px`;
}

/**
 * The mark under the pointer, or else the nearest. Of several bars that is the highest, since only
 * its outline can be seen.
 * @type {(chart: Chart, x: number, y: number, pointer: typeof MOUSE) => Mark | undefined}
 */
function markAt(chart, x, y, { blur, reach }) {
  const near = marksInView(chart).flatMap((mark) => {
    const { left, right, top, bottom } = boxOf(plotOf(chart), mark);
    const [across, up] = [Math.max(left - x, x - right, 0), Math.max(top - y, y - bottom, 0)];
    const miss = Math.max(Math.hypot(across, up) - blur, 0);
    const distance = miss + (mark.isBackdrop ? BACKDROP_DISTANCE : 0);
    return across <= reach ? [{ mark, distance }] : [];
  });
  near.sort((a, b) => a.distance - b.distance || b.mark.high - a.mark.high);
  return near.map(({ mark }) => mark)[0];
}

/** @param {Chart} chart */
function listenToPointer(chart) {
  const { holder, selection } = chart;
  /** @type {number | null} */
  let pressedAt = null;
  /** @param {PointerEvent} event Outside the plot's area, it counts as on its edge. */
  const placeOf = ({ clientX, clientY }) => {
    const { left, top, width, height } = plotOf(chart).over.getBoundingClientRect();
    const [x, y] = [clientX - left, clientY - top].map((it) => Math.max(it, 0));
    return [Math.min(x, width), Math.min(y, height)];
  };
  /** @param {number} x */
  const dragTo = (x) =>
    pressedAt !== null && Math.abs(x - pressedAt) >= SHORTEST_DRAG
      ? [Math.min(x, pressedAt), Math.max(x, pressedAt)]
      : null;
  const endDrag = () => {
    pressedAt = null;
    selection.style.width = '0';
  };
  /** @param {PointerEvent} event */
  const point = (event) => {
    const [x, y] = placeOf(event);
    pointAt(chart, markAt(chart, x, y, event.pointerType === 'touch' ? FINGER : MOUSE), x, y);
  };

  holder.addEventListener('pointerdown', (event) => {
    if (!chart.isTimed || event.button !== 0 || !event.isPrimary) return;
    [pressedAt] = placeOf(event);
    // The drag goes on when the pointer slips off the chart.
    holder.setPointerCapture(event.pointerId);
  });
  holder.addEventListener('pointermove', (event) => {
    const [left, right] = dragTo(placeOf(event)[0]) || [0, 0];
    Object.assign(selection.style, { left: `${left}px`, width: `${right - left}px` });
    if (left < right) stopPointing();
    else if (event.pointerType !== 'touch') point(event);
  });
  holder.addEventListener('pointerup', (event) => {
    const dragged = dragTo(placeOf(event)[0]);
    endDrag();
    if (dragged === null) return point(event);
    const [from, to] = dragged.map((x) => plotOf(chart).posToVal(x, 'x'));
    zoomTo({ from, to });
  });
  holder.addEventListener('pointercancel', endDrag);
  // A finger leaves as soon as it is lifted. What it has tapped is shown until the next touch.
  holder.addEventListener('pointerleave', (it) => it.pointerType === 'touch' || stopPointing());
  holder.addEventListener('keydown', ({ key }) => key === 'Escape' && endDrag());
  holder.addEventListener('dblclick', () => chart.isTimed && zoomTo(whole));
}

/** @param {Chart} chart */
function listenToKeys(chart) {
  /** @type {Mark | undefined} */
  let chosen;
  /** @param {Mark[]} marks */
  const highest = (marks) =>
    marks.sort((a, b) => Number(!!a.isBackdrop) - Number(!!b.isBackdrop) || b.high - a.high)[0];
  /** @param {Mark | undefined} mark */
  const choose = (mark) => {
    chosen = mark && overlaps(mark, chart.across()) ? mark : highest(marksInView(chart));
    if (chosen === undefined) return;
    const { left, right, top } = boxOf(plotOf(chart), chosen);
    pointAt(chart, chosen, (left + right) / 2, top);
  };
  /** @param {1 | -1} direction */
  const next = (direction) => {
    const start = chosen ? chosen.from : chart.across().from;
    const distance = (/** @type {Mark} */ mark) => (mark.from - start) * direction;
    const ahead = marksInView(chart).filter((mark) => distance(mark) > 0);
    const nearest = ahead.reduce((least, mark) => Math.min(least, distance(mark)), Infinity);
    const step = lengthOf(chart.across()) * KEY_STEP;
    chosen = highest(ahead.filter((mark) => distance(mark) <= nearest + step)) || chosen;
  };
  /** @type {Record<string, () => void>} */
  const moves = { ArrowLeft: () => next(-1), ArrowRight: () => next(1) };
  /** @type {Record<string, () => void>} */
  const zooms = {
    '+': () => zoomBy(1 / 4, chosen && (chosen.from + chosen.to) / 2),
    '=': () => zooms['+'](),
    '-': () => zoomBy(4),
    0: () => zoomTo(whole),
    'Shift+ArrowLeft': () => zoomBy(1, view.from),
    'Shift+ArrowRight': () => zoomBy(1, view.to),
  };

  chart.holder.addEventListener('keydown', (event) => {
    const key = event.shiftKey && event.key in moves ? `Shift+${event.key}` : event.key;
    const act = moves[key] || (chart.isTimed && zooms[key]);
    if (!act || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    act();
    choose(chosen);
  });
  chart.holder.addEventListener('focus', () => {
    if (chart.holder.matches(':focus-visible')) choose(undefined);
  });
}

addEventListener('pointerdown', stopPointing, { capture: true });
addEventListener('keydown', ({ key }) => ['Escape', 'Tab'].includes(key) && stopPointing());
followers.push(stopPointing);
