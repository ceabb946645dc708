//! The limits of a process's cgroup and of that one's parents, in either version.

use std::{
    fs,
    os::fd::AsRawFd,
    path::{Component, Path, PathBuf},
};

use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs};
use procfs::{Current, Meminfo, process::MountInfo};

use super::{Process, Root};
use crate::record::{Limit, SharedMemory};

/// Version 1 writes "no limit" as the largest multiple of the page size.
const NO_LIMIT: u64 = 1 << 62;
/// Without a limit, many processes may be advised to take more of the host's free memory.
const SHARERS_OF_HOST: u64 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub memory_bytes: Option<u64>,
    /// In CPUs.
    pub cpus: Option<f64>,
    pub host_bytes: Option<u64>,
    /// The cgroup that has the least free under its limit on memory.
    fullest: Option<SharedMemory>,
    /// What the processes of its own cgroup hold.
    held_bytes: Option<u64>,
    host_free_bytes: Option<u64>,
}

impl Limits {
    /// The cgroup or the host, whichever has less free.
    pub fn nearest(&self) -> Option<SharedMemory> {
        let host = self.host_bytes.zip(self.host_free_bytes).map(|(all, free)| SharedMemory {
            limit: Limit::Host,
            limit_bytes: all,
            limit_used_bytes: all.saturating_sub(free),
        });
        self.fullest.into_iter().chain(host).min_by_key(SharedMemory::free_bytes)
    }

    /// How much more a process of this size may take. Its neighbours may be workers that are all
    /// given the same setting, so it gets its share of what is free.
    pub fn spare_bytes(&self, resident_bytes: u64) -> Option<u64> {
        let share = self.held_bytes.map_or(1.0, |held| resident_bytes as f64 / held.max(1) as f64);
        let in_cgroup = self.fullest.map(|it| (it.free_bytes() as f64 * share.min(1.0)) as u64);
        in_cgroup.into_iter().chain(self.host_free_bytes.map(|it| it / SHARERS_OF_HOST)).min()
    }
}

impl Process {
    /// `cgroups` is the text of its `/proc/PID/cgroup`. A ugc in a container may have no mount that
    /// shows that cgroup. The process's own mounts then do, but without its parents.
    pub fn limits(&self, cgroups: &str) -> Limits {
        let own = Self::open(procfs::process::Process::myself().map_or(0, |it| it.pid as u32));
        let lineage = |controller| {
            let mut viewers = own.iter().chain([self]);
            viewers.find_map(|viewer| viewer.lineage(cgroups, controller)).unwrap_or_default()
        };
        let memory = lineage("memory");
        let limited = Vec::from_iter(memory.iter().filter_map(|it| Some((it, it.memory_limit()?))));
        let shared = |&(cgroup, limit_bytes): &(&Cgroup, u64)| SharedMemory {
            limit: Limit::Cgroup,
            limit_bytes,
            limit_used_bytes: cgroup.held_bytes(),
        };
        let host = Meminfo::current().ok();
        Limits {
            host_bytes: host.as_ref().map(|host| host.mem_total),
            memory_bytes: limited.iter().map(|&(_, limit)| limit).min(),
            cpus: lineage("cpu").iter().filter_map(Cgroup::cpu_limit).reduce(f64::min),
            fullest: limited.iter().map(shared).min_by_key(SharedMemory::free_bytes),
            held_bytes: memory.first().filter(|_| !limited.is_empty()).map(Cgroup::held_bytes),
            host_free_bytes: host.and_then(|host| host.mem_available),
        }
    }

    /// The cgroup that `cgroups` names for `controller`, and its parents, in this process's mounts.
    fn lineage(&self, cgroups: &str, controller: &str) -> Option<Vec<Cgroup>> {
        let (root, mounts) = (self.root().ok()?, self.read_text("mountinfo").ok()?);
        let folders = folders(cgroups, &mounts, controller)?;
        Some(folders.into_iter().map(|folder| Cgroup { root: root.clone(), folder }).collect())
    }
}

/// The innermost comes first. A controller of version 1 is not available in version 2.
fn folders(cgroups: &str, mounts: &str, controller: &str) -> Option<Vec<PathBuf>> {
    let path_with = |controller: &str| {
        let mut lines = cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        Some(lines.find(|(names, _)| names.split(',').any(|it| it == controller))?.1)
    };
    let version_1 = path_with(controller);
    let path = Path::new(version_1.or(path_with(""))?);
    let mounts = mounts.lines().filter(|line| line.contains(" - cgroup"));
    let views = mounts.flat_map(MountInfo::from_line).filter_map(|mount| {
        let has_it = match version_1 {
            Some(_) => mount.super_options.contains_key(controller),
            None => mount.fs_type == "cgroup2",
        };
        let inside = path.strip_prefix(&mount.root).ok().filter(|_| has_it)?;
        let is_inside = inside.components().all(|part| part != Component::ParentDir);
        is_inside.then(|| Vec::from_iter(inside.ancestors().map(|it| mount.mount_point.join(it))))
    });
    views.max_by_key(Vec::len)
}

struct Cgroup {
    root: Root,
    folder: PathBuf,
}

impl Cgroup {
    /// A target may have mounted anything over the file.
    fn read(&self, name: &str) -> Option<String> {
        let handle = self.root.handle(&self.folder.join(name)).ok()?;
        let kind = fstatfs(&handle).ok()?.filesystem_type();
        [CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC].contains(&kind).then_some(())?;
        fs::read_to_string(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok()
    }

    fn memory_limit(&self) -> Option<u64> {
        let text = self.read("memory.max").or_else(|| self.read("memory.limit_in_bytes"))?;
        text.trim().parse().ok().filter(|&bytes| bytes < NO_LIMIT)
    }

    fn cpu_limit(&self) -> Option<f64> {
        let version_1 = || Some(self.read("cpu.cfs_quota_us")? + &self.read("cpu.cfs_period_us")?);
        let text = self.read("cpu.max").or_else(version_1)?;
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        Some(numbers.next()?? as f64 / numbers.next()?? as f64)
    }

    /// The memory that the kernel cannot take back when the limit is reached, as it can the cache
    /// of files.
    fn held_bytes(&self) -> u64 {
        let stat = self.read("memory.stat").unwrap_or_default();
        let names: &[_] = match stat.contains("total_rss ") {
            true => &["total_rss", "total_shmem"],
            false => &["anon", "shmem", "kernel_stack", "pagetables", "sock", "slab_unreclaimable"],
        };
        let lines = stat.lines().filter_map(|line| line.split_once(' '));
        lines.filter(|(name, _)| names.contains(name)).flat_map(|(_, it)| it.parse::<u64>()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_sought_in_the_mount_that_shows_most_of_its_parents() {
        let v1 = "1 0 0:1 / /c/cpu rw - cgroup cgroup rw,cpu,cpuacct\n";
        let v2 = |root: &str, at: &str| format!("2 0 0:2 {root} {at} rw - cgroup2 cgroup2 rw\n");
        for (cgroups, mounts, expected) in [
            ("1:cpu,cpuacct:/a\n0::/b\n", v2("/", "/u") + v1, "/c/cpu/a /c/cpu/"),
            ("1:cpuset:/a\n0::/b/c\n", v2("/b/c", "/x") + &v2("/", "/u"), "/u/b/c /u/b /u/"),
            ("0::/../pod\n", v2("/../pod", "/u"), "/u/"),
            ("0::/../pod\n", v2("/", "/u"), ""),
        ] {
            let found = folders(cgroups, &mounts, "cpu").unwrap_or_default();
            let found = Vec::from_iter(found.iter().map(|folder| folder.to_str().unwrap()));
            assert_eq!(found.join(" "), expected);
        }
    }

    #[test]
    fn workers_share_what_is_free() {
        let fullest =
            SharedMemory { limit: Limit::Cgroup, limit_bytes: 1000, limit_used_bytes: 400 };
        let limits = Limits { fullest: Some(fullest), held_bytes: Some(400), ..Limits::default() };
        assert_eq!([100, 500].map(|bytes| limits.spare_bytes(bytes)), [Some(150), Some(600)]);
        assert_eq!(Limits { host_free_bytes: Some(400), ..limits }.spare_bytes(400), Some(100));
    }
}
