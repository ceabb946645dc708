//! Container engines name a container's cgroup after its id.

/// The innermost container id in the text of `/proc/PID/cgroup`.
pub fn id(cgroups: &str) -> Option<&str> {
    let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|b| b.is_ascii_hexdigit());
    cgroups.lines().find_map(|line| line.rsplit(['/', '-', '.', ':']).find(is_id))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ids_are_found_as_each_engine_writes_them() {
        let id = "0123456789abcdef".repeat(4);
        for cgroups in [
            format!("4:memory:/\n1:cpu:/docker/{id}\n"),
            format!("0::/system.slice/docker-{id}.scope\n"),
            format!("0::/kubepods.slice/kubepods-pod12_34.slice/cri-containerd-{id}.scope\n"),
            format!("0::/machine.slice/libpod-{id}.scope/container\n"),
            format!("0::/docker/{}/kubepods/crio-{id}\n", "f".repeat(64)),
        ] {
            assert_eq!(super::id(&cgroups), Some(&*id), "{cgroups}");
        }
        assert_eq!(super::id("0::/user.slice/session-3.scope\n"), None);
    }
}
