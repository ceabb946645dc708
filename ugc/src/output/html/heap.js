// The chart of a service's memory.

const SIZE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
/** A limit that is more times as high as all sizes would flatten them, and is only named. */
const FARTHEST_LIMIT = 10;

/**
 * Joins each piece of a line to the one before, unless something between them is unknown.
 * @param {Size[][]} pieces in the order of time. An empty one breaks the line.
 * @param {Period[]} unknown
 * @param {boolean} isStepped whether a size holds until the next
 */
function joined(pieces, unknown, isStepped = false) {
  const ahead = [...unknown].sort((one, other) => other.from - one.from);
  /** @type {(from: number, to: number) => boolean} */
  const isKnown = (from, to) => {
    while (ahead.length > 0 && ahead[ahead.length - 1].to <= from) ahead.pop();
    return ahead.length === 0 || ahead[ahead.length - 1].from >= to;
  };
  /** @type {Size[][]} */
  const runs = [[]];
  for (const piece of pieces) {
    const run = runs[runs.length - 1];
    const [last, next] = [run[run.length - 1], piece[0]];
    if (last && next && isKnown(last[0], next[0])) {
      if (isStepped) run.push([next[0], last[1]]);
      run.push(...piece);
    } else {
      runs.push([...piece]);
    }
  }
  return runs.filter((run) => run.length > 0);
}

/**
 * No line crosses sizes that were dropped or not recorded: it would show teeth that never were.
 * @type {(timeline: Timeline, stops: Stops) => NamedLine[]}
 */
function heapLines({ heaps, outside, is_resident: isResident }, { undrawn }) {
  const unknown = [...untraced, ...undrawn.filter((it) => !it.isRecorded && !isResident)];
  /** @type {(course: Course) => Size[][]} */
  const pieces = ([from, length, first, last, lowest]) => {
    const start = /** @type {Size} */ ([from, first]);
    const end = /** @type {Size} */ ([from + length, last]);
    if (lowest !== undefined) return [[start], [], [end]];
    return [isResident ? [start] : [start, end]];
  };
  /** @param {Size[]} sizes */
  const trend = (sizes) => {
    const each = sizes.map((it) => [it]);
    return { width: 2, runs: joined(each, untraced) };
  };
  return [
    ...heaps.map(({ owner, in_use: courses }) => ({
      owner,
      name: isResident ? 'Resident memory, without mapped files' : 'In use',
      style: 'heap',
      width: isResident ? 2 : 1,
      runs: joined(courses.flatMap(pieces), unknown, isResident),
    })),
    ...heaps.map(({ owner, live }) => {
      return { owner, name: 'Live heap', style: 'live', isDotted: true, ...trend(live) };
    }),
    ...outside.map(({ owner, sizes }) => {
      return { owner, name: 'Outside the heap', style: 'outside', ...trend(sizes) };
    }),
  ].filter(({ runs }) => runs.length > 0);
}

/** @type {(line: NamedLine) => Mark[]} */
const pointsOf = ({ owner, name, runs }) =>
  runs.flat().map(([time, bytes]) => ({
    from: time,
    to: time,
    low: bytes,
    high: bytes,
    describe: () => [`${size(bytes)} · ${name}`, `${moment(time)} · ${owner}`],
  }));

/**
 * The stretches of a heap in which only its lowest and highest size were kept.
 * @param {Timeline['heaps'][0]} heap
 * @returns {Mark[]}
 */
const thinnedSizes = ({ owner, in_use: courses }) =>
  courses.flatMap(([from, length, , , low, high]) => {
    if (low === undefined || high === undefined) return [];
    const period = { from, to: from + length };
    const describe = () => [`${size(low)} to ${size(high)} · thinned`, periodName(period), owner];
    return { ...period, low, high, style: 'heap', isHatched: true, isBackdrop: true, describe };
  });

/**
 * @param {Section} section
 * @param {number} highest of the sizes in the chart
 */
const limitsOf = ({ limits, summary, time_left: timeLeft }, highest) =>
  limits.map(([limit, bytes]) => {
    const [isNearest, isFar] = [limit === summary.limit, bytes > highest * FARTHEST_LIMIT];
    const notes = [size(bytes), isFar && 'far above', isNearest && timeLeft];
    const name = `Limit of its ${limit}: ${notes.filter(Boolean).join(', ')}`;
    return { bytes, isFar, name, style: isNearest ? 'limit' : 'other-limit' };
  });

/** @type {(section: Section, stops: Stops, thinned: Mark[]) => HTMLElement} */
function heapChart(section, stops, thinned) {
  const { heaps, is_resident: isResident, has_left_heaps_out: isPart } = section.timeline;
  const lines = heapLines(section.timeline, stops);
  const sizes = [...thinned, ...lines.flatMap(pointsOf)];
  const limits = limitsOf(section, highestOf(sizes));
  const near = limits.filter(({ isFar }) => !isFar);
  const marks = sizes.concat(
    near.map(({ bytes, name }) => {
      return { ...whole, low: bytes, high: bytes, isBackdrop: true, describe: () => [name] };
    }),
  );
  /** @type {(limit: {bytes: number, style: string}) => Line} */
  const across = ({ bytes, style }) => {
    const ends = [view.from, view.to].map((time) => /** @type {Size} */ ([time, bytes]));
    return { style, runs: [ends], width: 2, isDashed: true };
  };

  const names = new Map([...lines, ...limits].map(({ style, name }) => [style, name]));
  const thinnedKey = following('span', () => {
    const isThinned = thinned.some((it) => overlaps(it, view));
    return isThinned ? [legendKey('heap', 'Thinned: lowest to highest', true)] : [];
  });
  const which = isPart ? `the ${heaps.length} largest` : `each of ${heaps.length}`;
  const top = highestOf(marks) * 1.05;
  return timeChart(
    (isResident ? 'Memory' : 'Heap') + (heaps.length > 1 ? `, of ${which}` : ''),
    [...Array.from(names, ([style, name]) => legendKey(style, name)), thinnedKey],
    { marks, lines: () => [...lines, ...near.map(across)], upwards: () => [0, top] },
    () => axis(amounts(size), { incrs: SIZE_STEPS }),
  );
}
