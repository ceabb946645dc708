//! The Kubernetes pod and container of a process, from the names of the files that the kubelet makes.

use std::{fs, path::Path};

use super::{cgroup, workload};
use crate::process::{Process, container};

/// Where the host's files may be. The second is for a ugc in a container that shares the host's PIDs.
const HOST_ROOTS: [&str; 2] = ["/", "/proc/1/root"];

pub struct Pod {
    pub name: String,
    pub namespace: String,
    /// That of the process's container.
    pub service: String,
}

impl Pod {
    pub fn of(process: &Process, cgroups: &str) -> Option<Self> {
        let uid = cgroup::pod_uid(cgroups)?;
        // Each pod has a folder `NAMESPACE_NAME_UID`.
        let (namespace, name) = host_entries("var/log/pods").find_map(|folder| {
            let (namespace, name) =
                folder.strip_suffix(&uid)?.strip_suffix('_')?.split_once('_')?;
            Some((namespace.to_owned(), name.to_owned()))
        })?;
        let is_static = !uid.contains('-');
        let workload = match is_static {
            true => host_names().find_map(|host| workload::of_static_pod(&name, &host)),
            false => workload::of_pod(&name),
        };
        let container = container_in_mounts(&process.mounts(), &uid)
            .or_else(|| container_in_logs(container::id(cgroups)?));
        let service = workload::service(workload.unwrap_or(&name), container.as_deref());
        Some(Self { name, namespace, service })
    }
}

/// The kubelet mounts a file `UID/containers/NAME/ID` of its own into each container, for the
/// termination message. That is there before the container's first process is.
fn container_in_mounts(mountinfo: &str, uid: &str) -> Option<String> {
    let folder = format!("/{uid}/containers/");
    let mut sources = mountinfo.lines().filter_map(|mount| mount.split(' ').nth(3));
    sources.find_map(|path| Some(path.split_once(&folder)?.1.split_once('/')?.0.to_owned()))
}

/// For a process that does not see that mount, as after `chroot`. The kubelet makes the link
/// `POD_NAMESPACE_NAME-ID.log` only once the container has started.
fn container_in_logs(id: &str) -> Option<String> {
    let end = format!("-{id}.log");
    host_entries("var/log/containers")
        .find_map(|link| Some(link.strip_suffix(&end)?.rsplit_once('_')?.1.to_owned()))
}

fn host_entries(folder: &str) -> impl Iterator<Item = String> {
    let list = move |root| fs::read_dir(Path::new(root).join(folder)).ok();
    let entries = HOST_ROOTS.into_iter().filter_map(list).flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// In a pod, the kernel gives ugc the name of that pod. The host's is then only in its file.
fn host_names() -> impl Iterator<Item = String> {
    let files = ["/proc/sys/kernel/hostname", "/proc/1/root/etc/hostname"];
    files.into_iter().filter_map(|file| Some(fs::read_to_string(file).ok()?.trim().to_lowercase()))
}
