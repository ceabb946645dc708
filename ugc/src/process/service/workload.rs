//! The workload that a pod belongs to, and the service that a container of it is.
//!
//! Both follow from names alone. What else is on the node changes as pods start, and would rename a
//! service while it runs. Paths in the comments are those of Kubernetes' source.

/// The characters of a random suffix (apimachinery's `pkg/util/rand`).
const RANDOM_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
/// What the digits of a template's hash become in it (`ComputeHash` in `pkg/controller`).
const HASH_ALPHABET: &str = "456789bcdf";
/// A generated name is a base, cut to this length, and five random characters (apiserver's
/// `pkg/storage/names`).
const MAX_BASE_LENGTH: usize = 58;
const RANDOM_LENGTH: usize = 5;
/// Words that pass for a random suffix.
const WORDS: [&str; 3] = ["https", "mqtts", "smtps"];
/// Names that say of a container only that it is its pod's main one.
const MAIN_CONTAINERS: [&str; 4] = ["app", "application", "main", "server"];

/// `None` if no controller would name a pod so.
pub fn of_pod(pod: &str) -> Option<&str> {
    let Some(base) = generated_base(pod) else { return without_last(pod, is_ordinal) };
    let workload = match base.strip_suffix('-') {
        Some(owner) => without_last(owner, is_hash).unwrap_or_else(|| of_job(owner)),
        // The cut may have left any part of a hash or a time.
        None => {
            let is_remnant = |word: &str| is_made_of(word, HASH_ALPHABET) || is_number(word);
            without_last(base, is_remnant).unwrap_or(base)
        }
    };
    Some(workload)
}

/// The kubelet appends its node's name (`pkg/kubelet/config`). By default that is the host's, with
/// or without a domain.
pub fn of_static_pod<'a>(pod: &'a str, host: &str) -> Option<&'a str> {
    let (workload, domain) = pod.rsplit_once(&format!("-{}", host.split('.').next()?))?;
    (domain.is_empty() || domain.starts_with('.')).then_some(workload)
}

/// A container that is named after its workload, or a part of that, is the workload's own.
pub fn service(workload: &str, container: Option<&str>) -> String {
    let is_main = |container: &&str| {
        MAIN_CONTAINERS.contains(container)
            || format!("-{workload}-").contains(&format!("-{container}-"))
    };
    match container.filter(|container| !is_main(container)) {
        Some(container) => format!("{workload}/{container}"),
        None => workload.into(),
    }
}

fn generated_base(pod: &str) -> Option<&str> {
    let (base, suffix) = pod.split_at_checked(pod.len().checked_sub(RANDOM_LENGTH)?)?;
    let is_random = is_made_of(suffix, RANDOM_ALPHABET) && !WORDS.contains(&suffix);
    let is_base = match base.len() {
        ..MAX_BASE_LENGTH => base.ends_with('-'),
        length => length == MAX_BASE_LENGTH,
    };
    (is_random && is_base).then_some(base)
}

/// A CronJob appends the minutes since 1970 to its Job's name, and an indexed Job then the index to
/// its pod's (`pkg/controller/cronjob`, `pkg/controller/job`). A DaemonSet and a plain Job add
/// nothing.
fn of_job(owner: &str) -> &str {
    let is_minutes = |word: &str| is_number(word) && word.len() == 8;
    let job = without_last(owner, is_ordinal).unwrap_or(owner);
    without_last(job, is_minutes).unwrap_or(job)
}

fn without_last(name: &str, is_generated: impl Fn(&str) -> bool) -> Option<&str> {
    let (rest, word) = name.rsplit_once('-')?;
    is_generated(word).then_some(rest)
}

/// That of a Deployment's ReplicaSet. It has 32 bits, so only one in 40,000 is shorter.
fn is_hash(word: &str) -> bool {
    is_made_of(word, HASH_ALPHABET) && (6..=10).contains(&word.len())
}

/// That of a StatefulSet's pod, or a Job's index. A longer number is more likely a date or an id.
fn is_ordinal(word: &str) -> bool {
    word == "0" || (is_number(word) && word.len() <= 4)
}

fn is_number(word: &str) -> bool {
    is_made_of(word, "0123456789") && !word.starts_with('0')
}

fn is_made_of(word: &str, alphabet: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| alphabet.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_controllers_pod_has_its_workload() {
        for (pod, workload) in [
            ("cart-7d9f8c6b5-x2k4z", "cart"),
            ("api-2-456789456-24567", "api-2"),
            ("cart-db-5f6b7c8d9f-bbbbb", "cart-db"),
            ("kafka-0", "kafka"),
            ("shard-3-12", "shard-3"),
            ("fluent-bit-x2k4z", "fluent-bit"),
            ("backup-db-x2k4z", "backup-db"),
            ("render-17-x2k4z", "render"),
            ("report-2-29983872-x2k4z", "report-2"),
            ("report-29983872-3-x2k4z", "report"),
        ] {
            assert_eq!(of_pod(pod), Some(workload), "{pod}");
        }
    }

    #[test]
    fn a_name_that_only_looks_generated_is_left_whole() {
        for pod in
            ["my-nginx", "proxy-https", "web-01", "dump-20270102", "x2k4z", "a-bx2k4z", "é-é"]
        {
            assert_eq!(of_pod(pod), None, "{pod}");
        }
    }

    #[test]
    fn a_name_that_is_cut_has_the_same_workload_after_each_rollout_and_run() {
        for length in 1..70 {
            let name = "a".repeat(length);
            for added in ["", "-7d9f8c6b5", "-5f6b7c8d9f", "-29983872", "-30000000"] {
                let base = format!("{name}{added}-");
                let pod = format!("{}x2k4z", &base[..base.len().min(MAX_BASE_LENGTH)]);
                assert_eq!(of_pod(&pod), Some(&name[..length.min(MAX_BASE_LENGTH)]), "{pod}");
            }
        }
    }

    #[test]
    fn a_static_pod_loses_its_nodes_name() {
        for (pod, host, workload) in [
            ("etcd-master-1", "master-1", Some("etcd")),
            ("etcd-master-1", "master-1.example.org", Some("etcd")),
            ("kube-proxy-ip-10-0-0-1.ec2.internal", "ip-10-0-0-1", Some("kube-proxy")),
            ("etcd-master-12", "master-1", None),
        ] {
            assert_eq!(of_static_pod(pod, host), workload, "{pod}");
        }
    }

    #[test]
    fn a_sidecar_is_a_service_of_its_own() {
        for (workload, container, expected) in [
            ("cart", "cart", "cart"),
            ("cart", "app", "cart"),
            ("shop-cart-v2", "cart", "shop-cart-v2"),
            ("cart", "istio-proxy", "cart/istio-proxy"),
            ("cart", "cart-metrics", "cart/cart-metrics"),
            ("cartography", "cart", "cartography/cart"),
        ] {
            assert_eq!(service(workload, Some(container)), expected);
        }
    }
}
