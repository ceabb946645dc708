//! Real programs that ugc cannot trace get the true cause, and no advice that cannot help.

use std::{fs, path::Path, process::Command};

use ugc_tests::{
    Child, Fields, build, command, compile,
    namespace::{Namespace, interrupt},
    program, run,
    runtimes::go,
    scratch, trace, ugc, wait_until, wrapped,
};

const USELESS_ADVICE: [&str; 5] = ["add -f", "-l ", "symbols", "stripped", "no known runtime"];

/// Checks the message of each way to point ugc at `target`, which waits for its stdin.
fn assert_refused(target: &mut Command, cause: &str) {
    let running = Child::ready(target);
    let on_pid = ["", "-l ruby", "--list"].map(|options| {
        let finished = Child::spawn(&mut ugc(&format!("{options} {}", running.pid()))).finish();
        assert_eq!(finished.status.code(), Some(1), "{finished:?}");
        finished.stdout + &finished.stderr
    });
    let tracer = ugc("");
    let mut started = wrapped(&[tracer.get_program().to_str().unwrap(), "--"], target);
    let as_command = Child::spawn(&mut started).finish().succeeded().stderr;
    for message in on_pid.iter().chain([&as_command]) {
        assert!(message.contains(cause), "{message}");
        assert!(!USELESS_ADVICE.iter().any(|advice| message.contains(advice)), "{message}");
    }
}

#[test]
fn a_known_runtime_in_32_bits() {
    let dir = scratch();
    let executable = go::compile_program(&dir, "wait.go", "1.26", &["GOARCH=386"]);
    assert_refused(&mut command!(executable), "it is go for 32-bit x86");
}

#[test]
fn a_packed_program_is_traced_once_it_is_unpacked() {
    let (dir, upx) = (scratch(), build("upx/usr/bin/upx-ucl"));
    let executable = dir.path().join("python3");
    fs::copy("/usr/bin/python3", &executable).unwrap();
    let python = || command!(&executable, program("obey.py"));
    run(&mut command!(&upx, "-1", &executable));
    assert_refused(&mut python(), "`upx -d`");

    run(&mut command!(&upx, "-d", &executable));
    let script = "import gc; print('ready', flush=True); input(); gc.collect()";
    assert!(!trace(&mut command!(&executable, "-c", script), "").0.pauses().is_empty());
}

/// Without a PID, ugc runs in a namespace that holds only the target.
fn assert_declined(target: &mut Command, language: &str, cause: &str) {
    assert_refused(target, cause);

    let namespace = Namespace::create();
    let _running = Child::ready(&mut namespace.inside(target));
    let listed = run(&mut namespace.inside(&ugc("--list")));
    assert!(listed.contains(&format!(": {language}\n")) && listed.contains(cause), "{listed}");
    let warnings = interrupt(namespace.ugc("")).succeeded().stderr;
    assert_eq!(warnings.matches(cause).count(), 1, "{warnings}");

    // The verdict on another process stands, and does not pass over this one.
    let _python =
        Child::ready(&mut namespace.inside(&command!("/usr/bin/python3", program("obey.py"))));
    let verdict = run(&mut namespace.inside(&ugc("--brief -d 1")));
    assert!(verdict.contains(&format!("Not judged: {language} in ")), "{verdict}");
    assert!(verdict.contains("Too little was seen to judge"), "{verdict}");
}

#[test]
fn erlang_is_recognised_and_not_traced() {
    let script = r#"io:format("ready~n"), io:get_line(""), halt()."#;
    let mut erlang = command!("erl", "-noshell", "-eval", script);
    assert_declined(&mut erlang, "erlang", "Erlang's VM, which collects so often");
}

#[test]
fn luajit_is_recognised_and_not_traced() {
    let mut luajit = command!("luajit", "-e", "print('ready') io.flush() io.read()");
    assert_declined(&mut luajit, "luajit", "LuaJIT, which collects so often");
}

/// Google's Closure Compiler, which says that it is waiting once it has started.
#[test]
fn a_native_image_of_graalvm_is_recognised_and_not_traced() {
    let script = r#"exec "$0" 2> >(exec sed -u 's/waiting/ready/')"#;
    let mut compiler = command!("bash", "-c", script, build("graalvm/compiler"));
    assert_declined(&mut compiler, "graalvm", "a native image of GraalVM");
}

/// A shell that has loaded `library`.
fn host_of(library: &Path) -> Command {
    let preload = format!("LD_PRELOAD={}", library.display());
    command!("env", preload, "sh", "-c", "echo ready; read line; true")
}

#[test]
fn native_aot_is_recognised_and_not_traced() {
    let library = build("native-aot/linux-x64/Microsoft.JavaScript.NodeApi.node");
    assert_declined(&mut host_of(&library), "native-aot", "compiled with Native AOT");
}

#[test]
fn mono_is_recognised_and_not_traced() {
    let script = r#"Console.WriteLine("ready"); Console.ReadLine();"#;
    let mut mono = command!("mono", "/usr/lib/mono/4.5/csharp.exe", "-e", script);
    assert_declined(&mut mono, "mono", "it is Mono");
}

/// OpenJ9 is not packaged where the tests can pin it.
#[test]
fn openj9_is_recognised_and_not_traced() {
    let dir = scratch();
    let library = compile(&dir, "openj9.c", &["-shared", "-fPIC"]);
    assert_declined(&mut host_of(&library), "openj9", "it is OpenJ9");
}

/// Debian 12's. It is only unpacked, because nothing here is to start a sandbox.
const RUNSC: &str = "runsc=0.0~20221219.0-2+b3";

#[test]
fn gvisor_gets_no_probe_though_it_is_written_in_go() {
    let dir = scratch();
    let unpack =
        format!("apt-get download {RUNSC} && dpkg-deb --extract runsc_*.deb . && mkfifo log");
    run(command!("sh", "-c", unpack).current_dir(&dir));
    let runsc = dir.path().join("usr/bin/runsc");
    // It waits for a reader of its log, before it does anything else.
    let waiting = Child::spawn(command!(&runsc, "--log", "log", "help").current_dir(&dir));
    let pid = waiting.pid();
    wait_until("runsc has mapped its code", || {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        maps.lines().any(|line| line.contains("r-xp") && line.ends_with("runsc")).then_some(())
    });

    let cause = "it is gVisor";
    for options in ["", "-l go", "-l ruby", "--begin collect", "--begin runtime.gcStart"] {
        let finished = Child::spawn(&mut ugc(&format!("-d 1 {options} {pid}"))).finish();
        finished.assert_failed(1, &[cause]);
        let as_command = Child::spawn(ugc(options).arg("--").arg(&runsc).arg("--version")).finish();
        assert!(as_command.succeeded().stderr.contains(cause), "{options}");
    }
    let listed = Child::spawn(&mut ugc(&format!("--list {pid}"))).finish().stdout;
    assert!(listed.contains(": gvisor\n") && listed.contains(cause), "{listed}");
    assert!(!listed.contains(": go"), "{listed}");
}

#[test]
fn luajit_inside_another_runtime_is_no_failure() {
    let script = "import ctypes, gc; ctypes.CDLL('libluajit-5.1.so.2'); \
                  print('ready', flush=True); input(); gc.collect()";
    let python = || command!("/usr/bin/python3", "-c", script);
    let waiting = Child::ready(&mut python());
    let listed = run(&mut ugc(&format!("--list {}", waiting.pid())));
    assert!(listed.contains(": python 3") && listed.contains(": luajit\n"), "{listed}");

    let (trace, _) = trace(&mut python(), "");
    assert!(!trace.pauses().is_empty() && trace.stderr.contains("is not traced: it is LuaJIT"));
    assert!(trace.only("gap").text("text").contains("it is LuaJIT"));
}

/// An emulator maps such code, and only reads it.
#[test]
fn code_for_another_cpu_gets_no_probe() {
    let script = "import mmap, sys; file = open(sys.argv[1]); \
                  code = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC); \
                  print('ready', flush=True); input()";
    let php = build("arm64/trixie/usr/bin/php8.4");
    let target = Child::ready(&mut command!("/usr/bin/python3", "-c", script, php));
    let finished = Child::spawn(&mut ugc(&format!("-l php {}", target.pid()))).finish();
    finished.assert_failed(1, &["built for arm64", "emulator"]);
}
