//! The systemd unit of a process and the UID of its pod, from the text of `/proc/PID/cgroup`.

/// Units that only start other programs, so that their names do not identify a service.
const LAUNCHERS: &[&str] = &[
    "anacron",
    "atd",
    "containerd",
    "cron",
    "crond",
    "crio",
    "docker",
    "getty",
    "k3s",
    "kubelet",
    "nomad",
    "pm2",
    "rc-local",
    "runit",
    "serial-getty",
    "ssh",
    "sshd",
    "supervisor",
    "supervisord",
    "user",
];

/// The names in each hierarchy's path, innermost first.
fn paths(cgroups: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    cgroups.lines().filter_map(|line| Some(line.splitn(3, ':').nth(2)?.rsplit('/')))
}

/// The innermost unit, unless that is a scope, such as a login session or a container.
pub fn unit(cgroups: &str) -> Option<String> {
    let is_unit = |name: &&str| name.ends_with(".service") || name.ends_with(".scope");
    let innermost = paths(cgroups).find_map(|mut names| names.find(is_unit))?;
    innermost.ends_with(".service").then(|| innermost.to_owned())
}

/// The name that `systemctl` takes for `unit`, if it is the name of one service.
pub fn service_of(unit: &str) -> Option<String> {
    let name = unit.strip_suffix(".service")?.replace(r"\x2d", "-");
    let template = name.split('@').next()?;
    // pm2 installs a unit for each user, and systemd-run makes up a name that starts with `run-`.
    let is_launcher =
        LAUNCHERS.contains(&template) || ["pm2-", "run-"].iter().any(|p| name.starts_with(p));
    (!is_launcher).then_some(name)
}

/// The kubelet calls a pod's cgroup `podUID`, or under systemd `kubepods-CLASS-podUID.slice`, with
/// underscores for the UID's hyphens.
pub fn pod_uid(cgroups: &str) -> Option<String> {
    let words = paths(cgroups).flatten().flat_map(|name| name.split(['.', ':']));
    let mut uids = words.filter_map(|word| Some(word.rsplit_once("pod")?.1.replace('_', "-")));
    // A static pod's UID is a hash, without hyphens.
    uids.find(|uid| {
        matches!(uid.len(), 32 | 36) && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_names_a_service_unless_it_runs_others() {
        for (cgroups, service) in [
            ("0::/system.slice/shop.service\n", Some("shop")),
            ("4:memory:/\n1:name=systemd:/system.slice/shop.service/workers\n", Some("shop")),
            (r"0::/system.slice/system-app.slice/app@eu\x2d1.service", Some("app@eu-1")),
            ("0::/user.slice/user@1000.service/app.slice/shop.service\n", Some("shop")),
            ("0::/user.slice/user@1000.service/app.slice/vte-spawn-1.scope\n", None),
            ("0::/user.slice/user-1000.slice/session-3.scope\n", None),
            ("0::/system.slice/ssh.service\n", None),
            ("0::/system.slice/pm2-deploy.service\n", None),
            ("0::/\n", None),
        ] {
            let found = unit(cgroups).and_then(|unit| service_of(&unit));
            assert_eq!(found.as_deref(), service, "{cgroups}");
        }
    }

    #[test]
    fn a_pods_uid_is_found_under_each_cgroup_driver() {
        let uid = "81e09ae0-12ec-4ec5-94b8-51cda7906370";
        let slice = format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        for cgroups in [
            format!("3:cpu:/kubepods/burstable/pod{uid}/abc\n"),
            format!("0::/kubepods.slice/kubepods-burstable.slice/{slice}/crio-abc.scope\n"),
            format!("0::/../../{slice}/cri-containerd-abc.scope\n"),
            format!("0::/system.slice/containerd.service/{slice}:cri-containerd:abc\n"),
        ] {
            assert_eq!(pod_uid(&cgroups).as_deref(), Some(uid), "{cgroups}");
        }
        assert_eq!(pod_uid(&format!("0::/libpod-{}.scope\n", "a".repeat(64))), None);
    }
}
