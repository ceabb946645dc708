//! Pods, with the cgroups, folders, links and mounts that the kubelet would make.

use serde_json::Value;
use ugc_tests::{
    Cgroup, Child, Fields, Trace, command,
    namespace::{Namespace, child_of, interrupt},
    run, scratch, ugc, wrapped,
};

use crate::{PYTHON, obedient, tell};

/// How a container's name can be found.
#[derive(Clone, Copy)]
enum Sign {
    /// It has only just started, and has no link yet.
    Mount,
    Link,
}

/// The fields are dropped in this order, so that each cgroup is empty by then.
struct Node {
    namespace: Namespace,
    cgroups: Vec<Cgroup>,
    kubepods: Cgroup,
}

impl Node {
    fn create() -> Self {
        let kubepods = Cgroup::new(&format!("ugc-test-{}", std::process::id()));
        let node = Self { namespace: Namespace::create(), cgroups: Vec::new(), kubepods };
        node.shell("mount -t tmpfs none /var/log && mount -t tmpfs none /var/lib");
        node
    }

    fn shell(&self, script: &str) -> String {
        run(&mut self.namespace.inside(&command!("sh", "-ec", script)))
    }

    /// Starts a Python as a container of `pod`.
    fn start(&mut self, pod: &str, uid: &str, container: &str, sign: Sign) -> Child {
        let id = format!("{:064x}", self.cgroups.len());
        let (logs, own) = (format!("/var/log/pods/prod_{pod}_{uid}"), "/var/lib/kubelet/pods");
        let message = format!("{own}/{uid}/containers/{container}/1a2b3c4d");
        self.shell(&format!(
            "mkdir -p {logs}/{container} /var/log/containers $(dirname {message})
             touch {message} /var/lib/termination-log"
        ));
        let last_step = match sign {
            Sign::Mount => format!("mount --bind {message} /var/lib/termination-log"),
            Sign::Link => format!(
                "ln -s {logs}/{container}/0.log /var/log/containers/{pod}_prod_{container}-{id}.log"
            ),
        };
        let runtime =
            ["unshare", "--mount", "sh", "-c", &format!("{last_step} && exec \"$@\""), "sh"];
        let python =
            Child::ready(&mut self.namespace.inside(&wrapped(&runtime, &obedient(PYTHON))));
        let slice = format!("kubepods-pod{}.slice", uid.replace('-', "_"));
        let cgroup = self.kubepods.child(&format!("{slice}:cri-containerd:{id}"));
        cgroup.add(child_of(python.pid()));
        self.cgroups.push(cgroup);
        python
    }
}

fn uid(number: u32) -> String {
    format!("{number:08x}-12ec-4ec5-94b8-51cda7906370")
}

#[test]
fn a_service_is_a_workloads_container_whichever_started_first() {
    let mut node = Node::create();
    let etcd = format!("etcd-{}", node.shell("uname -n").trim().to_lowercase());
    let containers = [
        ("cart-7d9f8c6b5-x2k4z", uid(1), "istio-proxy", Sign::Mount, "cart/istio-proxy"),
        ("cart-7d9f8c6b5-x2k4z", uid(1), "server", Sign::Mount, "cart"),
        ("cart-5f6b7c8d9f-q8wnp", uid(2), "server", Sign::Link, "cart"),
        ("cart-5f6b7c8d9f-q8wnp", uid(2), "istio-proxy", Sign::Link, "cart/istio-proxy"),
        ("report-29983872-m5tzq", uid(3), "report", Sign::Mount, "report"),
        (&etcd, uid(4).replace('-', ""), "etcd", Sign::Mount, "etcd"),
    ];
    let mut running = Vec::new();
    for (pod, uid, container, sign, _) in &containers {
        running.push(node.start(pod, uid, container, *sign));
        // A ugc that starts at any moment gives the same names.
        let trace = Trace::from(interrupt(node.namespace.ugc("--format json")));
        let mut processes = trace.of_type("process");
        processes.sort_by_key(|process| process.number("pid"));
        let found = processes.iter().map(|it| (it.text("pod"), it.text("service")));
        let expected = containers[..running.len()].iter().map(|it| (it.0, it.4));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    }

    let mut tracer = node.namespace.ugc("-x");
    tell(&mut running[0], "gc.collect()");
    tracer.wait_for(" service=cart/istio-proxy pod=cart-7d9f8c6b5-x2k4z pod_namespace=prod");
}

#[test]
fn two_replicas_are_compared_container_by_container() {
    let dir = scratch();
    let [first, second] = ["x2k4z", "q8wnp"].map(|replica| {
        let (mut node, pod) = (Node::create(), format!("cart-7d9f8c6b5-{replica}"));
        let mut all = ["cart", "logs"].map(|name| node.start(&pod, &uid(1), name, Sign::Mount));
        let tracer = node.namespace.ugc("--format json");
        all.iter_mut().for_each(|python| tell(python, "gc.collect()"));
        let recording = dir.path().join(replica);
        std::fs::write(&recording, interrupt(tracer).succeeded().stdout).unwrap();
        recording
    });
    let answer = run(ugc("--format json --compare").args([first, second]));
    let trace = Trace::parse(&answer, String::new());
    let is_pair = |it: &&Value| it["before"].is_object() && it["after"].is_object();
    let pairs = trace.of_type("comparison").into_iter().filter(is_pair);
    assert_eq!(Vec::from_iter(pairs.map(|it| it.text("service"))), ["prod/cart", "prod/cart/logs"]);
}
