//! A cgroup of the test's own.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use crate::wait_until;

/// A cgroup of either version. It is removed when it is empty.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// One with the CPU controller.
    pub fn new(name: &str) -> Self {
        Self::with_controller("cpu", name)
    }

    fn with_controller(controller: &str, name: &str) -> Self {
        let root = Path::new("/sys/fs/cgroup");
        let parent = [root.join(controller), root.into()].into_iter().find(|path| path.exists());
        let path = parent.unwrap().join(name);
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub fn child(&self, name: &str) -> Self {
        fs::create_dir(self.0.join(name)).unwrap();
        Self(self.0.join(name))
    }

    pub fn add(&self, pid: u32) {
        self.set("cgroup.procs", &pid.to_string()).unwrap();
    }

    /// Words for the shell, which start the command that follows them in this cgroup.
    pub fn joining(&self) -> String {
        format!("sh -c 'echo 0 >{}/cgroup.procs && exec \"$@\"' sh", self.0.display())
    }

    pub fn set(&self, file: &str, value: &str) -> io::Result<()> {
        fs::write(self.0.join(file), value)
    }

    pub fn limited_to_a_tenth() -> Self {
        Self::limited_to(2_000, 20_000)
    }

    pub fn limited_to(quota_us: u32, period_us: u32) -> Self {
        let this = Self::new(&format!("ugc-test-{}", std::process::id()));
        let [quota, period] = [quota_us, period_us].map(|it| it.to_string());
        let version_1 =
            || this.set("cpu.cfs_period_us", &period).and(this.set("cpu.cfs_quota_us", &quota));
        this.set("cpu.max", &format!("{quota} {period}")).or_else(|_| version_1()).unwrap();
        this
    }

    pub fn with_memory(bytes: u64) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("ugc-memory-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let this = Self::with_controller("memory", &name);
        this.limit_memory(bytes);
        this
    }

    pub fn limit_memory(&self, bytes: u64) {
        let set = |file| self.set(file, &bytes.to_string());
        set("memory.max").or_else(|_| set("memory.limit_in_bytes")).unwrap();
    }

    /// By the kernel's count.
    pub fn oom_kills(&self) -> u64 {
        let read = |file| fs::read_to_string(self.0.join(file));
        let events = read("memory.events").or_else(|_| read("memory.oom_control")).unwrap();
        events.lines().find_map(|line| line.strip_prefix("oom_kill ")).unwrap().parse().unwrap()
    }

    /// What is in it gets the CPUs that it asks for, whatever else the machine runs.
    pub fn undisturbed() -> Self {
        let this = Self::new(&format!("ugc-test-{}", std::process::id()));
        this.set("cpu.weight", "10000").or_else(|_| this.set("cpu.shares", "102400")).unwrap();
        this
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_until("the cgroup is empty", || fs::remove_dir(&self.0).ok());
    }
}
