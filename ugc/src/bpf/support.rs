//! Why this machine cannot trace, and what to do about it.

use std::fs;

use anyhow::{Error, Result, anyhow, bail};
use aya_obj::generated::bpf_func_id;
use nix::sys::utsname::uname;
use procfs::KernelVersion;
use rbpf::ebpf::{CALL, EXIT};

use super::{assembler::instruction, program};
use crate::{
    process::{Capabilities, Capability},
    sys::diagnostics::os_error,
};

const NEEDED_KERNEL: (u8, u8) = (5, 15);
/// Red Hat backports what ugc needs as far as this, so a kernel in between is given a try.
const OLDEST_BACKPORT: (u8, u8) = (4, 18);

#[derive(Clone)]
struct Host {
    release: String,
    capabilities: Capabilities,
    lockdown: String,
    perf_event_paranoid: String,
    /// Asks the kernel, and so is called only once something has failed.
    lacks_attach_cookies: fn() -> bool,
}

/// Fails if tracing is sure not to work.
pub fn check_support() -> Result<()> {
    Host::current().check()
}

/// Adds the cause and the remedy to an error from the kernel, where they can be told.
pub fn explain(error: Error) -> Error {
    match os_error(&error).and_then(|code| Host::current().remedy(code)) {
        Some(remedy) => anyhow!("{error:#}: {remedy}"),
        None => error,
    }
}

/// Whether the kernel's version is one of `versions`.
pub(super) fn is_one_of(versions: &[(u8, u8)]) -> bool {
    KernelVersion::from_str(&release()).is_ok_and(|v| versions.contains(&(v.major, v.minor)))
}

fn release() -> String {
    uname().map(|names| names.release().to_string_lossy().into_owned()).unwrap_or_default()
}

/// Attach cookies are the newest feature that ugc needs, so they tell whether it was backported.
/// A kernel that refuses to load any program gives another error than for an unknown helper.
fn lacks_attach_cookies() -> bool {
    let helper = bpf_func_id::BPF_FUNC_get_attach_cookie as i32;
    let code = [instruction(CALL, 0, 0, 0, helper), instruction(EXIT, 0, 0, 0, 0)];
    program::load_trial("ugc_cookie", None, &code)
        .is_err_and(|e| e.raw_os_error() == Some(libc::EINVAL))
}

impl Host {
    fn current() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default().trim().to_owned();
        Self {
            release: release(),
            capabilities: Capabilities::own(),
            lockdown: read("/sys/kernel/security/lockdown"),
            perf_event_paranoid: read("/proc/sys/kernel/perf_event_paranoid"),
            lacks_attach_cookies,
        }
    }

    fn is_older_than(&self, (major, minor): (u8, u8)) -> bool {
        KernelVersion::from_str(&self.release).is_ok_and(|v| (v.major, v.minor) < (major, minor))
    }

    fn too_old(&self) -> String {
        let (major, minor) = NEEDED_KERNEL;
        format!("kernel {} is too old: ugc needs Linux {major}.{minor} or later", self.release)
    }

    fn check(&self) -> Result<()> {
        if self.is_older_than(OLDEST_BACKPORT) {
            bail!(self.too_old());
        }
        if !self.capabilities.has(Capability::BPF) || !self.capabilities.has(Capability::PERFMON) {
            let needed = [Capability::BPF, Capability::PERFMON, Capability::SYS_PTRACE];
            bail!("no privilege to trace: {}", self.capabilities.remedy(&needed));
        }
        if self.lockdown.contains("[confidentiality]") {
            bail!(
                "kernel lockdown forbids tracing: boot with lockdown=integrity, or without lockdown"
            );
        }
        Ok(())
    }

    fn remedy(&self, code: i32) -> Option<String> {
        Some(match code {
            libc::EMFILE | libc::ESRCH => return None,
            _ if self.is_older_than(NEEDED_KERNEL) && (self.lacks_attach_cookies)() => {
                self.too_old()
            }
            libc::ENOSYS => "this kernel or sandbox has no eBPF: run ugc on the host".into(),
            libc::EPERM | libc::EACCES if !self.capabilities.has(Capability::SYS_ADMIN) => format!(
                "this kernel wants CAP_SYS_ADMIN for that (perf_event_paranoid is {}): run ugc with sudo",
                self.perf_event_paranoid
            ),
            libc::EPERM => self.capabilities.remedy(&[]),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAP_PERFMON: u64 = 1 << 38;
    const CAP_BPF: u64 = 1 << 39;

    fn able() -> Host {
        Host {
            release: "6.1.0-18-amd64".into(),
            capabilities: Capabilities(CAP_BPF | CAP_PERFMON),
            lockdown: "none [integrity] confidentiality".into(),
            perf_event_paranoid: "3".into(),
            lacks_attach_cookies: || false,
        }
    }

    #[test]
    fn each_obstacle_is_named() {
        able().check().unwrap();
        for (host, cause) in [
            (Host { release: "3.10.0-1160.el7".into(), ..able() }, "needs Linux 5.15"),
            (Host { capabilities: Capabilities(CAP_BPF), ..able() }, "give it CAP_PERFMON and"),
            (
                Host { lockdown: "none integrity [confidentiality]".into(), ..able() },
                "lockdown=integrity",
            ),
        ] {
            assert!(host.check().unwrap_err().to_string().contains(cause), "{cause}");
        }
    }

    #[test]
    fn a_kernel_that_may_have_backports_is_blamed_only_once_it_fails() {
        let host =
            Host { release: "5.10.0-28-amd64".into(), lacks_attach_cookies: || true, ..able() };
        host.check().unwrap();
        assert!(host.remedy(libc::EINVAL).unwrap().contains("needs Linux 5.15"));
    }

    #[test]
    fn a_kernel_with_backports_is_explained_as_a_new_one_is() {
        let host = Host { release: "5.14.0-427.el9.x86_64".into(), ..able() };
        for code in [libc::EINVAL, libc::EACCES, libc::EPERM, libc::ENOSYS, libc::ENOMEM] {
            assert_eq!(host.remedy(code), able().remedy(code));
        }
    }

    #[test]
    fn a_refusal_is_explained_by_what_the_caller_lacks() {
        assert!(able().remedy(libc::EACCES).unwrap().contains("perf_event_paranoid is 3"));
        let root = Host { capabilities: Capabilities(u64::MAX), ..able() };
        assert!(root.remedy(libc::EPERM).unwrap().contains("user namespace"));
    }
}
