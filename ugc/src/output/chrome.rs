//! Chrome's trace events, for Perfetto and the Firefox Profiler.

use std::{borrow::Cow, collections::HashMap, mem};

use serde_json::{Map, Value, json};

use super::{encoder::Encoder, json::write};
use crate::{
    analysis::{
        directory::Directory,
        memory::{Readers, Reading, Source},
    },
    record::{Heap, Record, Span},
    sys::text::word,
};

/// The tracks of concurrent spans get ids from here on, above the highest possible thread id.
const FIRST_SPAN_TRACK: u32 = 1 << 22;
/// Bounds memory: when a process has this many tracks, ugc forgets them and announces each again.
const MAX_TRACKS: usize = 4096;
/// Bounds memory in the same way for processes, since a recording may have any number that never
/// exit.
const MAX_PROCESSES: usize = 32_768;

#[derive(Default)]
pub struct TraceEvents {
    has_opened: bool,
    has_events: bool,
    /// The ids of each process's named tracks.
    tracks: HashMap<u32, HashMap<Track, u32>>,
    live: Readers,
    latest_ns: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Track {
    PausesOf {
        tid: u32,
    },
    StallsOf {
        tid: u32,
    },
    /// Concurrent spans of different names may overlap without nesting, so each name has a track.
    SpansCalled(String),
}

impl TraceEvents {
    fn event(&mut self, event: Value, out: &mut Vec<u8>) {
        self.flush(out);
        if std::mem::replace(&mut self.has_events, true) {
            out.push(b',');
        }
        write(&event, out);
        out.push(b'\n');
    }

    /// Writes the metadata event that names a process or a track.
    fn name_event(&mut self, kind: &str, pid: u32, tid: u32, name: &str, out: &mut Vec<u8>) {
        let args = json!({"name": name});
        self.event(json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args}), out);
    }

    fn name_process(&mut self, pid: u32, comm: &str, language: &str, out: &mut Vec<u8>) {
        if self.tracks.get(&pid).is_none_or(|tracks| tracks.len() >= MAX_TRACKS) {
            if self.tracks.len() >= MAX_PROCESSES {
                self.tracks.clear();
            }
            self.tracks.insert(pid, HashMap::new());
            let name = format!("{comm} ({language})");
            self.name_event("process_name", pid, pid, &name, out);
        }
    }

    fn complete_event(&mut self, row: &Span, category: &str, track: Track, out: &mut Vec<u8>) {
        let mut args = json!(row);
        self.latest_ns = self.latest_ns.max(row.end_ns());
        self.name_process(row.pid, &row.comm, &row.language, out);
        let track = self.track_id(row.pid, track, out);
        if let Some(args) = args.as_object_mut() {
            args.retain(|key, _| {
                !["type", "pid", "tid", "comm", "start_ns", "duration_ns", "name", "description"]
                    .contains(&&**key)
            });
            *args = arguments(&row.full_description(), mem::take(args));
        }
        let event = json!({
            "ph": "X",
            "name": row.name,
            "cat": category,
            "ts": row.start_ns as f64 / 1e3,
            "dur": row.duration_ns as f64 / 1e3,
            "pid": row.pid,
            "tid": track,
            "args": args,
        });
        self.event(event, out);
    }

    fn track_id(&mut self, pid: u32, key: Track, out: &mut Vec<u8>) -> u32 {
        let tracks = self.tracks.entry(pid).or_default();
        if let Some(&track) = tracks.get(&key) {
            return track;
        }
        let (track, label) = match &key {
            &Track::PausesOf { tid } => (tid, format!("GC pauses on thread {tid}")),
            &Track::StallsOf { tid } => (tid, format!("Stalls of thread {tid}")),
            Track::SpansCalled(name) => {
                (FIRST_SPAN_TRACK + tracks.len() as u32, format!("{name} (concurrent)"))
            }
        };
        tracks.insert(key, track);
        self.name_event("thread_name", pid, track, &label, out);
        track
    }
}

/// An event's `args`. Perfetto shows them all. The Firefox Profiler imports only `args.data`, and
/// of that shows only `detail`, so the facts are repeated there, and spelt out in that text.
fn arguments(description: &str, mut facts: Map<String, Value>) -> Map<String, Value> {
    let spelt_out = facts.iter().filter_map(|(name, value)| match value {
        Value::Array(_) => None,
        Value::String(text) => Some(format!(" {name}={}", word(text))),
        _ => Some(format!(" {name}={value}")),
    });
    let mut data = facts.clone();
    data.insert("detail".into(), format!("{description}{}", String::from_iter(spelt_out)).into());
    facts.extend([("detail".into(), description.into()), ("data".into(), data.into())]);
    facts
}

impl Encoder for TraceEvents {
    fn note(&mut self, record: &Record, out: &mut Vec<u8>) {
        match record {
            Record::Process(process) => {
                // A process that has gone on to run another program is named anew.
                self.tracks.remove(&process.pid);
                self.name_process(process.pid, &process.service, &process.language, out)
            }
            // Without a marker, lost events would look like a time without collections.
            Record::Lost(lost) => {
                let facts = Map::from_iter([("count".into(), lost.count.into())]);
                let (ts, args) =
                    (self.latest_ns as f64 / 1e3, arguments("collections are missing here", facts));
                let marker = json!({
                    "ph": "i", "s": "g", "name": "lost hits", "ts": ts, "pid": 0, "tid": 0,
                    "args": args,
                });
                self.event(marker, out);
            }
            Record::Exit(usage) => drop(self.tracks.remove(&usage.pid)),
            _ => {}
        }
    }

    /// Writes a counter event for each reading of a part of a process's memory.
    fn observe(&mut self, record: &Record, directory: &Directory, out: &mut Vec<u8>) {
        let Some(pid) = record.pid() else { return };
        for Reading { source, time_ns, bytes, .. } in self.live.read(record, directory) {
            let name = match source {
                Source::Shared => continue,
                Source::LiveHeap(Heap::OfThread(tid)) | Source::External(Heap::OfThread(tid))
                    if tid != pid =>
                {
                    format!("{} of thread {tid}", source.name())
                }
                _ => source.name().into(),
            };
            let (ts, args) = (time_ns as f64 / 1e3, json!({"bytes": bytes}));
            let size =
                json!({"ph": "C", "name": name, "ts": ts, "pid": pid, "tid": pid, "args": args});
            self.event(size, out);
        }
    }

    fn span(&mut self, span: &Span, _: &[Cow<str>], out: &mut Vec<u8>) {
        let (category, track) = match (span.is_stall(), span.pause) {
            (false, true) => ("gc", Track::PausesOf { tid: span.tid }),
            (false, false) => ("gc.concurrent", Track::SpansCalled(span.name.to_string())),
            (true, true) => ("stall", Track::PausesOf { tid: span.tid }),
            (true, false) => ("stall", Track::StallsOf { tid: span.tid }),
        };
        self.complete_event(span, category, track, out);
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_opened, true) {
            out.extend(b"{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n");
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        self.flush(out);
        out.extend(b"]}\n");
    }
}
