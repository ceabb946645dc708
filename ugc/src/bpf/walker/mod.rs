//! Compiles the walks of `stack` into BPF programs, and loads them. Only `--stack` comes here.

pub(super) mod assembler;
mod entry;
mod function;
mod scratch;

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::{Arc, Mutex, Weak},
};

use anyhow::{Context, Result};
use aya::maps::MapData;
use aya_obj::generated::{
    bpf_map_type::{BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_PROG_ARRAY},
    bpf_prog_type,
};

use super::{LinkKind, object, sys};
use crate::{
    probe::{Site, stack::Walker},
    sys::threads::lock,
};

/// The recipe number that tells a dump from a hit in the ring buffer. No real recipe has it.
pub const DUMP_RECIPE: u16 = u16::MAX;
/// The size of the ring buffer when it carries dumps too: 100 of the largest, or some thousands.
pub const RING_BYTES: u32 = 8 << 20;

pub struct Walkers {
    maps: Maps,
    link_kind: LinkKind,
    /// All processes of one build share a program.
    loaded: Mutex<Vec<(Weak<Walker>, Arc<OwnedFd>)>>,
}

struct Maps {
    slots: OwnedFd,
    /// Holds the program that makes the hit.
    next_program: OwnedFd,
    hits: OwnedFd,
    unannounced: OwnedFd,
}

impl Walkers {
    /// `hits` and `unannounced` are maps of `next_program`: its ring buffer, and its count of the
    /// bytes sent since the reader was last woken.
    pub fn new(
        next_program: BorrowedFd,
        [hits, unannounced]: [&MapData; 2],
        link_kind: LinkKind,
    ) -> Result<Self> {
        let shared = |map: &MapData| map.fd().as_fd().try_clone_to_owned();
        let maps = Maps {
            slots: sys::create_array(BPF_MAP_TYPE_ARRAY, scratch::BYTES, scratch::SLOTS as u32)?,
            next_program: sys::create_array(BPF_MAP_TYPE_PROG_ARRAY, 4, 1)?,
            hits: shared(hits)?,
            unannounced: shared(unannounced)?,
        };
        sys::put_program(maps.next_program.as_fd(), next_program)?;
        Ok(Self { maps, link_kind, loaded: Mutex::default() })
    }

    /// The program for those of `sites` that take a stack.
    pub fn program(
        &self,
        walker: &Arc<Walker>,
        sites: &[Site],
        thread_pointer: Option<u32>,
    ) -> Result<Arc<OwnedFd>> {
        let mut loaded = lock(&self.loaded);
        loaded.retain(|(walker, _)| walker.strong_count() > 0);
        if let Some((_, known)) = loaded.iter().find(|(it, _)| it.as_ptr() == Arc::as_ptr(walker)) {
            return Ok(known.clone());
        }
        let compiled = entry::compile(&walker.program, sites, &self.maps, thread_pointer)?;
        let program = object::load_explaining(&sys::BpfProgram {
            name: "ugc_walk",
            kind: bpf_prog_type::BPF_PROG_TYPE_KPROBE,
            attach_type: self.link_kind.attach_type(),
            instructions: &compiled.instructions,
            global_functions: &compiled.functions,
            license: c"Dual MIT/GPL",
        });
        let program = Arc::new(program.context("cannot take its stacks: leave --stack out")?);
        loaded.push((Arc::downgrade(walker), program.clone()));
        Ok(program)
    }
}
