//! A probe goes only where it was planned, and one that is not there is noticed.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, attach, command, compile, harm,
    namespace::{Namespace, interrupt},
    run, scratch, ugc, wait_until, wrapped,
};

use crate::{host::python_in, python, tell};

/// Lets `marksweep.c` run to its end. Returns how many collections it has logged.
fn collections_of(mut target: Child) -> usize {
    target.send("go");
    target.finish().succeeded().stdout.matches("operation collect").count()
}

struct LoopDevice(String);

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = command!("losetup", "--detach", &self.0).status();
    }
}

#[test]
fn builds_with_one_device_inode_size_and_time_each_get_their_own_plan() {
    const FILE_BYTES: u64 = 1 << 16;
    let (dir, namespace) = (scratch(), Namespace::create());
    let [tree, image, disk, mounted] =
        ["tree", "image", "disk", "mounted"].map(|it| dir.path().join(it));
    [&tree, &mounted].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    File::create(&disk).unwrap().set_len(4 * FILE_BYTES).unwrap();
    let device = LoopDevice(run(&mut command!("losetup", "--find", "--show", &disk)).trim().into());
    let inside = |command| run(&mut namespace.inside(&command));
    let mut tracer = namespace.ugc("--format json --begin marksweep:collect");
    let (mut logged, mut identities) = (Vec::new(), Vec::new());

    for flag in ["-O2", "-O0", "-Os"] {
        let program = tree.join("marksweep");
        fs::copy(compile(&dir, "marksweep.c", &[flag]), &program).unwrap();
        File::options().write(true).open(&program).unwrap().set_len(FILE_BYTES).unwrap();
        run(&mut command!("mkfs.erofs", "-T0", "-Enoinline_data", &image, &tree));
        run(&mut command!("cp", &image, &device.0));
        inside(command!("mount", "-t", "erofs", "-o", "ro", &device.0, &mounted));
        identities.push(inside(command!("stat", "-c", "%d %i %s %Z", mounted.join("marksweep"))));

        let target = Child::ready(&mut namespace.inside(&command!(mounted.join("marksweep"))));
        tracer.wait_for(r#""type":"process""#);
        logged.push(collections_of(target));
        tracer.wait_for(r#""type":"exit""#);
        let unmount = || namespace.inside(&command!("umount", "--quiet", &mounted)).output();
        wait_until("ugc has let go of the image", || {
            unmount().unwrap().status.success().then_some(())
        });
    }

    assert!(identities.iter().all(|identity| *identity == identities[0]), "{identities:?}");
    let trace = Trace::from(interrupt(tracer));
    let pauses = trace.pauses();
    let of = |process: &serde_json::Value| {
        pauses.iter().filter(|it| it["pid"] == process["pid"]).count()
    };
    assert_eq!(Vec::from_iter(trace.of_type("process").into_iter().map(of)), logged);
}

#[test]
fn a_program_that_overlayfs_has_copied_up_is_refused() {
    let dir = scratch();
    let program = compile(&dir, "marksweep.c", &[]);
    let script = "mount -t tmpfs none \"$1\" && cd \"$1\" && mkdir lower upper work merged \
        && cp /dev/fd/3 lower/program && chmod +x lower/program \
        && mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged \
        && cd merged && exec ./program 3<&-";
    let script = format!("exec 3<{program:?}; {script}");
    let shell = command!("sh", "-c", script, "sh", dir.path());
    let target = Child::ready(&mut wrapped(&["unshare", "--mount"], &shell));
    attach(&target, "--begin collect").end_with(Signal::SIGINT).succeeded();

    let running = format!("/proc/{}/cwd/program", target.pid());
    fs::set_permissions(Path::new(&running), Permissions::from_mode(0o700)).unwrap();
    let refused =
        Child::spawn(&mut ugc(&format!("-d 1 --begin collect {}", target.pid()))).finish();
    refused.assert_failed(1, &["no breakpoint", "overlayfs", "restart"]);
    assert!(collections_of(target) > 0);
}

/// A Python whose code, from `start` to `end`, is writable.
fn python_with_writable_code() -> Child {
    let mut target = python();
    for line in [
        "import ctypes; protect = ctypes.CDLL(None).mprotect",
        "code = next(line for line in open('/proc/self/maps') if 'r-xp' in line).split()[0]",
        "start, end = (int(address, 16) for address in code.split('-'))",
        "assert protect(ctypes.c_void_p(start), end - start, 7) == 0",
    ] {
        tell(&mut target, line);
    }
    target
}

#[test]
fn writable_code_is_refused() {
    let target = python_with_writable_code();
    let refused = Child::spawn(&mut ugc(&format!("-d 1 {}", target.pid()))).finish();
    refused.assert_failed(1, &["writable", "restart"]);
}

#[test]
fn an_instruction_that_was_patched_in_memory_gets_no_probe() {
    let mut target = python_with_writable_code();
    // A jump, as an agent writes to hook a function.
    tell(&mut target, "ctypes.memmove(ctypes.pythonapi.PyGC_Collect, b'\\xe9\\0\\0\\0\\0', 5)");
    tell(&mut target, "assert protect(ctypes.c_void_p(start), end - start, 5) == 0");
    let options = format!("-d 1 --begin PyGC_Collect {}", target.pid());
    Child::spawn(&mut ugc(&options)).finish().assert_failed(1, &["patched in memory"]);
}

#[test]
fn a_breakpoint_that_a_debugger_erases_is_set_again() {
    let dir = scratch();
    let target = Child::ready(&mut command!(compile(&dir, "marksweep.c", &[])));
    let pid = target.pid().to_string();
    let mut gdb = command!("gdb", "--quiet", "--nx", "--readnever", "--pid", &pid);
    gdb.args(["-ex", "set breakpoint always-inserted on", "-ex", "break *collect"]);
    let mut debugger = Child::spawn(gdb.env_remove("DEBUGINFOD_URLS"));
    debugger.wait_for("Breakpoint 1");
    wait_until("gdb has set it", || harm::has_breakpoints(target.pid()).then_some(()));
    let mut tracer = attach(&target, "--format json --begin collect");
    debugger.finish().succeeded();

    assert!(tracer.wait_for_stderr("lost its breakpoints").contains("missed"));
    let logged = collections_of(target);
    assert_eq!(Trace::from(tracer.finish()).pauses().len(), logged);
}

#[test]
fn a_read_error_is_reported_and_does_not_outlast_its_cause() {
    let (dir, namespace) = (scratch(), Namespace::create());
    let (library, flag) =
        (compile(&dir, "failing_reads.c", &["-shared", "-fPIC"]), dir.path().join("flag"));
    fs::write(&flag, "").unwrap();
    let (mut target, pid) = python_in(&namespace);
    let [preload, fail] = [("LD_PRELOAD", &library), ("FAIL_WHILE", &flag)]
        .map(|(name, path)| format!("{name}={}", path.display()));
    let failing = wrapped(&["env", &preload, &fail], &ugc("--format json"));
    let mut tracer = Child::spawn(&mut namespace.inside(&failing));
    let warning = tracer.wait_for_stderr(&format!("process {pid} "));
    assert!(warning.contains("may be missed") && warning.contains("Input/output"), "{warning}");

    fs::remove_file(flag).unwrap();
    tracer.wait_for(r#""type":"process""#);
    tell(&mut target, "gc.collect()");
    assert_eq!(Trace::from(interrupt(tracer)).only("gc").number("pid"), pid);
}

#[test]
fn a_launcher_gives_way_to_the_service_that_it_starts() {
    let mut target = python();
    let mut tracer = attach(&target, "--format json");
    tracer.wait_for(r#""service":"obey.py""#);
    for service in ["cart", "shop"] {
        let environment = format!("{{'OTEL_SERVICE_NAME': {service:?}}}");
        target.send(&format!(
            "os.execve(sys.executable, [sys.executable, *sys.argv], {environment})"
        ));
        target.wait_for("ready");
        tracer.wait_for(&format!(r#""service":"{service}""#));
    }
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    assert_eq!((trace.of_type("process").len(), trace.of_type("exit").len()), (3, 1));
}
