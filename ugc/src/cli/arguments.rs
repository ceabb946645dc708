use std::{
    ffi::OsString,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use clap::{ArgAction, ArgGroup, Parser, builder::NonEmptyStringValueParser, value_parser};

use crate::{
    analysis::By,
    bpf::LinkKind,
    history,
    output::{Condition, Format, Rows},
    replay::Moment,
    runtime::{
        self, Runtime,
        custom::syntax::{Label, Point},
    },
    sys::duration,
};

const EXAMPLES: &str = "\
Examples:
  ugc 4121                          every collection of process 4121
  ugc -m -M 10                      every pause or stall of 10 ms or more, in every process
  ugc -m --match shop               the collections of one service
  ugc -x -- node app.js             start a command, and show sizes and reasons too
  ugc -S --brief -d 60              which service loses time to GC, and why
  ugc -S --hist -d 60 4121          a minute's statistics, with a histogram
  ugc --why -M 50 4121              why the long pauses were long
  ugc --explicit --stack 4121       which line calls System.gc()
  ugc --top                         a live ranking of processes by time stopped
  ugc --format json -o gc.jsonl     record, to read later with --replay or --compare
  ugc --history DIR -M 100          keep a history, to read with --replay DIR --since 03:12";

const TERMS: &str = "\
A pause is a time for which a collection stops the program. A stall is time that the program loses \
outside a pause, as when a JVM waits for its threads to reach a safepoint. A service is the name \
that ugc gives a process, from OTEL_SERVICE_NAME, its workload, its systemd unit or its program. A fact \
is a detail of a collection, such as its reason or the size of the heap.

Tracing needs root, or CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE. Reading a recording does not.";

const WHAT: &str = "What to trace";
const RECORDINGS: &str = "Recordings";
const ROWS: &str = "Rows (one for each collection, and for each long stall)";
const OUTPUT: &str = "Output";
const CUSTOM: &str = "A collector that ugc doesn't know";

/// Shows every garbage collection of a running process, with no restart, flag or agent.
#[derive(Parser)]
#[command(name = "ugc", version, args_override_self = true, max_term_width = 100)]
#[command(before_help = EXAMPLES, after_help = TERMS)]
#[command(group = ArgGroup::new("recordings").args(["replay", "compare"]).conflicts_with_all(["command", "follow", "list", "ebpf", "listen", "begin", "phase"]))]
#[command(group = ArgGroup::new("question").args(["compare", "requests"]).conflicts_with_all(["top", "interval", "count", "filter", "by"]))]
#[command(disable_help_flag = true, disable_version_flag = true)]
pub struct Arguments {
    /// The processes to trace. Without a PID, ugc traces every process whose runtime it knows
    #[arg(value_name = "PID", value_parser = pid)]
    pub(super) pids: Vec<u32>,

    /// A command to start, and trace from its first collection
    #[arg(last = true, conflicts_with_all = ["pids", "list", "ebpf"])]
    pub(super) command: Vec<OsString>,

    #[arg(short, long, value_name = "LANG", value_parser = language, help_heading = WHAT)]
    #[arg(aliases = abbreviations("language", "l"))]
    #[arg(help = format!("Only this runtime: {}", runtime::languages()))]
    pub(super) language: Option<&'static dyn Runtime>,

    /// Only processes whose service or command line contains TEXT
    #[arg(long = "match", value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), help_heading = WHAT)]
    pub(super) pattern: Option<String>,

    /// Also trace child processes and their children, including those that start later
    #[arg(short, long, help_heading = WHAT)]
    pub(super) follow: bool,

    /// Stop after T seconds, or a time with a unit (10m)
    #[arg(short, long, value_name = "T", value_parser = seconds, help_heading = WHAT)]
    pub(super) duration: Option<Duration>,

    /// Stop after N collections or stalls are shown
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = WHAT)]
    pub(super) count: Option<u64>,

    /// Don't trace: list each process's runtime and what ugc can see in it, or why it cannot be
    /// traced. Takes --format json
    #[arg(long, help_heading = WHAT)]
    pub(super) list: bool,

    /// Keep a history in DIR, whatever the rows show, to read with --replay DIR
    #[arg(long, value_name = "DIR", conflicts_with_all = ["question", "list", "ebpf"], help_heading = RECORDINGS)]
    pub(super) history: Option<PathBuf>,

    /// The most that the history may take, such as 4M or 2G
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = history_size, requires = "history", help_heading = RECORDINGS)]
    pub(super) history_size: u64,

    /// Don't trace: read a recording made with --format json (- is stdin), or the DIR of --history
    #[arg(long, value_name = "FILE", help_heading = RECORDINGS)]
    pub(super) replay: Vec<PathBuf>,

    /// Replay from T on: a local time (03:12, '2027-01-02 03:12'), a time ago (-2h), RFC 3339,
    /// or an offset into the recording (90, 5m)
    #[arg(long, value_name = "T", allow_hyphen_values = true, requires = "recordings", conflicts_with = "duration", help_heading = RECORDINGS)]
    pub(super) since: Option<Moment>,

    /// Replay up to T
    #[arg(long, value_name = "T", allow_hyphen_values = true, requires = "recordings", help_heading = RECORDINGS)]
    pub(super) until: Option<Moment>,

    /// Compare two recordings, and say for each service whether it got better
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], action = ArgAction::Set, conflicts_with_all = ["minimum", "conditions", "explicit"], help_heading = RECORDINGS)]
    pub(super) compare: Vec<PathBuf>,

    /// With --replay, say whether GC explains the slow requests in FILE: the log of Envoy, Istio,
    /// Caddy, nginx, Apache, Tomcat, gunicorn or JMeter, or CSV with a header such as
    /// start,duration_ms. Slow means at least -M, or else above the 99th percentile
    #[arg(long, value_name = "FILE", requires = "replay", help_heading = RECORDINGS)]
    pub(super) requests: Option<PathBuf>,

    /// Show durations in milliseconds, not microseconds
    #[arg(short, long, aliases = abbreviations("milliseconds", "mil"), help_heading = ROWS)]
    pub(super) milliseconds: bool,

    /// Only rows that last at least N milliseconds, or a time with a unit (500us)
    #[arg(short = 'M', long, value_name = "N", value_parser = milliseconds, allow_negative_numbers = true, help_heading = ROWS)]
    #[arg(aliases = abbreviations("minimum", "min"))]
    pub(super) minimum: Option<Duration>,

    /// Only rows whose description contains TEXT
    #[arg(short = 'F', long, value_name = "TEXT", help_heading = ROWS)]
    #[arg(aliases = abbreviations("filter", "f"))]
    pub(super) filter: Option<String>,

    /// Only rows whose JSON field has this value, such as kind=major. May be repeated
    #[arg(long = "where", value_name = "FACT=VALUE", value_parser = condition, help_heading = ROWS)]
    pub(super) conditions: Vec<Condition>,

    /// Add each collection's facts to its row, such as its kind, reason and heap sizes
    #[arg(short = 'x', long, help_heading = ROWS)]
    pub(super) details: bool,

    /// Say where each pause's time went: GC work, a CPU quota, a busy host, page faults or blocking
    #[arg(long, help_heading = ROWS)]
    pub(super) why: bool,

    /// Name the line of code that triggered each collection, in Go, Java, PHP, Python and Ruby.
    /// JSON has the whole stack
    #[arg(long, help_heading = ROWS)]
    pub(super) stack: bool,

    /// Only collections that the program asked for, as with System.gc()
    #[arg(long, help_heading = ROWS)]
    pub(super) explicit: bool,

    /// For Java, print a row for each memory pool (the default in a table of one process) or one
    /// for each pause
    #[arg(long, hide_possible_values = true, value_name = "pool|pause", help_heading = ROWS)]
    pub(super) rows: Option<Rows>,

    /// Also show GC work that is not a pause: concurrent cycles, Ruby's lazy sweep, Node's marking
    /// steps
    #[arg(long, help_heading = ROWS)]
    pub(super) concurrent: bool,

    /// Show every stall, not only those of at least -M, or else 10 ms. A stall is time lost outside a
    /// pause, such as a JVM's time to safepoint
    #[arg(long, help_heading = ROWS)]
    pub(super) stalls: bool,

    /// Also show stops of the world that are not GC, such as thread dumps. Implies --stalls
    #[arg(long, help_heading = ROWS)]
    pub(super) all_stops: bool,

    /// Show START as a date and time (RFC 3339), not as seconds since the trace began
    #[arg(short = 'T', long, help_heading = ROWS)]
    pub(super) timestamp: bool,

    /// Leave out the opening line and the table's header
    #[arg(short, long, help_heading = ROWS)]
    pub(super) quiet: bool,

    /// Write a table (text), JSON Lines, CSV, trace events for Perfetto, an HTML report, or folded
    /// stacks for a flame graph
    #[arg(long, value_enum, default_value_t, help_heading = OUTPUT)]
    pub(super) format: Format,

    /// Write to FILE, not stdout
    #[arg(short, long, value_name = "FILE", help_heading = OUTPUT)]
    pub(super) output: Option<PathBuf>,

    /// After the rows, print a summary: findings (what is wrong, and what to do) and statistics
    #[arg(short, long, help_heading = OUTPUT)]
    pub(super) summary: bool,

    /// Print the summary, and no rows
    #[arg(short = 'S', long, help_heading = OUTPUT)]
    pub(super) summary_only: bool,

    /// Print a short summary: an overview and the findings. Add -S to leave out the rows
    #[arg(long, help_heading = OUTPUT)]
    pub(super) brief: bool,

    /// Group summaries, --top and metrics by process or by service. The default is process, and
    /// for HTML service
    #[arg(long, hide_possible_values = true, value_name = "process|service", help_heading = OUTPUT)]
    pub(super) by: Option<By>,

    /// Add a histogram of pause durations to the summary
    #[arg(long, help_heading = OUTPUT)]
    pub(super) hist: bool,

    /// Every T seconds, print a summary of those seconds
    #[arg(short, long, value_name = "T", value_parser = interval, help_heading = OUTPUT)]
    pub(super) interval: Option<Duration>,

    /// Show a live, full-screen ranking by time stopped
    #[arg(long, help_heading = OUTPUT)]
    pub(super) top: bool,

    /// Serve Prometheus metrics at /metrics. ADDR is HOST:PORT, or a port on 127.0.0.1
    #[arg(long, value_name = "ADDR", value_parser = address, help_heading = OUTPUT)]
    pub(super) listen: Option<SocketAddr>,

    /// Print the probes, the BPF program and its log on stderr
    #[arg(short, long, aliases = abbreviations("verbose", "v"), help_heading = OUTPUT)]
    pub(super) verbose: bool,

    /// Time each call of this function. PROBE is [FILE:]SYMBOL, [FILE:]string:TEXT (the function
    /// that uses TEXT) or usdt:[FILE:]PROVIDER:NAME
    #[arg(long, value_name = "PROBE", conflicts_with = "language", help_heading = CUSTOM)]
    pub(super) begin: Option<Point>,

    /// Stop the clock at this probe, not when the function of --begin returns
    #[arg(long, value_name = "PROBE", requires = "begin", help_heading = CUSTOM)]
    pub(super) end: Option<Point>,

    /// Time phases: each time this probe fires, one phase ends and the next begins
    #[arg(long, value_name = "PROBE", requires = "label", conflicts_with = "language", help_heading = CUSTOM)]
    pub(super) phase: Option<Point>,

    /// Name each row after an argument of the probe: argN or *argN, optionally in str() or int().
    /// With both --begin and --phase, give the label for --begin first
    #[arg(long, value_name = "EXPR", help_heading = CUSTOM)]
    pub(super) label: Vec<Label>,

    /// Print the probe plan and the BPF program, and exit
    #[arg(long, aliases = abbreviations("ebpf", "e"), hide = true)]
    pub(super) ebpf: bool,

    /// Attach this way, not the best that the kernel offers
    #[arg(long, hide = true)]
    pub(super) attach: Option<LinkKind>,

    /// Print help
    #[arg(short, long, aliases = abbreviations("help", "h"), action = ArgAction::Help)]
    help: (),

    /// Print version
    #[arg(short = 'V', long, action = ArgAction::Version)]
    version: (),
}

/// BCC's ugc takes any prefix of an option that fits no other of its options. As aliases these keep
/// their meaning whatever options are added here, which prefixes that clap infers would not.
fn abbreviations(option: &'static str, shortest: &str) -> impl Iterator<Item = &'static str> {
    (shortest.len()..option.len()).map(|length| &option[..length])
}

fn language(name: &str) -> Result<&'static dyn Runtime, String> {
    runtime::by_language(name).ok_or_else(|| format!("use one of {}", runtime::languages()))
}

fn condition(text: &str) -> Result<Condition, String> {
    let languages = runtime::ALL.iter().map(|runtime| runtime.language()).chain(["custom"]);
    Condition::parse(text, languages.collect())
}

fn pid(text: &str) -> Result<u32, String> {
    let advice = "give a process's number. To choose by name use --match NAME, and to start a \
                  program put -- before it";
    text.parse().ok().filter(|pid| (1..=i32::MAX as u32).contains(pid)).ok_or_else(|| advice.into())
}

/// A bare number counts in `unit` seconds.
fn time(text: &str, unit: f64) -> Result<Duration, String> {
    duration::parse(text, unit)
        .ok_or_else(|| "give a time from 0 to 100 years, such as 10, 0.5, 500us, 10ms or 2m".into())
}

fn milliseconds(text: &str) -> Result<Duration, String> {
    time(text, 1e-3)
}

fn seconds(text: &str) -> Result<Duration, String> {
    Some(time(text, 1.0)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "give a time above 0".into())
}

fn interval(text: &str) -> Result<Duration, String> {
    let is_long_enough = |&time: &Duration| time >= Duration::from_millis(10);
    Some(seconds(text)?).filter(is_long_enough).ok_or_else(|| "give at least 10ms".into())
}

/// Units are powers of 1024, however they are spelt.
fn history_size(text: &str) -> Result<u64, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    let bytes = bytes.filter(|&bytes| bytes >= history::MIN_BYTES);
    bytes.ok_or_else(|| "give a size of at least 1M, such as 4M or 2G".into())
}

fn address(text: &str) -> Result<SocketAddr, String> {
    match text.parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next()),
    }
    .ok_or_else(|| "give a port, or an address and a port such as 0.0.0.0:19464".into())
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    #[test]
    fn a_minimum_counts_in_milliseconds_unless_it_has_a_unit() {
        for (text, microseconds) in [
            ("10", 10_000),
            ("0.5", 500),
            ("500us", 500),
            ("1.5ms", 1500),
            ("1s", 1_000_000),
            ("0", 0),
        ] {
            assert_eq!(milliseconds(text), Ok(Duration::from_micros(microseconds)), "{text}");
        }
        for text in ["-1", "nan", "inf", "1e30", "soon", ""] {
            assert!(milliseconds(text).is_err(), "{text}");
        }
    }

    #[test]
    fn options_may_follow_the_pid() {
        let arguments = Arguments::parse_from(["ugc", "-l", "RUBY", "1344", "-m"]);
        assert_eq!(
            (arguments.language.unwrap().language(), arguments.pids, arguments.milliseconds),
            ("ruby", vec![1344], true)
        );
    }

    #[test]
    fn the_abbreviations_that_bcc_takes_keep_their_meaning() {
        let parse = |words: &str| Arguments::try_parse_from(words.split(' '));
        for words in [
            "ugc --l ruby --mil --min 5 --f mark --v --e 1",
            "ugc --lang=ruby --milli --minim=5 --filte mark --ver --ebp 1",
        ] {
            let Arguments { language, milliseconds, minimum, filter, verbose, ebpf, .. } =
                parse(words).unwrap();
            assert_eq!((language.unwrap().language(), filter.unwrap()), ("ruby", "mark".into()));
            assert!(milliseconds && verbose && ebpf && minimum == Some(Duration::from_millis(5)));
        }
        let refusal = |words| parse(words).err().map(|error| error.kind());
        assert_eq!(refusal("ugc --he"), Some(ErrorKind::DisplayHelp));
        for words in ["ugc --mi 1", "ugc --foll 1"] {
            assert_eq!(refusal(words), Some(ErrorKind::UnknownArgument));
        }
    }

    #[test]
    fn a_bare_port_is_on_loopback() {
        assert_eq!(address("19464").unwrap().to_string(), "127.0.0.1:19464");
    }
}
