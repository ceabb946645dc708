// One service's section: its figures, its charts, and its tables.

/** @type {StopClass[]} */
const PAUSES = ['pause', 'minor', 'major'];

/** @type {(amount: number, ns: number) => number} */
const perSecond = (amount, ns) => (amount * SECOND) / Math.max(ns, 1);

/**
 * The figures that can be worked out for any period, here those of the whole trace.
 * @type {(section: Section) => Tile[]}
 */
function stopTiles({ summary: s, longest_ns: longest }) {
  const [pauses, all] = [pausesOf(s).count, `${s.processes} processes`];
  return [
    {
      name: 'Time stopped',
      value: percent(s.stopped_fraction),
      ofSeveral: `mean of ${all}`,
      note: `${duration(s.stopped_ns)} ${hasSeveral(s) ? 'summed over them' : 'in all'}`,
    },
    {
      name: 'Pauses',
      value: count(pauses),
      ofSeveral: `sum of ${all}`,
      note: `${perSecond(pauses, s.elapsed_ns).toFixed(1)} a second`,
    },
    {
      name: 'Worst stop',
      value: duration(longest),
      ofSeveral: `in any of ${all}`,
      note: s.thread_stalled_ns ? `threads stalled ${duration(s.thread_stalled_ns)} in all` : '',
    },
  ];
}

/** @type {(summary: Summary, stops: Stops) => Tile[]} */
function stopTilesInView(s, stops) {
  const period = common(view, periodOf(s));
  const tracedNs = lengthOf(period) - totalsOf(untraced, period).total;
  const pauses = totalsOfStops(stops, period, PAUSES);
  const stopped = totalsOfStops(stops, period, [...PAUSES, 'stall']);
  const stalled = totalsOfStops(stops, period, ['thread_stall']);
  /** @type {(totals: Totals, text: string) => string} */
  const about = ({ isExact }, text) => (isExact ? text : `≈ ${text}`);
  // How many of its processes ran in the period is not known, and so neither is their mean.
  const [value, note] = hasSeveral(s)
    ? [duration(stopped.total), '']
    : [percent(stopped.total / tracedNs), `${duration(stopped.total)} in all`];
  const isLongestSure =
    stopped.isExact ||
    stops.drawn.some((stop) => overlaps(stop, period) && lengthOf(stop) === stopped.longest);
  const tiles = [
    { name: 'Time stopped', value: about(stopped, value), ofSeveral: 'sum of its processes', note },
    {
      name: 'Pauses',
      value: about(pauses, count(pauses.count)),
      ofSeveral: 'sum of its processes',
      note: `${perSecond(pauses.count, tracedNs).toFixed(1)} a second`,
    },
    {
      name: 'Worst stop',
      value: (isLongestSure ? '' : '≤ ') + duration(stopped.longest || undefined),
      ofSeveral: 'in any of its processes',
      note: stalled.count > 0 ? `threads stalled, at most ${duration(stalled.longest)}` : '',
    },
  ];
  const isTraced = tracedNs >= MS / 1000;
  return tiles.map((it) =>
    isTraced ? it : { ...it, value: '–', ofSeveral: '', note: 'not traced' },
  );
}

/**
 * The figures that are only known of the whole trace.
 * @type {(section: Section) => Tile[]}
 */
function otherTiles({ summary: s, time_left: timeLeft }) {
  const [memory, pauses, all] = [memoryOf(s), pausesOf(s), `${s.processes} processes`];
  const tiles = [
    s.collector_cpu_fraction !== undefined && {
      name: 'CPU in GC',
      value: percent(s.collector_cpu_fraction),
      ofSeveral: `of all ${all}`,
      note: `${duration(s.collector_cpu_ns)} ${hasSeveral(s) ? 'summed over them' : 'in all'}`,
    },
    {
      name: 'Median pause',
      value: duration(pauses.median_ns),
      ofSeveral: `of all ${all}`,
      note: `p99 ${duration(pauses.p99_ns)}`,
    },
    {
      name: memory.isLive ? 'Live heap' : 'Resident',
      value: memory.bytes,
      ofSeveral: `worst of ${all}`,
      note: memory.bytes === '–' ? 'not seen' : memory.rate,
    },
    s.limit !== undefined && {
      name: 'Memory limit',
      value: size(s.limit_bytes),
      ofSeveral: 'for that process',
      note: timeLeft || `of its ${s.limit}`,
    },
    s.collected_bytes !== undefined && {
      name: 'Collected',
      value: `${size(perSecond(s.collected_bytes, s.elapsed_ns))}/s`,
      ofSeveral: `sum of ${all}`,
      note: `${size(s.collected_bytes)} in all`,
    },
  ];
  return tiles.flatMap((tile) => tile || []);
}

/** @type {(section: Section, stops: Stops) => HTMLElement} */
function tiles(section, stops) {
  const { summary } = section;
  /** @type {(tile: Tile, scope: HTMLElement) => HTMLElement} */
  const tile = ({ name, value, ofSeveral, note }, scope) => {
    const notes = [hasSeveral(summary) ? ofSeveral : '', note].map((it) => element('div', it));
    return element('div.tile', element('div', name), element('b', value), ...notes, scope);
  };
  /** @param {Tile} it */
  const ofWhole = (it) => tile(it, wholeTraceTag());
  return following(hasSeveral(summary) ? 'div.tiles.wide' : 'div.tiles', () => [
    ...(isZoomed() && stops.isComplete
      ? stopTilesInView(summary, stops).map((it) => tile(it, element('span.scope', 'this period')))
      : stopTiles(section).map(ofWhole)),
    ...otherTiles(section).map(ofWhole),
  ]);
}

/**
 * Says what the hatching in view stands for, and how to see more.
 * @type {(stops: Stops, thinnedSizes: Mark[]) => (Node | string)[]}
 */
function thinningNote({ undrawn, isComplete }, sizes) {
  const inView = undrawn.filter((it) => overlaps(it, view));
  const isReplayFiner =
    !isComplete || inView.some((it) => it.isRecorded) || sizes.some((it) => overlaps(it, view));
  const sentences = [
    isComplete ? '' : 'There were too many services to keep all of this timeline. ',
    inView.length > 0 ? 'Pauses that are not drawn are hatched, as high as their longest. ' : '',
    inView.some((it) => !it.isRecorded)
      ? 'Of some the recording has only totals, and no sizes. '
      : '',
  ];
  return [...sentences.filter(Boolean), ...(isReplayFiner ? replayAdvice() : [])];
}

/** @type {(section: Section, stops: Stops) => HTMLElement} */
function timeline(section, stops) {
  const thinned = section.timeline.heaps.flatMap(thinnedSizes);
  const made = element('div.timeline', tiles(section, stops));
  if (stops.drawn.length + stops.undrawn.length > 0) made.append(stopsChart(stops));
  if (section.timeline.heaps.length > 0) made.append(heapChart(section, stops, thinned));
  made.append(following('p.note.thinning', () => thinningNote(stops, thinned)));
  return made;
}

/** @type {(section: Section, stops: Stops, index: number) => HTMLElement} */
function service(section, stops, index) {
  const { summary, settings } = section;
  const [processes, summed] = hasSeveral(summary)
    ? [` · ${summary.processes} processes`, `, summed over ${summary.processes} processes`]
    : ['', ''];
  /** @type {(selector: string, title: string, content: HTMLElement) => HTMLElement} */
  const block = (selector, title, content) =>
    element(`div.block${selector}`, element('b', title), wholeTraceTag(), content);
  const inTime = timeline(section, stops);
  const kinds = [...summary.kinds, ...summary.stalls];
  const columns = element('div.columns');
  if (summary.histogram.length > 0) columns.append(distributionChart(summary.histogram));
  if (kinds.length > 0) columns.append(block('', `Kinds${summed}`, kindsTable(kinds)));

  const own = findingList(summary.findings.map((finding) => [null, finding]));
  own.querySelectorAll('li > :last-child').forEach((text) => text.append(wholeTraceTag()));
  const made = element(
    'section.service',
    element('h2', nameOf(summary), element('small', summary.language + processes), periodTag()),
    own,
    inTime,
    columns,
  );
  const { reasons, triggers } = summary;
  if (reasons) made.append(block('.reasons', `Reasons${summed}`, reasonsTable(reasons)));
  if (triggers) made.append(block('.triggers', `Triggers${summed}`, triggersTable(triggers)));
  if (settings.length > 0) {
    const items = settings.map(([name, value]) => element('code', `${name}=${value}`));
    const whose = hasSeveral(summary) ? ', of the process that paused most' : '';
    made.append(block('.settings', `Last settings${whose}`, element('div', ...items)));
  }
  return Object.assign(made, { id: `service-${index}`, tabIndex: -1 });
}
