//! The kernel's records of each fork, `exec`, mapping of code and exit in some threads, and in all
//! that those start.
//!
//! They come from a dummy perf event, which a thread passes on to its children. It counts nothing,
//! runs no program and stops nobody. The kernel lets such an event write only to the buffer of one
//! CPU, so a thread needs one for each CPU.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::resource::{Resource, getrlimit},
    unistd::Pid,
};
use perf_event::{Builder, Clock, Counter, SampleFlag, Sampler, data::Record, events::Software};

use crate::process::{FileId, MappedFile};

/// Enough for the records of about seventy programs' lives.
const RING_BYTES: usize = 64 << 10;
/// A record holds at most one path.
const MAX_RECORD_BYTES: usize = libc::PATH_MAX as usize + 128;
/// The most descriptors that the events may take.
const MAX_DESCRIPTORS: u64 = 1024;
/// Nor do they take more than `1 / SHARE_OF_LIMIT` of `ulimit -n`, because probes need them more.
const SHARE_OF_LIMIT: u64 = 8;

const PERF_EVENT_IOC_SET_OUTPUT: libc::Ioctl = 0x2405;
const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;

/// PIDs are those that ugc's system calls take.
#[derive(Debug)]
pub enum Event {
    Fork {
        parent: u32,
        child: u32,
    },
    ThreadStart(u32),
    ThreadExit(u32),
    Exec(u32, Arc<str>),
    Map(u32, MappedFile),
    /// A buffer was full.
    Loss,
}

pub struct ForkEvents {
    /// One ring buffer for each CPU. Each belongs to an event on ugc itself, so that it outlasts
    /// any target.
    rings: Vec<(usize, Sampler)>,
    subscriptions: Vec<Counter>,
    max_subscriptions: usize,
    /// Events that were read before their turn, with their times.
    unsorted: Vec<(u64, Event)>,
}

fn dummy_event(thread: Pid, cpu: usize) -> Builder<'static> {
    let mut event = Builder::new(Software::DUMMY);
    event.observe_pid(thread.as_raw()).one_cpu(cpu).clockid(Clock::MONOTONIC);
    event.sample(SampleFlag::TIME).sample_id_all(true);
    event
}

impl ForkEvents {
    /// If `is_prompt`, each record ends a wait on [`Self::descriptors`]. Otherwise only a buffer
    /// that is half full does, which spares the target the wake-ups.
    pub fn open(is_prompt: bool) -> Result<Self> {
        let cpus = aya::util::online_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        let (_, limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let room = (limit / SHARE_OF_LIMIT).min(MAX_DESCRIPTORS) as usize;
        ensure!(room >= 2 * cpus.len(), "ugc has too few descriptors for {} CPUs", cpus.len());
        let ring = |&cpu: &u32| {
            let mut event = dummy_event(Pid::this(), cpu as usize);
            event.wakeup_watermark(if is_prompt { 1 } else { RING_BYTES / 2 });
            Ok((cpu as usize, event.build()?.sampled(RING_BYTES)?))
        };
        Ok(Self {
            rings: cpus.iter().map(ring).collect::<io::Result<_>>().context("perf_event_open")?,
            subscriptions: Vec::new(),
            max_subscriptions: room - cpus.len(),
            unsorted: Vec::new(),
        })
    }

    pub fn has_room_for(&self, threads: usize) -> bool {
        self.subscriptions.len() + threads * self.rings.len() <= self.max_subscriptions
    }

    pub fn subscribe(&mut self, thread: Pid) -> io::Result<()> {
        let subscribe = |(cpu, ring): &(usize, Sampler)| {
            let mut event = dummy_event(thread, *cpu);
            event.inherit(true).task(true).comm(true).comm_exec(true).mmap(true).mmap2(true);
            let event = event.enabled(true).build()?;
            // SAFETY: the request takes a descriptor, and no address.
            Errno::result(unsafe {
                libc::ioctl(event.as_raw_fd(), PERF_EVENT_IOC_SET_OUTPUT, ring.as_raw_fd())
            })?;
            Ok(event)
        };
        let events: Vec<_> = self.rings.iter().map(subscribe).collect::<io::Result<_>>()?;
        self.subscriptions.extend(events);
        Ok(())
    }

    /// Closes the events of each thread that has exited, once all its descendants have too.
    pub fn close_finished(&mut self) {
        self.subscriptions.retain(|event| {
            let hangup = &mut [PollFd::new(borrow(event), PollFlags::empty())];
            poll(hangup, PollTimeout::ZERO) != Ok(1)
        });
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|(_, ring)| borrow(ring))
    }

    pub fn has_unread(&self) -> bool {
        !self.unsorted.is_empty()
    }

    /// The events up to `now`, oldest first, with their times. A later event has to wait, because
    /// an earlier one may since have arrived in the buffer of a CPU that was already read.
    pub fn read(&mut self, now: u64) -> Vec<(u64, Event)> {
        for (_, ring) in &mut self.rings {
            let mut bytes = 0;
            while let Some(record) = ring.next_record() {
                bytes += size_of::<u64>() + record.len();
                self.unsorted.extend(decode(&record));
            }
            // The kernel's own report of a loss comes only with the next record, if there is one.
            if bytes + MAX_RECORD_BYTES > RING_BYTES {
                self.unsorted.push((now, Event::Loss));
            }
        }
        self.unsorted.sort_by_key(|(time, _)| *time);
        let due = self.unsorted.partition_point(|(time, _)| *time <= now);
        self.unsorted.drain(..due).collect()
    }
}

fn borrow(event: &Counter) -> BorrowedFd<'_> {
    // SAFETY: the event owns the descriptor, and outlives the borrow.
    unsafe { BorrowedFd::borrow_raw(event.as_raw_fd()) }
}

fn decode(record: &perf_event::Record) -> Option<(u64, Event)> {
    // `sample_id_all` appends only the time to each record, so that is its last word.
    let time = u64::from_ne_bytes(*record.to_contiguous().last_chunk()?);
    let event = match record.parse_record().ok()? {
        Record::Fork(new) if new.pid == new.ppid => Event::ThreadStart(new.pid),
        Record::Fork(new) => Event::Fork { parent: new.ppid, child: new.pid },
        Record::Exit(thread) => Event::ThreadExit(thread.pid),
        Record::Comm(name) if record.misc() & PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Event::Exec(name.pid, String::from_utf8_lossy(&name.comm).into())
        }
        Record::Mmap2(map) if map.flags & libc::MAP_PRIVATE as u32 != 0 => {
            let inode = map.ino().filter(|&inode| inode != 0)?;
            let id = FileId { device: libc::makedev(map.maj()?, map.min()?), inode };
            Event::Map(map.pid, MappedFile::by_name(id, &map.filename))
        }
        _ => return None,
    };
    Some((time, event))
}
