// A service's pauses and stalls, and what they add up to in a period.

/** @type {Record<StopClass, string>} */
const CLASSES = {
  pause: 'Pause',
  minor: 'Minor collection',
  major: 'Major collection',
  stall: 'Stall of the process',
  thread_stall: 'Stall of one thread',
};

/** @type {(section: Section) => Stops} */
function unpackStops({ timeline, summary }) {
  /** @type {Stop[]} */
  const drawn = timeline.stops.map(([kind, from, length, pid, label]) => ({
    ...(timeline.labels[label] || { what: '', causes: [] }),
    kind,
    from,
    to: from + length,
    pid,
  }));
  if (summary.current_pause_ns) {
    const { to } = periodOf(summary);
    const from = to - summary.current_pause_ns;
    drawn.push({ kind: 'pause', from, to, pid: summary.pid, what: 'It had not ended', causes: [] });
  }
  /** @type {(kind: StopClass, packed: PackedStretch, isRecorded: boolean) => Undrawn} */
  const stretch = (kind, packed, isRecorded) => ({ ...unpackStretch(packed), kind, isRecorded });
  const undrawn = [
    ...timeline.thinned.map(([kind, packed]) => stretch(kind, packed, true)),
    ...timeline.unrecorded.map(([kind, packed]) => stretch(kind, packed, false)),
  ];
  const known = drawn.length + sum(undrawn.map((it) => it.count));
  drawn.sort((one, other) => one.from - other.from);
  return { drawn, undrawn, isComplete: known >= pausesOf(summary).count };
}

/** @type {(summary: Summary) => Pick<Kind, 'count'> & Partial<Kind>} */
const pausesOf = (summary) => summary.all_pauses || { count: 0 };

/**
 * The totals of the parts of `stretches` that lie in `period`. A stretch that is cut counts in
 * proportion, so they are then not exact.
 * @type {(stretches: Stretch[], period: Period) => Totals}
 */
function totalsOf(stretches, period) {
  const totals = { count: 0, total: 0, longest: 0, isExact: true };
  for (const stretch of stretches.filter((it) => overlaps(it, period))) {
    const length = lengthOf(stretch);
    const share = length > 0 ? lengthOf(common(stretch, period)) / length : 1;
    totals.count += stretch.count === 1 ? 1 : stretch.count * share;
    totals.total += stretch.total * share;
    totals.longest = Math.max(totals.longest, stretch.longest);
    if (share < 1 && stretch.total !== length) totals.isExact = false;
  }
  return { ...totals, count: Math.ceil(totals.count) };
}

/**
 * The totals of the stops of some classes. Where those of one process nest, their time counts once.
 * @type {(stops: Stops, period: Period, classes: StopClass[]) => Totals}
 */
function totalsOfStops({ drawn, undrawn }, period, classes) {
  /** @type {(stop: Stop | Undrawn) => boolean} */
  const counts = (stop) => classes.includes(stop.kind) && overlaps(stop, period);
  const totals = totalsOf(undrawn.filter(counts), period);
  const countedUntil = new Map();
  for (const { from, to, pid } of drawn.filter(counts)) {
    const until = countedUntil.get(pid) || 0;
    countedUntil.set(pid, Math.max(until, to));
    totals.count += 1;
    totals.total += lengthOf(common({ from: Math.max(from, until), to }, period));
    totals.longest = Math.max(totals.longest, to - from);
  }
  return totals;
}
