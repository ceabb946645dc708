//! The system calls that can be repeated after an interruption, and when each would have timed out.
//! signal(7) lists those that fail with EINTR although no handler has run.

use std::{
    ffi::{c_int, c_long},
    time::{Duration, Instant},
};

use libc::{EAGAIN, EINPROGRESS, ETIME, ETIMEDOUT, SO_RCVTIMEO, SO_SNDTIMEO};
use nix::{sys::ptrace, unistd::Pid};

use super::registers::{Fate, Interrupted};
use crate::launch::sys;

const IORING_ENTER_EXT_ARG: u64 = 1 << 3;
/// With `IORING_ENTER_ABS_TIMER` or `IORING_ENTER_EXT_ARG_REG`, the argument means something else.
const IORING_ENTER_ARG_FORM: u64 = IORING_ENTER_EXT_ARG | 1 << 5 | 1 << 6;
/// Where `struct io_uring_getevents_arg` has the address of its timeout.
const IORING_TIMEOUT_OFFSET: u64 = 16;

#[derive(Clone, Copy)]
pub struct Timeout {
    pub at: Instant,
    /// What the call then returns.
    pub result: i64,
}

/// When a repeated call must end.
pub enum Limit {
    Until(Timeout),
    /// It has no timeout, or one at a fixed time.
    Unchanged,
}

/// `None` if the call must not be repeated.
pub fn limit_of(call: &Interrupted, process: Pid, began: Instant) -> Option<Limit> {
    let [first, second, third, fourth, fifth, _] = call.arguments;
    let word = |address: u64| ptrace::read(call.thread, address as _).ok().map(|word| word as u64);
    let timespec = |address: u64| {
        let seconds = Duration::from_secs(word(address)?);
        seconds.checked_add(Duration::from_nanos(word(address + 8)?))
    };
    let milliseconds = |count: u64| u64::try_from(count as c_int).ok().map(Duration::from_millis);
    let socket = |option| sys::socket_option::<libc::timeval>(process, first as c_int, option);
    let socket_timeout = |option| {
        let time = socket(option)?;
        let timeout = Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        (!timeout.is_zero()).then_some(timeout)
    };
    // The kernel has stored what is left of a sleep, perhaps over the request itself.
    let sleep =
        |request, left| timespec(left).map(|left| left + began.elapsed()).or(timespec(request));

    let (timeout, error) = match (call.fate, call.number) {
        (Fate::Fails, number) if is_epoll_wait(number) => (milliseconds(fourth), 0),
        (Fate::Fails, libc::SYS_epoll_pwait2) => (timespec(fourth), 0),
        (Fate::Fails, libc::SYS_rt_sigtimedwait) => (timespec(third), EAGAIN),
        (Fate::Fails, libc::SYS_semop) => (None, 0),
        (Fate::Fails, libc::SYS_semtimedop) => (timespec(fourth), EAGAIN),
        (Fate::Fails, libc::SYS_io_getevents) => (timespec(fifth), 0),
        (Fate::Fails, libc::SYS_io_uring_enter) => {
            let is_relative = fourth & IORING_ENTER_ARG_FORM == IORING_ENTER_EXT_ARG;
            let address = word(fifth.wrapping_add(IORING_TIMEOUT_OFFSET)).filter(|_| is_relative);
            (address.and_then(timespec), ETIME)
        }
        (
            Fate::Fails,
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg
            | libc::SYS_accept
            | libc::SYS_accept4,
        ) => (Some(socket_timeout(SO_RCVTIMEO)?), EAGAIN),
        (
            Fate::Fails,
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_sendmmsg
            | libc::SYS_sendfile,
        ) => (Some(socket_timeout(SO_SNDTIMEO)?), EAGAIN),
        (Fate::Fails, libc::SYS_connect) => {
            let domain = sys::socket_option::<c_int>(process, first as c_int, libc::SO_DOMAIN)?;
            let error = if domain == libc::AF_UNIX { EAGAIN } else { EINPROGRESS };
            (Some(socket_timeout(SO_SNDTIMEO)?), error)
        }
        #[cfg(target_arch = "x86_64")]
        (Fate::Resumes, libc::SYS_poll) => (milliseconds(third), 0),
        (Fate::Resumes, libc::SYS_nanosleep) => (sleep(first, second), 0),
        (Fate::Resumes, libc::SYS_clock_nanosleep) => (sleep(third, fourth), 0),
        (Fate::Resumes, libc::SYS_futex) => {
            let is_relative = second as c_int & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT;
            (timespec(fourth).filter(|_| is_relative), ETIMEDOUT)
        }
        _ => return None,
    };
    let at = timeout.and_then(|timeout| began.checked_add(timeout));
    Some(at.map_or(Limit::Unchanged, |at| Limit::Until(Timeout { at, result: -i64::from(error) })))
}

fn is_epoll_wait(number: c_long) -> bool {
    #[cfg(target_arch = "x86_64")]
    if number == libc::SYS_epoll_wait {
        return true;
    }
    number == libc::SYS_epoll_pwait
}
