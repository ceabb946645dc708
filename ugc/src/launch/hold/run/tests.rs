use libc::{PROT_EXEC, PROT_NONE, SYS_close, SYS_mmap, SYS_mprotect, SYS_write};

use super::*;

const LOADER: Range<u64> = 0x1000..0x2000;
const DLOPEN: Traits = Traits { calls_dlopen: true, ..PLAIN };
const PLAIN: Traits =
    Traits { is_launcher: false, is_sanitized: false, calls_dlopen: false, calls_ptrace: false };
const OWN_CALL: SystemCall =
    SystemCall { number: SYS_write, arguments: [0; 6], address: 0x9000, is_from_main_thread: true };

fn loader_call(number: i64, first: u64, protection: i32) -> SystemCall {
    SystemCall {
        number,
        arguments: [first, 0, protection as u64, 0, 3, 0],
        address: LOADER.start,
        ..OWN_CALL
    }
}

fn library() -> [SystemCall; 3] {
    [
        loader_call(SYS_mmap, 0, PROT_EXEC),
        loader_call(SYS_mprotect, 0, PROT_NONE),
        loader_call(SYS_close, 3, 0),
    ]
}

fn reports(run: &mut Run, calls: &[SystemCall]) -> Vec<bool> {
    calls.iter().map(|call| run.need_before(call) == Some(Need::Report)).collect()
}

fn executed(traits: Traits, verdict: Verdict) -> Run {
    let mut run = Run::after_exec(Some(Program::default()));
    run.learn(Cause::Exec, verdict, Some(Inspection { traits, loader: Some(LOADER) }));
    run
}

/// How many of the program's own calls are stepped, and what happens then.
fn steps(mut run: Run, programs: &mut Programs) -> (u32, Pace) {
    run.end_start();
    let mut count = 0;
    while run.pace(programs) == Pace::Step {
        run.need_before(&OWN_CALL);
        count += 1;
    }
    (count, run.pace(programs))
}

#[test]
fn a_start_may_end_at_any_call_of_the_main_thread_from_outside_the_loader() {
    let mut run = executed(PLAIN, Verdict::NoRuntime);
    let other_thread = SystemCall { is_from_main_thread: false, ..OWN_CALL };
    assert_eq!(library().map(|call| run.need_before(&call)), [None; 3]);
    assert_eq!(run.need_before(&other_thread), None);
    assert_eq!(run.need_before(&OWN_CALL), Some(Need::StartCheck));
}

#[test]
fn all_linked_libraries_are_reported_at_once_before_any_runs() {
    let mut run = executed(PLAIN, Verdict::NoRuntime);
    let relocation = loader_call(SYS_mprotect, 0, libc::PROT_READ);
    assert_eq!(reports(&mut run, &[library(), library()].concat()), [false; 6]);
    assert_eq!(reports(&mut run, &[relocation; 2]), [true, false]);
}

#[test]
fn a_late_library_is_reported_when_its_own_descriptor_is_closed() {
    let mut run = executed(DLOPEN, Verdict::NoRuntime);
    run.end_start();
    assert_eq!(run.pace(&mut Programs::default()), Pace::Step);
    let [map, _, close] = library();
    assert_eq!(
        reports(&mut run, &[map, loader_call(SYS_close, 4, 0), close]),
        [false, false, true]
    );
}

#[test]
fn a_start_that_never_ends_is_not_stepped_for_ever() {
    let mut run = executed(PLAIN, Verdict::NoRuntime);
    reports(&mut run, &[OWN_CALL; MAX_START_CHECKS as usize + 1]);
    assert_eq!(run.pace(&mut Programs::default()), Pace::Run);
}

#[test]
fn only_programs_that_may_load_a_runtime_are_stepped_beyond_their_start() {
    let launcher = Traits { is_launcher: true, ..DLOPEN };
    let (sanitized, debugger) =
        (Traits { is_sanitized: true, ..DLOPEN }, Traits { calls_ptrace: true, ..DLOPEN });
    for (traits, verdict, expected, is_plain_afterwards) in [
        (PLAIN, Verdict::NoRuntime, (0, Pace::Run), true),
        (PLAIN, Verdict::Unknown, (0, Pace::Run), false),
        (DLOPEN, Verdict::NoRuntime, (500, Pace::Run), true),
        (launcher, Verdict::NoRuntime, (5000, Pace::Run), false),
        (launcher, Verdict::Runtime, (0, Pace::Run), false),
        (sanitized, Verdict::NoRuntime, (0, Pace::LetGo), false),
        (sanitized, Verdict::Runtime, (0, Pace::LetGo), false),
        (debugger, Verdict::NoRuntime, (0, Pace::LetGo), false),
        (debugger, Verdict::Runtime, (0, Pace::Run), false),
        (debugger, Verdict::Unknown, (0, Pace::Run), false),
    ] {
        let mut programs = Programs::default();
        assert_eq!(
            steps(executed(traits, verdict), &mut programs),
            expected,
            "{traits:?}, {verdict:?}"
        );
        assert_eq!(
            programs.is_plain(&Program::default()),
            is_plain_afterwards,
            "{traits:?}, {verdict:?}"
        );
    }
}

#[test]
fn a_program_that_once_loaded_a_runtime_is_a_launcher_from_then_on() {
    let mut programs = Programs::default();
    let mut first = executed(DLOPEN, Verdict::NoRuntime);
    first.end_start();
    assert_eq!(first.pace(&mut programs), Pace::Step);
    first.learn(Cause::Load, Verdict::Runtime, Some(Inspection::default()));
    assert_eq!(first.pace(&mut programs), Pace::Run);
    assert_eq!(steps(executed(DLOPEN, Verdict::NoRuntime), &mut programs), (5000, Pace::Run));
}
