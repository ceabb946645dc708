//! A process, as ugc's `/proc` shows it.

mod capability;
mod container;
mod cpu_time;
mod ending;
mod handle;
mod ids;
mod limits;
mod mapping;
mod namespace;
mod origin;
mod proc_files;
mod relatives;
mod root;
pub mod service;
mod start;
mod state;
mod threads;

use self::proc_files::{io_error, parse, read_in};
pub use self::{
    capability::{Capabilities, Capability},
    cpu_time::CpuTime,
    ending::Ending,
    handle::Process,
    ids::Ids,
    limits::Limits,
    mapping::MappedFile,
    namespace::{Namespace, pidfd_open},
    proc_files::{
        FileId, is_gone, is_part_of_ugc, is_probe_helper, is_short_of_descriptors, list,
        own_status, parent_of, status_of,
    },
    relatives::{Activity, Vitals},
    root::Root,
    state::{CodeFingerprint, Image, first_thread_gone},
};
