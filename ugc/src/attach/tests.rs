//! The tracer, with real processes and files but a stand-in for the kernel, so without root.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use anyhow::{Result, bail};
use bytemuck::Zeroable;
use ugc_common::{Cookie, RawHit};

use super::{
    Catalog, Inspector, Pacer,
    prober::{AttachRequest, Prober, Probes},
    proof::Instructions,
    tracer::{Occasion, Tracer, outcome::Outcome},
};
use crate::{
    bpf::Delivery,
    collect::{Hits, Reader},
    probe::{OpenSpans, Wants},
    process::{Ids, MappedFile, Namespace, Process},
    record::Record,
    runtime::custom::{Custom, Labelled},
    sys::clock,
};

/// The sites of the plan that [`tracer`] makes for the C library.
const BEGIN: u16 = 0;
const END: u16 = 1;

#[derive(Clone, Default)]
struct FakeKernel(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    ring: VecDeque<RawHit>,
    lost: u32,
    /// Each attachment, and whether its probes are live. Probes that are in place share that flag.
    attached: Vec<(u32, Arc<AtomicBool>)>,
    /// What the next attaches do, in place of succeeding.
    mishaps: VecDeque<Mishap>,
}

enum Mishap {
    Starting,
    Refused,
    /// It meets the test at the barrier when it begins, and again before it succeeds.
    Blocked(Arc<Barrier>),
}

impl Probes for Arc<AtomicBool> {
    fn are_live(&self) -> bool {
        self.load(SeqCst)
    }

    fn ending(&self) -> Option<crate::process::Ending> {
        None
    }
}

impl Prober for FakeKernel {
    fn attach(&self, request: &AttachRequest) -> Result<Option<Box<dyn Probes>>> {
        let mishap = self.state().mishaps.pop_front();
        match mishap {
            Some(Mishap::Starting) => return Ok(None),
            Some(Mishap::Refused) => bail!("the kernel says no"),
            Some(Mishap::Blocked(barrier)) => (0..2).for_each(|_| _ = barrier.wait()),
            None => {}
        }
        let is_live = Arc::new(AtomicBool::new(true));
        self.state().attached.push((request.attachment, is_live.clone()));
        Ok(Some(Box::new(is_live)))
    }

    fn is_probed(&self, _: &Instructions, _: Ids, _: &MappedFile) -> Result<bool> {
        Ok(true)
    }

    fn outlives_first_thread(&self) -> bool {
        true
    }
}

impl Hits for FakeKernel {
    fn next(&mut self, take: &mut dyn FnMut(&Delivery)) {
        let raw = self.state().ring.pop_front();
        if let Some(raw) = raw {
            take(&Delivery { raw, contents: &[] });
        }
    }

    fn is_empty(&self) -> bool {
        self.state().ring.is_empty()
    }

    fn lost(&self) -> u64 {
        self.state().lost.into()
    }

    fn losses_of(&self, _: u32) -> u32 {
        self.state().lost
    }
}

impl FakeKernel {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Fires `sites` of the latest attachment.
    fn fire(&self, sites: &[u16]) {
        let mut state = self.state();
        for &site in sites {
            let cookie = Cookie { attachment: state.attached.last().unwrap().0, site, recipe: 0 };
            let hit = RawHit { time: clock::now(), cookie, lost: state.lost, ..RawHit::zeroed() };
            state.ring.push_back(hit);
        }
    }

    /// For each attachment so far, whether its probes are still in place.
    fn probes_in_place(&self) -> Vec<bool> {
        self.state().attached.iter().map(|(_, flag)| Arc::strong_count(flag) > 1).collect()
    }
}

fn tracer(kernel: &FakeKernel) -> Tracer {
    let (begin, end) = ("libc.so:getpid".parse().unwrap(), "libc.so:getppid".parse().unwrap());
    let runtime = Custom { begin: Some(Labelled(begin, None)), end: Some(end), phase: None };
    let inspector = Inspector {
        catalog: Catalog::new(&[Box::leak(Box::new(runtime))], Wants::default()).into(),
        prober: Box::new(kernel.clone()),
        namespace: Namespace::of_proc().unwrap(),
        pattern: None,
        sampling: None,
        pools: Default::default(),
        configs: Default::default(),
        next_attachment: 0.into(),
    };
    let mut tracer =
        Tracer::new(inspector, Reader::new(Box::new(kernel.clone())), Pacer::new(false));
    tracer.begin(0);
    tracer
}

/// A shell that, given a line, becomes `cat`. It ends when it is dropped.
struct Target {
    child: Child,
    process: Arc<Process>,
}

impl Target {
    fn start() -> Self {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "echo; read -r _; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let child = shell.spawn().unwrap();
        let mut target = Self { process: Arc::new(Process::open(child.id()).unwrap()), child };
        target.wait_for_line();
        target
    }

    fn exec(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"exec\nfor cat\n").unwrap();
        self.wait_for_line();
    }

    fn wait_for_line(&mut self) {
        let stdout = self.child.stdout.as_mut().unwrap();
        BufReader::new(stdout).read_line(&mut String::new()).unwrap();
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

async fn look(tracer: &mut Tracer, target: &Target) -> Outcome {
    tracer.look_at(&target.process, Occasion::Change);
    tracer.next_outcome().await
}

/// Ends the trace, and returns its records in short.
async fn story(mut tracer: Tracer) -> Vec<String> {
    tracer.stop();
    tracer.wait_until_detached().await;
    let tell = |record: &Record| match record {
        Record::Span(span) if !span.is_collection() => span.class.name().into(),
        Record::Process(process) => format!("process {}", process.comm),
        Record::Reconfigured(_) => "reconfigured".into(),
        Record::Span(collection) => format!("gc {}", collection.comm),
        Record::Lost(lost) => format!("lost {}", lost.count),
        Record::Exit(usage) if usage.cpu_ns == Some(u64::MAX) => "exit with the given time".into(),
        Record::Exit(_) => "exit".into(),
        Record::Memory(_) => "memory".into(),
        Record::Exhaustion(_) => "exhaustion".into(),
        Record::Cpu(_) => "cpu".into(),
        Record::Gap(gap) => format!("gap {}", gap.cause),
        Record::Start(_) | Record::Clock(_) | Record::Usage(_) | Record::Untraced(_) => {
            unreachable!("the session adds these")
        }
        Record::Tick(_) | Record::Totals(_) => unreachable!("a history adds these"),
    };
    let mut story = Vec::new();
    tracer.take_records(|record| story.push(tell(record)));
    story
}

#[tokio::test]
async fn a_process_is_attached_to_once_and_its_exit_follows_its_last_collection() {
    let (kernel, target) = (FakeKernel::default(), Target::start());
    let mut tracer = tracer(&kernel);
    assert_eq!(look(&mut tracer, &target).await.attached, ["custom"]);
    assert!(look(&mut tracer, &target).await.attached.is_empty());

    // The first hit may end a span that began before the attach. The process dies in the last.
    kernel.fire(&[END, BEGIN, END, BEGIN]);
    tracer.forget(target.process.pid(), Some(u64::MAX));
    assert!(!tracer.may_trace_any());
    assert_eq!(story(tracer).await, ["process sh", "gc sh", "stall", "exit with the given time"]);
    assert_eq!(kernel.probes_in_place(), [false]);
}

#[tokio::test]
async fn no_span_crosses_a_loss_and_the_loss_is_reported_in_its_place() {
    let (kernel, target) = (FakeKernel::default(), Target::start());
    let mut tracer = tracer(&kernel);
    look(&mut tracer, &target).await;
    kernel.fire(&[BEGIN, END, BEGIN]);
    kernel.state().lost = 2;
    kernel.fire(&[END, BEGIN, END]);
    assert_eq!(story(tracer).await, ["process sh", "gc sh", "lost 2", "gc sh", "exit"]);
}

#[tokio::test]
async fn too_many_open_spans_are_a_loss_and_their_ends_are_no_pauses() {
    let (kernel, target) = (FakeKernel::default(), Target::start());
    let mut tracer = tracer(&kernel);
    look(&mut tracer, &target).await;
    let too_many = OpenSpans::CAPACITY + 1;
    kernel.fire(&vec![BEGIN; too_many]);
    kernel.fire(&[END, END, BEGIN, END]);
    let loss = format!("lost {too_many}");
    assert_eq!(story(tracer).await, ["process sh", &loss, "gc sh", "exit"]);
}

#[tokio::test]
async fn probes_are_kept_across_an_exec_unless_it_has_orphaned_them() {
    for (is_orphaned, attachments) in [(false, 1), (true, 2)] {
        let (kernel, mut target) = (FakeKernel::default(), Target::start());
        let mut tracer = tracer(&kernel);
        look(&mut tracer, &target).await;
        kernel.fire(&[BEGIN, END]);
        assert!(tracer.read_hits(clock::now(), 10));

        target.exec();
        kernel.state().attached[0].1.store(!is_orphaned, SeqCst);
        if is_orphaned {
            tracer.review();
        } else {
            tracer.look_at(&target.process, Occasion::Change);
        }
        assert!(tracer.is_tracing_any());
        assert!(tracer.next_outcome().await.attached.is_empty());
        kernel.fire(&[BEGIN, END]);
        let mut expected = vec!["process sh", "gc sh", "process cat", "gc cat", "exit"];
        if is_orphaned {
            expected.insert(3, "gap interruption");
        }
        assert_eq!(story(tracer).await, expected);
        assert_eq!(kernel.probes_in_place(), vec![false; attachments]);
    }
}

#[tokio::test]
async fn a_starting_runtime_is_tried_again_and_a_refused_one_is_not() {
    let (kernel, target) = (FakeKernel::default(), Target::start());
    let mut tracer = tracer(&kernel);
    kernel.state().mishaps.extend([Mishap::Starting, Mishap::Refused]);
    assert!(look(&mut tracer, &target).await.failures.is_empty());
    assert!(tracer.may_trace_any() && !tracer.is_tracing_any() && !tracer.has_settled());

    tracer.review();
    let failures = tracer.next_outcome().await.failures;
    let expected =
        format!("cannot trace custom in process {} (sh): the kernel says no", target.process.pid());
    assert_eq!(failures.iter().map(|error| format!("{error:#}")).collect::<Vec<_>>(), [expected]);
    tracer.review();
    assert!(!tracer.may_trace_any() && tracer.has_settled());
    assert!(story(tracer).await.is_empty());
}

#[tokio::test]
async fn a_blocked_look_delays_no_other_and_its_probes_go_if_its_process_has() {
    let (kernel, slow, other) = (FakeKernel::default(), Target::start(), Target::start());
    let (mut tracer, barrier) = (tracer(&kernel), Arc::new(Barrier::new(2)));
    kernel.state().mishaps.push_back(Mishap::Blocked(barrier.clone()));
    tracer.look_at(&slow.process, Occasion::Change);
    barrier.wait();

    assert_eq!(look(&mut tracer, &other).await.process.pid(), other.process.pid());
    kernel.fire(&[BEGIN, END]);
    tracer.forget(slow.process.pid(), None);
    barrier.wait();
    assert_eq!(story(tracer).await, ["process sh", "gc sh", "exit"]);
    assert_eq!(kernel.probes_in_place(), [false, false]);
}
