//! The names of services, from each of their sources, and choosing by them.

mod kubernetes;

use std::{fs, process::Command};

use serde_json::{Value, json};
use ugc_tests::{
    Cgroup, Child, Fields, Screen, Trace, address_of, attach, command,
    namespace::{Namespace, child_of, interrupt},
    run, scratch,
    servers::get,
    ugc, wait_until,
};

use crate::{PYTHON, obedient, python, tell};

fn python_called(service: &str) -> Command {
    let mut python = obedient(PYTHON);
    python.env("OTEL_SERVICE_NAME", service);
    python
}

#[test]
fn the_environment_comes_before_the_pod_and_that_before_the_unit_and_the_program() {
    let uid = "81e09ae0-12ec-4ec5-94b8-51cda7906370";
    let own = Cgroup::new(&format!("ugc-test-{}", std::process::id()));
    let unit = own.child("billing.service");
    let pod = unit.child(&format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_")));
    let namespace = Namespace::create();
    // The namespace has mounts of its own.
    let kubelet =
        format!("mount -t tmpfs none /var/log && mkdir -p /var/log/pods/prod_cart-0_{uid}");
    run(&mut namespace.inside(&command!("sh", "-c", kubelet)));

    let plain = || obedient(PYTHON);
    let all = [(plain(), &own), (plain(), &unit), (plain(), &pod), (python_called("shop"), &pod)];
    let _running = all.map(|(python, cgroup)| {
        let nsenter = Child::ready(&mut namespace.inside(&python));
        cgroup.add(child_of(nsenter.pid()));
        nsenter
    });
    let trace = Trace::from(interrupt(namespace.ugc("--format json")));
    let mut processes = trace.of_type("process");
    processes.sort_by_key(|process| process.number("pid"));
    let names =
        |process: &&Value| json!(["service", "unit", "pod", "pod_namespace"].map(|n| &process[n]));
    let expected = [
        json!(["obey.py", null, null, null]),
        json!(["billing", "billing.service", null, null]),
        json!(["cart", "billing.service", "cart-0", "prod"]),
        json!(["shop", "billing.service", "cart-0", "prod"]),
    ];
    assert_eq!(Vec::from_iter(processes.iter().map(names)), expected);
}

#[test]
fn match_chooses_by_service_or_command_line_also_among_later_processes() {
    let namespace = Namespace::create();
    let start = |python| Child::ready(&mut namespace.inside(&python));
    let mut with_argument = python_called("mail");
    with_argument.arg("--for=shop");
    let mut all = vec![start(python_called("shop")), start(python_called("blog"))];
    let mut tracer = namespace.ugc("--format json --match shop");
    all.extend([start(python_called("wiki")), start(with_argument)]);
    tracer.wait_for(r#""service":"mail""#);
    all.iter_mut().for_each(|python| tell(python, "gc.collect()"));

    let trace = Trace::from(interrupt(tracer));
    let services = trace.of_type("process").into_iter().map(|process| process.text("service"));
    // A late Python may be caught in the minor collections of its start.
    let full = trace.pauses().into_iter().filter(|pause| pause["generation"] == 2);
    assert_eq!((Vec::from_iter(services), full.count()), (vec!["shop", "mail"], 2));

    let other = python();
    let refused = Child::spawn(&mut ugc(&format!("--match shop {}", other.pid()))).finish();
    refused.assert_failed(1, &["\"shop\"", "--list"]);
}

#[test]
fn each_output_has_the_service_and_none_has_a_secret() {
    let mut target = Child::ready(python_called("shop").arg("--key=hunter2").env("KEY", "hunter2"));
    let mut outputs = vec![run(&mut ugc(&format!("--list -v {}", target.pid())))];
    for options in ["-x -v", "-S", "--format json", "--format html"] {
        let tracer = attach(&target, &format!("-n 1 {options}"));
        tell(&mut target, "gc.collect()");
        let finished = tracer.finish().succeeded();
        outputs.push(finished.stdout + &finished.stderr);
    }
    let mut tracer = attach(&target, "--listen 0");
    outputs.push(get(&address_of(&mut tracer), "/metrics").unwrap());
    outputs.push(Screen::running(&ugc(&format!("--top {}", target.pid()))).wait_for(" rss "));
    for output in outputs {
        assert!(output.contains("shop") && !output.contains("hunter2"), "{output}");
    }
}

/// Starts a program that prints `ready`, and returns its service. No output may have `hunter2`.
fn service_of(program: &mut Command) -> String {
    let target = Child::ready(program);
    let json = run(&mut ugc(&format!("--format json -d 0.01 {}", target.pid())));
    let mut tracer = attach(&target, "--listen 0");
    let metrics = get(&address_of(&mut tracer), "/metrics").unwrap();
    let listed = run(&mut ugc(&format!("--list {}", target.pid())));
    for output in [&json, &metrics, &listed] {
        assert!(!output.contains("hunter2"), "{program:?}: {output}");
    }
    Trace::parse(&json, String::new()).only("process").text("service").to_owned()
}

const WAITING_NODE: &str = "console.log('ready'); process.stdin.resume()";

#[test]
fn no_code_option_or_title_names_a_service() {
    let ruby = "BEGIN { puts 'ready'; $stdout.flush } # hunter2";
    let python = "print('ready'); input() # hunter2";
    let php = "echo 'ready', PHP_EOL; fgets(STDIN); # hunter2";
    let racket = "(displayln 'ready) (flush-output) (read-line) 'hunter2";
    let gjs = "print('ready'); imports.gi.GLib.usleep(600e6) // hunter2";
    let titled = |title| format!("process.title = '{title}'; {WAITING_NODE}");
    for (mut program, service) in [
        (command!("ruby", "-lane", ruby), "ruby"),
        (command!(PYTHON, "-IBuc", python), "python3"),
        (command!(PYTHON, "-uc", python, "-m", "hunter2"), "python3"),
        (command!("php", "--define", "a=hunter2", "--run", php), "php"),
        (command!("racket", "--eval", racket), "racket"),
        (command!("gjs", "--command", gjs), "gjs"),
        (command!("node", "-e", titled("db://u:hunter2@host/?token=hunter2")), "node"),
    ] {
        assert_eq!(service_of(&mut program), service);
    }
}

#[test]
fn a_script_is_found_after_any_option_and_after_its_process_has_moved() {
    let dir = scratch();
    fs::write(dir.path().join("cart.js"), format!("process.chdir('/'); {WAITING_NODE}")).unwrap();
    let mut node = command!("node", "--dns-result-order", "ipv4first", "cart.js");
    assert_eq!(service_of(node.current_dir(&dir).env("PWD", dir.path())), "cart.js");
}

#[test]
fn a_name_among_the_resource_attributes_is_decoded() {
    let mut python = obedient(PYTHON);
    assert_eq!(
        service_of(python.env("OTEL_RESOURCE_ATTRIBUTES", "service.name=my%20shop")),
        "my shop"
    );
}

#[test]
fn by_service_the_metrics_of_workers_add_up_and_outlive_each_of_them() {
    let [mut first, mut second] = [(); 2].map(|()| Child::ready(&mut python_called("shop")));
    let mut tracer = attach(&first, &format!("--listen 0 --by service {}", second.pid()));
    let address = address_of(&mut tracer);
    let wait_for = |processes: u32, collections: u32| {
        let labels = r#"language="python",service="shop""#;
        let lines = [
            format!("ugc_process_traced{{{labels}}} {processes}\n"),
            format!("ugc_gc_collections_total{{{labels},name=\"gen 2\"}} {collections}\n"),
            format!("ugc_resident_bytes{{{labels}}} "),
        ];
        let has_all = |metrics: &String| lines.iter().all(|line| metrics.contains(line));
        wait_until(&format!("{lines:?}"), || get(&address, "/metrics").filter(has_all))
    };
    tell(&mut first, "gc.collect(); gc.collect()");
    tell(&mut second, "gc.collect()");
    let metrics = wait_for(2, 3);
    assert!(!metrics.contains("pid="), "{metrics}");

    let status = fs::read_to_string(format!("/proc/{}/status", second.pid())).unwrap();
    first.finish();
    let metrics = wait_for(1, 3);
    let number_after = |text: &str, start: &str, word: usize| -> f64 {
        let line = text.lines().find(|line| line.starts_with(start)).unwrap();
        line.split_whitespace().nth(word).unwrap().parse().unwrap()
    };
    let (said, kernels) =
        (number_after(&metrics, "ugc_resident_bytes", 1), number_after(&status, "VmRSS", 1));
    assert!((said / (kernels * 1024.0) - 1.0).abs() < 0.2, "{said} bytes, not {kernels} kB");
}
