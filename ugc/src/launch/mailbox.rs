//! A channel to a thread that waits in `poll`. Each message also wakes it through an eventfd.

use std::{
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, mpsc},
};

use nix::sys::eventfd::{EfdFlags, EventFd};

pub struct Mailbox<T> {
    messages: mpsc::Sender<T>,
    bell: Arc<EventFd>,
}

pub struct Inbox<T> {
    messages: mpsc::Receiver<T>,
    mailbox: Mailbox<T>,
}

pub fn open<T>() -> nix::Result<(Mailbox<T>, Inbox<T>)> {
    let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
    let (sender, messages) = mpsc::channel();
    let mailbox = Mailbox { messages: sender, bell };
    Ok((mailbox.clone(), Inbox { messages, mailbox }))
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Self { messages: self.messages.clone(), bell: self.bell.clone() }
    }
}

impl<T> Mailbox<T> {
    pub fn send(&self, message: T) {
        if self.messages.send(message).is_ok() {
            let _ = self.bell.write(1);
        }
    }
}

impl<T> Inbox<T> {
    pub fn mailbox(&self) -> Mailbox<T> {
        self.mailbox.clone()
    }

    pub fn take(&self) -> Vec<T> {
        let _ = self.mailbox.bell.read();
        self.messages.try_iter().collect()
    }
}

impl<T> AsFd for Inbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.mailbox.bell.as_fd()
    }
}
