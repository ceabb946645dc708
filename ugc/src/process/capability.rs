//! ugc's own capabilities, so that a remedy names only those that it lacks.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capability {
    name: &'static str,
    /// Its own bit, and that of any wider capability that the kernel takes in its place.
    granted_by: u64,
}

impl Capability {
    pub const DAC_READ_SEARCH: Self = Self::new("CAP_DAC_READ_SEARCH", 1 << 2 | 1 << 1);
    pub const SYS_PTRACE: Self = Self::new("CAP_SYS_PTRACE", 1 << 19);
    pub const SYS_ADMIN: Self = Self::new("CAP_SYS_ADMIN", 1 << 21);
    pub const PERFMON: Self = Self::new("CAP_PERFMON", 1 << 38 | Self::SYS_ADMIN.granted_by);
    pub const BPF: Self = Self::new("CAP_BPF", 1 << 39 | Self::SYS_ADMIN.granted_by);
    pub const CHECKPOINT_RESTORE: Self =
        Self::new("CAP_CHECKPOINT_RESTORE", 1 << 40 | Self::SYS_ADMIN.granted_by);

    const fn new(name: &'static str, granted_by: u64) -> Self {
        Self { name, granted_by }
    }
}

/// A set of capabilities, as the kernel numbers them.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities(pub u64);

impl Capabilities {
    /// If they are unknown, the kernel will judge.
    pub fn own() -> Self {
        Self(super::own_status().map_or(u64::MAX, |status| status.capeff))
    }

    pub fn has(self, capability: Capability) -> bool {
        self.0 & capability.granted_by != 0
    }

    /// What to do now that the kernel has refused something that takes `needed`.
    pub fn remedy(self, needed: &[Capability]) -> String {
        let missing = needed.iter().filter(|&&capability| !self.has(capability));
        match &Vec::from_iter(missing.map(|capability| capability.name))[..] {
            [] => "a user namespace, seccomp filter or security module forbids it: \
                   run ugc as root on the host, or in a privileged container"
                .into(),
            [only] => format!("run ugc with sudo, or give it {only}"),
            [others @ .., last] => {
                format!("run ugc with sudo, or give it {} and {last}", others.join(", "))
            }
        }
    }
}
