// The data that mod.rs embeds in the page. Times are nanoseconds from the start of the trace.

interface Page {
  /** The system's clock at the start and after each step, if the recording says. */
  clock: [time_ns: number, since_1970_ms: number][];
  version: string;
  /** The services that the page has no room for. */
  omitted: number;
  services: Section[];
  worst: Worst[];
}

interface Section {
  summary: Summary;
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
  collected_bytes?: number;
  live_last_bytes?: number;
  live_bytes_per_second?: number;
  rss_first_bytes?: number;
  rss_bytes?: number;
  rss_bytes_per_second?: number;
  limit?: string;
  limit_bytes?: number;
  seconds_to_limit_range?: [low: number, high: number];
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
/** The longest of `count` stops that lie close together. */
type Stop = [start_ns: number, duration_ns: number, count: number, pid: number, label: number];
type Size = [time_ns: number, bytes: number];

interface Timeline {
  stops: { class: StopClass; points: Stop[] }[];
  labels: string[];
  heaps: { owner: string; in_use: Size[]; live: Size[] }[];
  outside: { owner: string; sizes: Size[] }[];
  is_resident: boolean;
  has_left_heaps_out: boolean;
}

interface Worst {
  /** The index of its service in `services`. */
  section: number | null;
  service: string;
  pid: number;
  start_ns: number;
  duration_ns: number;
  what: string;
  causes: string[];
}

/** One point that a chart can tell of, in the units of its axes. */
interface Mark {
  x: number;
  /** Where a bar ends. */
  until?: number;
  y: number;
  describe: () => string[];
}
