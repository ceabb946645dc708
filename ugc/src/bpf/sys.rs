//! The system calls that aya does not make for us: no release of it can raise a USDT semaphore.

use std::{
    ffi::CStr,
    io, mem,
    num::NonZeroUsize,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use aya_obj::generated::{
    bpf_attach_type, bpf_attr, bpf_cmd, bpf_func_info, bpf_insn, bpf_link_info, bpf_map_type,
    bpf_prog_type, perf_event_attr,
};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::mman::{MapFlags, ProtFlags, mmap},
};

use super::unkillable;

/// The helpers that read memory are only for programs whose licence is compatible with the GPL.
pub const LICENSE: &CStr = c"Dual MIT/GPL";

fn empty() -> bpf_attr {
    // SAFETY: the union holds only integers.
    unsafe { mem::zeroed() }
}

/// # Safety
/// Every address in `attr` must be valid for what `command` does with it.
unsafe fn bpf(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<libc::c_long> {
    // SAFETY: `attr` has the size that is passed; the caller answers for its contents.
    checked(unsafe {
        libc::syscall(libc::SYS_bpf, command as u32, &raw mut *attr, size_of::<bpf_attr>())
    })
}

/// # Safety
/// As for [`bpf`], and `command` must return a new descriptor.
unsafe fn bpf_open(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: the caller answers for both.
    unsafe { bpf(command, attr).map(|fd| OwnedFd::from_raw_fd(fd as i32)) }
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Lets aya store a type of `ugc-common` in a map.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: both traits promise plain bytes.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

pub fn create_array(kind: bpf_map_type, value_bytes: u32, length: u32) -> io::Result<OwnedFd> {
    let mut attr = empty();
    // SAFETY: the union holds only integers, and none of them is an address.
    unsafe {
        let map = &mut attr.__bindgen_anon_1;
        map.map_type = kind as u32;
        (map.key_size, map.value_size, map.max_entries) = (4, value_bytes, length);
        bpf_open(bpf_cmd::BPF_MAP_CREATE, &mut attr)
    }
}

/// Makes `program` the first element of an array of programs.
pub fn put_program(array: BorrowedFd, program: BorrowedFd) -> io::Result<()> {
    set_first_element(array, &program.as_raw_fd().to_ne_bytes())
}

pub fn load_btf(btf: &[u8]) -> io::Result<OwnedFd> {
    let mut attr = empty();
    attr.__bindgen_anon_7.btf = btf.as_ptr() as u64;
    attr.__bindgen_anon_7.btf_size = btf.len() as u32;
    // SAFETY: the kernel only reads `btf`, whose length is passed.
    unsafe { bpf_open(bpf_cmd::BPF_BTF_LOAD, &mut attr) }
}

/// Only for `program`, which makes a program safe under preemption first.
pub fn load_program(
    name: &str,
    (kind, attach_type): (bpf_prog_type, Option<bpf_attach_type>),
    instructions: &[bpf_insn],
    functions: Option<(BorrowedFd, &[bpf_func_info])>,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let mut attr = empty();
    // SAFETY: the union holds only integers, and the addresses outlive the call.
    unsafe {
        let load = &mut attr.__bindgen_anon_3;
        load.prog_type = kind as u32;
        load.expected_attach_type = attach_type.map_or(0, |kind| kind as u32);
        load.insns = instructions.as_ptr() as u64;
        load.insn_cnt = instructions.len() as u32;
        load.license = LICENSE.as_ptr() as u64;
        for (slot, byte) in load.prog_name[..15].iter_mut().zip(name.bytes()) {
            *slot = byte as _;
        }
        if let Some((btf, functions)) = functions {
            load.prog_btf_fd = btf.as_raw_fd() as u32;
            load.func_info = functions.as_ptr() as u64;
            load.func_info_rec_size = size_of::<bpf_func_info>() as u32;
            load.func_info_cnt = functions.len() as u32;
        }
        if !log.is_empty() {
            (load.log_level, load.log_buf, load.log_size) =
                (1, log.as_mut_ptr() as u64, log.len() as u32);
        }
        bpf_open(bpf_cmd::BPF_PROG_LOAD, &mut attr)
    }
}

/// Fills a map of read-only data. Once it is frozen, the verifier takes its contents as constants.
pub fn fill_and_freeze(map: BorrowedFd, contents: &[u8]) -> io::Result<()> {
    set_first_element(map, contents)?;
    let mut attr = empty();
    attr.__bindgen_anon_2.map_fd = map.as_raw_fd() as u32;
    // SAFETY: `attr` holds no address.
    unsafe { bpf(bpf_cmd::BPF_MAP_FREEZE, &mut attr) }.map(drop)
}

fn set_first_element(map: BorrowedFd, contents: &[u8]) -> io::Result<()> {
    let (mut attr, key) = (empty(), 0u32);
    attr.__bindgen_anon_2.map_fd = map.as_raw_fd() as u32;
    attr.__bindgen_anon_2.key = &raw const key as u64;
    attr.__bindgen_anon_2.__bindgen_anon_1.value = contents.as_ptr() as u64;
    // SAFETY: the map was created with the size of `contents`, which the kernel only reads.
    unsafe { bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, &mut attr) }.map(drop)
}

pub fn program_id(program: BorrowedFd) -> io::Result<u32> {
    // The first two fields of `bpf_prog_info`.
    let mut type_and_id = [0u32; 2];
    let mut attr = empty();
    attr.info.bpf_fd = program.as_raw_fd() as u32;
    attr.info.info = type_and_id.as_mut_ptr() as u64;
    attr.info.info_len = size_of_val(&type_and_id) as u32;
    // SAFETY: the kernel writes no more than `info_len` bytes.
    unsafe { bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attr) }.map(|_| type_and_id[1])
}

/// Runs a program that is attached to nothing, on the calling thread. Returns its result.
pub fn run_once(program: BorrowedFd, arguments: &[u64]) -> io::Result<u32> {
    let mut attr = empty();
    attr.test.prog_fd = program.as_raw_fd() as u32;
    if !arguments.is_empty() {
        attr.test.ctx_in = arguments.as_ptr() as u64;
        attr.test.ctx_size_in = size_of_val(arguments) as u32;
    }
    // SAFETY: `arguments` outlive the call, and the union holds only integers.
    unsafe { bpf(bpf_cmd::BPF_PROG_TEST_RUN, &mut attr).map(|_| attr.test.retval) }
}

/// One uprobe. Its instruction and its semaphore are offsets into a file, and a `semaphore` of 0
/// means that it has none.
#[derive(Clone, Copy)]
pub struct Uprobe {
    pub offset: u64,
    pub semaphore: u64,
    pub cookie: u64,
}

fn link(program: BorrowedFd, kind: bpf_attach_type) -> bpf_attr {
    let mut attr = empty();
    attr.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
    attr.link_create.attach_type = kind as u32;
    attr
}

pub fn link_uprobes(
    program: BorrowedFd,
    pid: u32,
    path: &CStr,
    probes: &[Uprobe],
) -> io::Result<OwnedFd> {
    let column = |field: fn(&Uprobe) -> u64| probes.iter().map(field).collect::<Vec<u64>>();
    let (offsets, semaphores, cookies) =
        (column(|p| p.offset), column(|p| p.semaphore), column(|p| p.cookie));
    let mut attr = link(program, bpf_attach_type::BPF_TRACE_UPROBE_MULTI);
    // SAFETY: the union holds only integers, and the three arrays have `cnt` elements each.
    unsafe {
        let multi = &mut attr.link_create.__bindgen_anon_3.uprobe_multi;
        multi.path = path.as_ptr() as u64;
        multi.offsets = offsets.as_ptr() as u64;
        multi.ref_ctr_offsets = semaphores.as_ptr() as u64;
        multi.cookies = cookies.as_ptr() as u64;
        multi.cnt = probes.len() as u32;
        multi.pid = pid;
        let link = unkillable::call(|| bpf(bpf_cmd::BPF_LINK_CREATE, &mut attr))?;
        Ok(OwnedFd::from_raw_fd(link as i32))
    }
}

/// Opens a perf event on the uprobe PMU, and links the program to it. Returns the event and the
/// link. The link alone keeps the event alive.
pub fn link_perf_uprobe(
    program: BorrowedFd,
    pmu: u32,
    pid: u32,
    path: &CStr,
    probe: Uprobe,
) -> io::Result<(OwnedFd, OwnedFd)> {
    const ANY_CPU: i32 = -1;
    const NO_GROUP: i32 = -1;
    const PERF_FLAG_FD_CLOEXEC: libc::c_ulong = 8;

    // SAFETY: the structure holds only integers.
    let mut event: perf_event_attr = unsafe { mem::zeroed() };
    event.size = size_of::<perf_event_attr>() as u32;
    event.type_ = pmu;
    event.config = probe.semaphore << 32;
    event.__bindgen_anon_3.config1 = path.as_ptr() as u64;
    event.__bindgen_anon_4.config2 = probe.offset;
    // SAFETY: `event` and `path` outlive the call, and a descriptor that it returns is ours alone.
    let event = unsafe {
        let (call, flags) = (libc::SYS_perf_event_open, PERF_FLAG_FD_CLOEXEC);
        let open = || checked(libc::syscall(call, &event, pid, ANY_CPU, NO_GROUP, flags));
        OwnedFd::from_raw_fd(unkillable::call(open)? as i32)
    };

    let mut attr = link(program, bpf_attach_type::BPF_PERF_EVENT);
    attr.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd() as u32;
    attr.link_create.__bindgen_anon_3.perf_event.bpf_cookie = probe.cookie;
    // SAFETY: `attr` holds no address.
    let link = unsafe { bpf_open(bpf_cmd::BPF_LINK_CREATE, &mut attr) }?;
    Ok((event, link))
}

/// Whether the thread that a multi link was made for is gone. Its PID then reads as 0.
pub fn has_lost_its_thread(multi_link: BorrowedFd) -> bool {
    // SAFETY: the structure holds only integers. Its addresses are null, so the kernel follows
    // none.
    unsafe {
        let mut info: bpf_link_info = mem::zeroed();
        let mut attr = empty();
        attr.info.bpf_fd = multi_link.as_raw_fd() as u32;
        attr.info.info = &raw mut info as u64;
        attr.info.info_len = size_of_val(&info) as u32;
        let is_filled = bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attr).is_ok();
        let multi = info.__bindgen_anon_1.uprobe_multi;
        is_filled && multi.count > 0 && multi.pid == 0
    }
}

/// A perf event that can tell when its thread is gone. `poll` shows that only for an event with a
/// mapped page.
pub struct PerfEvent {
    event: OwnedFd,
    _page: Mapping,
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

impl PerfEvent {
    pub fn watch(event: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            _page: Mapping::new(event.as_fd(), 0, 1, ProtFlags::PROT_READ, MapFlags::MAP_SHARED)?,
            event,
        })
    }

    pub fn has_lost_its_thread(&self) -> bool {
        let hangup = &mut [PollFd::new(self.event.as_fd(), PollFlags::empty())];
        poll(hangup, PollTimeout::ZERO) == Ok(1)
    }
}

/// Memory of the kernel object behind a descriptor.
pub struct Mapping {
    address: usize,
    length: usize,
}

impl Mapping {
    pub fn new(
        object: BorrowedFd,
        offset: usize,
        length: usize,
        access: ProtFlags,
        sharing: MapFlags,
    ) -> io::Result<Self> {
        let size = NonZeroUsize::new(length).ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: it is a new mapping, which replaces no other.
        let start = unsafe { mmap(None, size, access, sharing, object, offset as _) }?;
        Ok(Self { address: start.as_ptr() as usize, length })
    }

    /// The address of the `count` bytes at `offset`.
    pub fn at(&self, offset: usize, count: usize) -> *mut u8 {
        assert!(offset + count <= self.length, "a read beyond a mapping");
        (self.address + offset) as *mut u8
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this mapping's own, and nothing borrows them.
        unsafe { libc::munmap(self.address as *mut _, self.length) };
    }
}
