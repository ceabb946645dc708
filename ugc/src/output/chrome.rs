//! Chrome's trace events, for Perfetto and the Firefox Profiler.

use std::{borrow::Cow, collections::HashMap};

use serde_json::{Value, json};

use super::{Encoder, json::write};
use crate::record::{Collection, Record};

/// The tracks of concurrent spans get ids from here on, above the highest possible thread id.
const FIRST_SPAN_TRACK: u32 = 1 << 22;
/// Bounds memory: when a process has this many tracks, ugc forgets them and announces each again.
const MAX_TRACKS: usize = 4096;

#[derive(Default)]
pub struct TraceEvents {
    has_opened: bool,
    has_events: bool,
    /// The ids of each process's named tracks.
    tracks: HashMap<u32, HashMap<Track, u32>>,
    latest_ns: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Track {
    PausesOf { tid: u32 },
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

    fn name_process(&mut self, pid: u32, comm: &str, language: &str, out: &mut Vec<u8>) {
        if self.tracks.get(&pid).is_none_or(|tracks| tracks.len() >= MAX_TRACKS) {
            self.tracks.insert(pid, HashMap::new());
            let name = format!("{comm} ({language})");
            self.event(json!({"ph": "M", "name": "process_name", "pid": pid, "tid": pid, "args": {"name": name}}), out);
        }
    }

    /// The track for `collection`. Concurrent spans get a track for each name, because spans of
    /// different names may overlap without nesting, which one track cannot show.
    fn track(&mut self, collection: &Collection, out: &mut Vec<u8>) -> u32 {
        let Collection { pid, tid, comm, name, pause, .. } = collection;
        self.name_process(*pid, comm, &collection.language, out);
        let tracks = self.tracks.entry(*pid).or_default();
        let key = if *pause {
            Track::PausesOf { tid: *tid }
        } else {
            Track::SpansCalled(name.to_string())
        };
        if let Some(&track) = tracks.get(&key) {
            return track;
        }
        let (track, label) = match key {
            Track::PausesOf { tid } => (tid, format!("GC pauses on thread {tid}")),
            Track::SpansCalled(_) => {
                (FIRST_SPAN_TRACK + tracks.len() as u32, format!("{name} (concurrent)"))
            }
        };
        tracks.insert(key, track);
        self.event(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": track, "args": {"name": label}}), out);
        track
    }
}

impl Encoder for TraceEvents {
    fn note(&mut self, record: &Record, out: &mut Vec<u8>) {
        match record {
            Record::Process(process) => {
                self.name_process(process.pid, &process.comm, &process.language, out)
            }
            // Without this, the gap would look like a time without collections.
            Record::Lost(lost) => {
                let (ts, args) = (self.latest_ns as f64 / 1e3, json!({"count": lost.count}));
                self.event(json!({"ph": "i", "s": "g", "name": "lost hits", "ts": ts, "pid": 0, "tid": 0, "args": args}), out);
            }
            Record::Exit(usage) => drop(self.tracks.remove(&usage.pid)),
            _ => {}
        }
    }

    fn collection(&mut self, collection: &Collection, _: &[Cow<str>], out: &mut Vec<u8>) {
        self.latest_ns = self.latest_ns.max(collection.end_ns());
        let track = self.track(collection, out);
        let mut args = json!(collection);
        if let Some(args) = args.as_object_mut() {
            args.retain(|key, _| {
                !["pid", "tid", "comm", "start_ns", "duration_ns", "name", "description"]
                    .contains(&&**key)
            });
            args.insert("detail".into(), json!(collection.description));
        }
        let event = json!({
            "ph": "X",
            "name": collection.name,
            "cat": if collection.pause { "gc" } else { "gc.concurrent" },
            "ts": collection.start_ns as f64 / 1e3,
            "dur": collection.duration_ns as f64 / 1e3,
            "pid": collection.pid,
            "tid": track,
            "args": args,
        });
        self.event(event, out);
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
