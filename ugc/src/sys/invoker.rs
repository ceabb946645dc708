//! The user who ran sudo. A command runs as that user, and the file of `-o` is opened as them.

use std::{env, ffi::CString, io, panic};

use nix::{
    errno::Errno,
    unistd::{self, Gid, Uid, User},
};

use super::threads;

#[derive(Clone, Debug)]
pub struct Invoker {
    uid: Uid,
    gid: Gid,
    /// The supplementary groups.
    groups: Vec<Gid>,
    account: Option<User>,
}

impl Invoker {
    /// `None` unless ugc runs as root on behalf of another user.
    pub fn from_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse::<u32>().ok();
        let (uid, gid) = (Uid::from_raw(id("SUDO_UID")?), Gid::from_raw(id("SUDO_GID")?));
        if !Uid::effective().is_root() || uid.is_root() {
            return None;
        }
        let account = User::from_uid(uid).ok().flatten();
        let groups_of =
            |user: &User| unistd::getgrouplist(&CString::new(&*user.name).ok()?, gid).ok();
        let groups = account.as_ref().and_then(groups_of).unwrap_or_default();
        Some(Self { uid, gid, groups, account })
    }

    /// The user's own values for the environment variables that sudo has set to root's.
    pub fn environment(&self) -> impl Iterator<Item = (&str, &std::ffi::OsStr)> {
        self.account.iter().flat_map(|User { name, dir, .. }| {
            [("HOME", dir.as_os_str()), ("USER", name.as_ref()), ("LOGNAME", name.as_ref())]
        })
    }

    /// Becomes this user for good. It allocates nothing, so it may be called after `fork`.
    pub fn assume(&self) -> nix::Result<()> {
        unistd::setgroups(&self.groups)?;
        unistd::setgid(self.gid)?;
        unistd::setuid(self.uid)
    }

    /// Runs `work` as this user, on a thread that then ends. The rest of ugc stays root.
    pub fn with_rights<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (uid, gid) = (self.uid.as_raw(), self.gid.as_raw());
        let groups: Vec<libc::gid_t> = self.groups.iter().map(|group| group.as_raw()).collect();
        let thread = threads::spawn("ugc-invoker", move || {
            // The C library's versions of these calls would change every thread.
            // SAFETY: `groups` has the length that is passed, and the others take no address.
            unsafe {
                Errno::result(libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()))?;
                Errno::result(libc::syscall(libc::SYS_setresgid, gid, gid, gid))?;
                Errno::result(libc::syscall(libc::SYS_setresuid, uid, uid, uid))?;
            }
            work()
        })?;
        thread.join().unwrap_or_else(|reason| panic::resume_unwind(reason))
    }
}
