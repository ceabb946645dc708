//! What ugc and its holder tell each other, as lines of JSON on a socket. Neither ever waits for
//! the other to read.

use std::{
    io::{self, ErrorKind, Read, Write},
    marker::PhantomData,
    os::{fd::AsFd, unix::net::UnixStream},
};

use nix::poll::{PollFd, PollFlags};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::family::MemberStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// It has called `exec`, and has run no instruction of the new program.
    Exec,
    /// It has just left its dynamic loader, or has mapped a library with `dlopen`.
    Load,
    /// It is a new copy of a process that has, or may have, a runtime.
    Fork,
}

/// What the session found in the program that a stopped process now runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// A runtime, whether or not it can be traced.
    Runtime,
    /// A runtime that is going to load its collector from another file.
    PartOfRuntime,
    /// No runtime. Later runs of the same program need not be reported.
    NoRuntime,
    Unknown,
}

/// Numbers the stops, from 1.
pub type StopId = u64;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Seize the command, which waits before its `exec`.
    Seize(i32),
    Resume(StopId, Verdict),
    /// ugc has got a `SIGCONT`.
    Continued,
    ReleaseAll,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The command may call `exec` now.
    Ready,
    Stopped {
        id: StopId,
        pid: i32,
        cause: Cause,
    },
    Member {
        pid: i32,
        status: MemberStatus,
    },
    /// A process is a member no more, but has not exited.
    Lost {
        pid: i32,
    },
    Exited {
        pid: i32,
        cpu_ns: Option<u64>,
    },
    Warning(String),
}

pub struct Link<Out, In> {
    socket: UnixStream,
    unsent: Vec<u8>,
    unparsed: Vec<u8>,
    is_closed: bool,
    messages: PhantomData<fn(Out) -> In>,
}

pub fn connect() -> io::Result<(Link<Request, Report>, Link<Report, Request>)> {
    let (ugcs, holders) = UnixStream::pair()?;
    Ok((Link::new(ugcs)?, Link::new(holders)?))
}

impl<Out: Serialize, In: DeserializeOwned> Link<Out, In> {
    fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let (unsent, unparsed) = (Vec::new(), Vec::new());
        Ok(Self { socket, unsent, unparsed, is_closed: false, messages: PhantomData })
    }

    /// Keeps `message` for the next [`Self::flush`], which spares the other side a wake-up.
    pub fn queue(&mut self, message: &Out) {
        serde_json::to_writer(&mut self.unsent, message).expect("messages are plain data");
        self.unsent.push(b'\n');
    }

    pub fn send(&mut self, message: &Out) {
        self.queue(message);
        self.flush();
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match self.socket.write(&self.unsent) {
                Ok(length) => drop(self.unsent.drain(..length)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.unsent.clear(),
            }
        }
    }

    /// The messages that have arrived.
    pub fn receive(&mut self) -> Vec<In> {
        let read = self.socket.read_to_end(&mut self.unparsed);
        self.is_closed = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let end = self.unparsed.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines = Vec::from_iter(self.unparsed.drain(..end));
        let messages = serde_json::Deserializer::from_slice(&lines).into_iter();
        messages.map(|message| message.expect("both sides are the same program")).collect()
    }

    /// Whether [`Self::receive`] has found that the other side has ended.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Ready when there is something to receive, or room to flush.
    pub fn readiness(&self) -> PollFd<'_> {
        let mut events = PollFlags::POLLIN;
        events.set(PollFlags::POLLOUT, !self.unsent.is_empty());
        PollFd::new(self.socket.as_fd(), events)
    }
}
