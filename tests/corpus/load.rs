//! Requests at a fixed rate.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use ugc_tests::{command, program, servers::get};

#[derive(Clone, Copy)]
pub struct Load {
    per_second: u32,
    /// Sends one request to an address, and says whether it succeeded.
    pub request: fn(&str) -> bool,
}

impl Load {
    pub const fn http(per_second: u32) -> Self {
        Self { per_second, request: |address| get(address, "/").is_some() }
    }

    pub const fn fast_cgi(per_second: u32) -> Self {
        let request = |address: &str| {
            let mut client = command!("cgi-fcgi", "-bind", "-connect", address);
            client.env("SCRIPT_FILENAME", program("corpus/page.php")).env("REQUEST_METHOD", "GET");
            client.output().unwrap().stdout.ends_with(b"ok\n")
        };
        Self { per_second, request }
    }

    pub fn halved(self) -> Self {
        Self { per_second: self.per_second / 2, ..self }
    }

    /// Goes on until the sender of `end` is dropped. After a late answer it catches up, so a pause
    /// does not lower the traffic.
    pub fn send(self, address: &str, end: Receiver<()>) {
        let mut due = Instant::now();
        while end.recv_timeout(due.duration_since(Instant::now())) == Err(RecvTimeoutError::Timeout)
        {
            assert!((self.request)(address), "a request failed");
            due += Duration::from_secs(1) / self.per_second;
        }
    }
}
