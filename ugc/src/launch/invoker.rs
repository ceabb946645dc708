//! The user who ran sudo.

use std::{env, ffi::CString};

use nix::unistd::{self, Gid, Uid, User};

#[derive(Clone, Debug)]
pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
    /// The supplementary groups.
    pub groups: Vec<Gid>,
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

    /// The variables that sudo has set to root's values, with the user's own.
    pub(super) fn environment(&self) -> impl Iterator<Item = (&str, &std::ffi::OsStr)> {
        self.account.iter().flat_map(|User { name, dir, .. }| {
            [("HOME", dir.as_os_str()), ("USER", name.as_ref()), ("LOGNAME", name.as_ref())]
        })
    }

    /// Becomes this user for good. It allocates nothing, so it may be called after `fork`.
    pub(super) fn assume(&self) -> nix::Result<()> {
        unistd::setgroups(&self.groups)?;
        unistd::setgid(self.gid)?;
        unistd::setuid(self.uid)
    }
}
