//! Chooses the threads of a process that its samples read.
//!
//! Names tell best, because a worker may sleep through many short pauses and then do all of a long
//! one. Where they do not tell all, the oldest threads stand in, since a runtime starts its workers
//! before the program runs, and so do the busiest.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    ops::RangeInclusive,
};

use bytemuck::Zeroable;
use ugc_common::{NamedThread, ROSTER_THREADS, Roster, Thread, Totals};

use crate::probe::Workers;

/// The rest of a roster is left for the threads that the kernel program adds.
const MAX_CHOSEN: usize = ROSTER_THREADS - 32;
/// More than any runtime starts ahead of its first workers.
const OLDEST: usize = 16;
/// A thread has its parent's name until it has run for long enough to set its own.
const TIME_TO_NAME_NS: u64 = 100_000_000;

/// Unique even among the threads that have exited.
pub type ThreadKey = (u64, u64);

pub fn key(thread: &Thread) -> ThreadKey {
    (thread.task, thread.start_time)
}

/// Makes the successive choices for one process.
pub struct Chooser {
    workers: Workers,
    /// How many threads may be chosen for being busy, or for being young.
    guesses: usize,
    /// The CPU times at the previous choice, if that had to guess.
    cpu_times: HashMap<ThreadKey, u64>,
}

#[derive(Debug, Default)]
pub struct Choice {
    threads: Vec<Thread>,
    /// The start time of the youngest thread, chosen or not.
    youngest: u64,
    /// Whether it has every thread.
    is_whole: bool,
    /// Whether it stays right until a thread is born.
    pub is_final: bool,
    /// Whether it has no room for threads that have run lately, and may be workers.
    pub is_short: bool,
    /// How many threads that are known to be workers it has no room for.
    pub workers_left_out: usize,
}

impl Chooser {
    pub fn new(workers: Workers, cpus: usize) -> Self {
        Self { workers, guesses: OLDEST + cpus, cpu_times: HashMap::new() }
    }

    /// `all` are the process's threads at the time `now`, oldest first.
    pub fn choose(&mut self, all: &[NamedThread], now: u64) -> Choice {
        let candidates = all.iter().enumerate().filter(|&(at, _)| Some(at) != self.workers.monitor);
        let (named, others): (Vec<&NamedThread>, _) =
            candidates.map(|(_, thread)| thread).partition(|it| self.workers.has_name(&it.name));
        let others = Vec::from_iter(others.iter().map(|it| it.thread));
        let mut choice = if named.is_empty() || self.workers.include_program {
            self.oldest_and_busiest(others)
        } else {
            self.too_young_to_tell(&others, now)
        };
        choice.threads.splice(..0, named.iter().map(|it| it.thread));
        choice.is_short |= choice.threads.len() > MAX_CHOSEN;
        choice.workers_left_out = named.len().saturating_sub(MAX_CHOSEN);
        choice.threads.truncate(MAX_CHOSEN);
        choice.is_whole = choice.threads.len() == all.len();
        choice.youngest = all.iter().map(|it| it.thread.start_time).max().unwrap_or(0);
        choice
    }

    fn too_young_to_tell(&self, threads: &[Thread], now: u64) -> Choice {
        let is_young = |thread: &&Thread| now.saturating_sub(thread.start_time) < TIME_TO_NAME_NS;
        let young = threads.iter().rev().take(self.guesses).filter(is_young);
        let threads = Vec::from_iter(young.copied());
        Choice { is_final: threads.is_empty(), threads, ..Choice::default() }
    }

    fn oldest_and_busiest(&mut self, mut threads: Vec<Thread>) -> Choice {
        if threads.len() <= OLDEST + self.guesses {
            return Choice { threads, is_final: true, ..Choice::default() };
        }
        let cpu_times = threads.iter().map(|thread| (key(thread), thread.totals.cpu)).collect();
        let earlier = std::mem::replace(&mut self.cpu_times, cpu_times);
        let used = |thread: &Thread| {
            thread.totals.cpu.saturating_sub(earlier.get(&key(thread)).copied().unwrap_or(0))
        };
        // Before a first pause no worker has been busy, and there may be one for each CPU.
        let mut busy = threads.split_off(if earlier.is_empty() { self.guesses } else { OLDEST });
        busy.retain(|thread| used(thread) > 0);
        busy.sort_by_cached_key(|thread| Reverse(used(thread)));
        // A thread that has only just started has used some CPU time too.
        let is_short = busy.iter().skip(self.guesses).any(|it| earlier.contains_key(&key(it)));
        threads.extend(busy.into_iter().take(self.guesses));
        Choice { threads, is_short, ..Choice::default() }
    }
}

impl Choice {
    /// The roster that takes the place of `old`. It has the same sum, so a pause can begin with
    /// one and end with the other. The threads born during `choosing` stay on it.
    pub fn applied_to(&self, old: &Roster, choosing: RangeInclusive<u64>) -> Roster {
        let youngest = old.youngest.max(self.youngest).min(*choosing.end());
        let mut roster = Roster { offset: old.offset, youngest, ..Roster::zeroed() };
        // Once a thread has been left off, the total of the exited ones may hold its time.
        let is_whole = self.is_whole && (old.is_whole != 0 || old.youngest == 0);
        if is_whole {
            (roster.is_whole, roster.exited_cpu) = (1, old.exited_cpu);
        } else {
            roster.offset.cpu = roster.offset.cpu.wrapping_add(old.exited_cpu);
        }
        let chosen: HashSet<ThreadKey> = self.threads.iter().map(key).collect();
        let (mut threads, mut kept) = (Vec::new(), HashSet::new());
        for thread in old.threads.iter().take(old.count as usize) {
            let stays = chosen.contains(&key(thread)) || choosing.contains(&thread.start_time);
            if stays && kept.insert(key(thread)) {
                threads.push(*thread);
            } else {
                // Only a thread that has exited leaves a whole roster.
                let cpu = if is_whole { 0 } else { thread.totals.cpu };
                let totals = Totals { cpu, ..thread.totals };
                roster.offset = combine(roster.offset, totals, u64::wrapping_add);
            }
        }
        let added = self.threads.iter().filter(|thread| !kept.contains(&key(thread)));
        for &thread in added.take(ROSTER_THREADS - threads.len()) {
            if thread.start_time > old.youngest {
                // It was born after the latest sample, so all that it has done is still to count.
                threads.push(Thread { totals: Totals::default(), ..thread });
            } else {
                roster.offset = combine(roster.offset, thread.totals, u64::wrapping_sub);
                threads.push(thread);
            }
        }
        roster.threads[..threads.len()].copy_from_slice(&threads);
        roster.count = threads.len() as u64;
        roster
    }
}

fn combine(a: Totals, b: Totals, operation: fn(u64, u64) -> u64) -> Totals {
    Totals {
        cpu: operation(a.cpu, b.cpu),
        wait: operation(a.wait, b.wait),
        major_faults: operation(a.major_faults, b.major_faults),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const CPUS: usize = 2;
    const NAMED: Workers = Workers::named(&["GC Thread#"]);

    /// Thread `n` started at time `n`, and has used 1 ns of CPU time.
    fn crowd(size: u64) -> Vec<NamedThread> {
        let totals = Totals { cpu: 1, ..Totals::default() };
        let thread = |n| Thread { task: n, start_time: n, totals };
        Vec::from_iter((0..size).map(|n| NamedThread { thread: thread(n), name: [0; 16] }))
    }

    fn tasks(threads: &[Thread]) -> Vec<u64> {
        threads.iter().map(|thread| thread.task).collect()
    }

    fn cpu_sum(roster: &Roster) -> u64 {
        let threads = roster.threads[..roster.count as usize].iter();
        threads.fold(roster.offset.cpu.wrapping_add(roster.exited_cpu), |sum, thread| {
            sum.wrapping_add(thread.totals.cpu)
        })
    }

    #[test]
    fn names_rule_out_every_thread_that_has_had_time_to_take_one() {
        let mut all = crowd(5000);
        all[3000].name = *b"GC Thread#7\0\0\0\0\0";
        all[4999].thread.start_time = SECOND;
        let mut chooser = Chooser::new(NAMED, CPUS);
        let choice = chooser.choose(&all, SECOND);
        assert_eq!((tasks(&choice.threads), choice.is_final), (vec![3000, 4999], false));
        let choice = chooser.choose(&all, 2 * SECOND);
        assert_eq!((tasks(&choice.threads), choice.is_final), (vec![3000], true));

        let name = all[3000].name;
        all[..MAX_CHOSEN].iter_mut().for_each(|it| it.name = name);
        assert_eq!(chooser.choose(&all, 2 * SECOND).workers_left_out, 1);
    }

    #[test]
    fn without_names_the_oldest_and_the_busy_stand_in() {
        let (mut all, mut chooser) = (crowd(5000), Chooser::new(NAMED, CPUS));
        assert_eq!(chooser.choose(&all[..30], SECOND).threads.len(), 30);
        assert!(!chooser.choose(&all, SECOND).is_short);

        all[4000].thread.totals.cpu += 1;
        let choice = chooser.choose(&all, SECOND);
        assert_eq!(tasks(&choice.threads), Vec::from_iter((0..16).chain([4000])));
        assert!(!choice.is_final && !choice.is_short);

        all.iter_mut().for_each(|it| it.thread.totals.cpu += 1);
        assert!(chooser.choose(&all, SECOND).is_short);
    }

    #[test]
    fn a_change_of_threads_leaves_the_sum_as_it_was() {
        let all = Vec::from_iter(crowd(10).iter().map(|it| Thread {
            totals: Totals { cpu: 1 << it.thread.task, ..Totals::default() },
            ..it.thread
        }));
        let mut old =
            Roster { youngest: 8, count: 4, is_whole: 1, exited_cpu: 7, ..Roster::zeroed() };
        old.threads[..4].copy_from_slice(&[all[1], all[2], all[2], all[8]]);
        let choice = Choice { threads: vec![all[2], all[5], all[9]], ..Choice::default() };
        let new = choice.applied_to(&old, 8..=20);
        assert_eq!(tasks(&new.threads[..new.count as usize]), [2, 8, 5, 9]);
        assert_eq!(cpu_sum(&new), cpu_sum(&old));
    }
}
