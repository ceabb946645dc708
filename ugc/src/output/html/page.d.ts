// The data that mod.rs embeds in the page. Times are nanoseconds from the start of the trace.

interface Page {
  /** The system's clock at the start and after each step, if the recording says. */
  clock: [time_ns: number, since_1970_ms: number][];
  version: string;
  source: Source;
  /** Each with the index of its service in `services`, unless it sums up several. */
  findings: [section: number | null, finding: Finding][];
  /** The times in which ugc was not running. */
  untraced: PackedStretch[];
  /** A sentence that says what the figures of a service with several processes are. */
  of_several: string;
  /** The services that the page has no room for. */
  omitted: number;
  services: Section[];
  worst: Worst[];
}

interface Source {
  /** Of the recording, if it can be replayed again. */
  path: string | null;
  is_live: boolean;
  is_by_process: boolean;
}

interface Section {
  summary: Summary;
  has_alarm: boolean;
  limits: [name: string, bytes: number][];
  /** A phrase that says when a leak reaches the nearest limit. */
  time_left: string | null;
  settings: [name: string, value: string][];
  longest_ns: number | null;
  timeline: Timeline;
}

/** The fields of the `summary` record that the page shows. */
interface Summary {
  service: string;
  language: string;
  pid?: number;
  processes?: number;
  start_ns: number;
  elapsed_ns: number;
  collector_cpu_ns?: number;
  collector_cpu_fraction?: number;
  stopped_ns: number;
  stopped_fraction?: number;
  thread_stalled_ns: number;
  current_pause_ns?: number;
  collected_bytes?: number;
  live_last_bytes?: number;
  live_bytes_per_second?: number;
  rss_first_bytes?: number;
  rss_bytes?: number;
  rss_bytes_per_second?: number;
  limit?: string;
  limit_bytes?: number;
  /** Those that the page's own only sum up. */
  findings: Finding[];
  reasons?: Reason[];
  all_pauses?: Kind;
  kinds: Kind[];
  stalls: Kind[];
  triggers?: Trigger[];
  histogram: { from_ns: number; to_ns: number; count: number }[];
}

interface Finding {
  name: string;
  alarm: boolean;
  text: string;
  advice?: { setting: string };
  next_step?: string;
}

interface Kind {
  name: string;
  count: number;
  total_ns: number;
  median_ns: number;
  p99_ns: number;
  max_ns: number;
}

interface Reason {
  reason: string;
  name: string;
  pause: boolean;
  count: number;
  total_ns: number;
  gc_share?: number;
  meaning?: string;
}

interface Trigger {
  at: string;
  explicit: boolean;
  pause: boolean;
  count: number;
  total_ns: number;
  max_ns: number;
}

type StopClass = 'pause' | 'minor' | 'major' | 'stall' | 'thread_stall';
/** Stops or gaps of which only the totals are known. */
type PackedStretch = [from: number, length: number, count: number, total: number, longest: number];
type Size = [time: number, bytes: number];
/** How a heap's size went. If sizes between its ends were dropped, it has the extremes of all. */
type Course = [
  from: number,
  length: number,
  first: number,
  last: number,
  lowest?: number,
  highest?: number,
];

interface Label {
  what: string;
  causes: string[];
}

interface Timeline {
  stops: [kind: StopClass, from: number, length: number, pid: number, label: number][];
  /** The stops for which the page has no room. */
  thinned: [kind: StopClass, stops: PackedStretch][];
  /** Those of which the recording has only totals. */
  unrecorded: [kind: StopClass, stops: PackedStretch][];
  labels: Label[];
  heaps: { owner: string; in_use: Course[]; live: Size[] }[];
  outside: { owner: string; sizes: Size[] }[];
  is_resident: boolean;
  has_left_heaps_out: boolean;
}

interface Worst extends Period, Label {
  /** The index of its service in `services`. */
  section: number | null;
  service: string;
  pid?: number;
  /** Its sizes before and after. */
  heap: string | null;
}

// What the scripts make of that.

interface Period {
  from: number;
  to: number;
}

interface Totals {
  count: number;
  total: number;
  longest: number;
  isExact: boolean;
}

interface Stretch extends Period, Omit<Totals, 'isExact'> {}

interface Stop extends Period, Label {
  kind: StopClass;
  pid?: number;
}

interface Undrawn extends Stretch {
  kind: StopClass;
  /** Whether the recording has each of them. */
  isRecorded: boolean;
}

interface Stops {
  /** In the order of time. */
  drawn: Stop[];
  undrawn: Undrawn[];
  /** False if there were too many services to keep its whole timeline. */
  isComplete: boolean;
}

interface Tile {
  name: string;
  value: string;
  /** What the value is, if the service has several processes. */
  ofSeveral: string;
  note: string;
}

/** A box or a point that a chart can tell of, in the units of its axes. */
interface Mark extends Period {
  low: number;
  high: number;
  /** The colour of a box. A point has none, since a line is drawn through it. */
  style?: string;
  isHatched?: boolean;
  /** Whether any other mark near the pointer is taken first. */
  isBackdrop?: boolean;
  describe: () => string[];
}

interface Line {
  style: string;
  /** Each is drawn without a break. */
  runs: Size[][];
  width: number;
  isDashed?: boolean;
  isDotted?: boolean;
}

interface NamedLine extends Line {
  name: string;
  owner: string;
}

interface Drawing {
  marks: Mark[];
  lines?: () => Line[];
  /** The ranges of its axes. */
  across: () => Period;
  upwards: (marksInView: Mark[]) => [number, number];
  axes: () => uPlot.Axis[];
  isTimed?: boolean;
  isLogarithmic?: boolean;
}

interface Chart extends Drawing {
  holder: HTMLElement;
  cursor: HTMLElement;
  selection: HTMLElement;
  plot?: uPlot;
}

/** In pixels. */
interface Box {
  left: number;
  right: number;
  top: number;
  bottom: number;
}
