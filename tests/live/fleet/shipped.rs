//! The commands of the unit and the DaemonSet, in what systemd and the kubelet would give them.
//! The last `--listen` counts, so a test adds one that is on loopback.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
};

use serde_json::{Value, from_value};
use ugc_tests::{
    Child, Fields, command,
    namespace::{Namespace, child_of},
    run, scratch, ugc, wrapped,
};

use crate::{PYTHON, prometheus::contrib};

pub fn yaml(name: &str) -> Value {
    let to_json = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1]))))";
    run(&mut command!(PYTHON, "-c", to_json, contrib(name))).parse().unwrap()
}

/// Makes a folder under a `/var/lib` that is the namespace's own, unless that was done before.
fn make_state(namespace: &Namespace, folder: &str, mode: &str) {
    assert!(folder.starts_with("/var/lib/"), "{folder}");
    let script = format!(
        "test -e /var/lib/own || {{ mount -t tmpfs none /var/lib && mkdir -m {mode} /var/lib/own {folder}; }}"
    );
    run(&mut namespace.inside(&command!("sh", "-c", script)));
}

pub fn unit(namespace: &Namespace) -> Command {
    let unit = fs::read_to_string(contrib("ugc.service")).unwrap();
    let setting = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    let state = format!("/var/lib/{}", setting("StateDirectory="));
    make_state(namespace, &state, setting("StateDirectoryMode="));
    let capabilities = setting("CapabilityBoundingSet=").replace("CAP_", ",+").replace(' ', "");
    let bounds = format!("--bounding-set=-all{}", capabilities.to_lowercase());
    let command = ugc(setting("ExecStart=/usr/local/bin/ugc "));
    namespace.inside(&wrapped(&["setpriv", "--no-new-privs", &bounds], &command))
}

fn pod() -> Value {
    yaml("daemonset.yml")["spec"]["template"]["spec"].take()
}

/// The words of `runtime` come before ugc's.
pub fn daemon_set(namespace: &Namespace, runtime: &[&str]) -> Command {
    let pod = pod();
    make_state(namespace, pod["volumes"][1]["hostPath"].text("path"), "755");
    let arguments: Vec<String> = from_value(pod["containers"][0]["args"].clone()).unwrap();
    namespace.inside(&wrapped(&[&["env"], runtime].concat(), ugc("").args(arguments)))
}

#[test]
fn the_unit_is_valid() {
    let (dir, unit) = (scratch(), fs::read_to_string(contrib("ugc.service")).unwrap());
    let path = dir.path().join("ugc.service");
    fs::write(&path, unit.replace("/usr/local/bin/ugc", ugc("").get_program().to_str().unwrap()))
        .unwrap();
    // systemd warns of a unit that all may write, or not all read, as some umasks leave it.
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    let verified = Child::spawn(&mut command!("systemd-analyze", "verify", path)).finish();
    assert_eq!(verified.succeeded().stderr, "");
}

#[test]
fn the_daemon_set_is_ready_over_ipv6_and_over_ipv4() {
    let (namespace, container) = (Namespace::create(), &pod()["containers"][0]);
    // A network of its own, which has only loopback.
    let network = ["unshare", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"];
    let mut tracer = Child::spawn(&mut daemon_set(&namespace, &network));
    tracer.wait_for_stderr("serving");

    let inside = format!("--net=/proc/{}/ns/net", child_of(tracer.pid()));
    let (port, probe) = (&container["ports"][0]["containerPort"], &container["readinessProbe"]);
    for host in ["::1", "127.0.0.1"] {
        let get = format!(
            "import http.client; server = http.client.HTTPConnection('{host}', {port}); \
             server.request('GET', {}); print(server.getresponse().status)",
            probe["httpGet"]["path"]
        );
        assert_eq!(run(&mut command!("nsenter", &inside, PYTHON, "-c", get)), "200\n");
    }
}
