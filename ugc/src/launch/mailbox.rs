//! A channel to the supervisor. That thread waits in `poll`, so each message also wakes it through
//! an eventfd.

use std::{
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, mpsc},
};

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::{Held, Verdict, hold::Inspection};

pub enum Message {
    Resume(Held, Verdict),
    Inspected(Held, Option<Inspection>),
    StartChecked(Held, bool),
    ReleaseAll,
}

#[derive(Clone)]
pub struct Mailbox {
    requests: mpsc::Sender<Message>,
    bell: Arc<EventFd>,
}

pub struct Inbox {
    requests: mpsc::Receiver<Message>,
    mailbox: Mailbox,
}

pub fn open() -> nix::Result<(Mailbox, Inbox)> {
    let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
    let (sender, requests) = mpsc::channel();
    let mailbox = Mailbox { requests: sender, bell };
    Ok((mailbox.clone(), Inbox { requests, mailbox }))
}

impl Mailbox {
    pub fn send(&self, request: Message) {
        if self.requests.send(request).is_ok() {
            let _ = self.bell.write(1);
        }
    }
}

impl Inbox {
    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    pub fn take(&self) -> Vec<Message> {
        let _ = self.mailbox.bell.read();
        self.requests.try_iter().collect()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.mailbox.bell.as_fd()
    }
}
