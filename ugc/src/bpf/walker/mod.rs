//! Compiles the walks of `stack` into BPF programs, and loads them. Only `--stack` comes here.

mod entry;
mod function;
mod scratch;

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::{Arc, Mutex, Weak},
};

use anyhow::{Context, Result};
use aya::maps::MapData;
use aya_obj::{
    btf::FuncLinkage,
    generated::{
        bpf_func_info,
        bpf_map_type::{BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_PROG_ARRAY},
        bpf_prog_type,
    },
};
use ugc_common::Argument;

use self::entry::Maps;
pub use self::{entry::DUMP_RECIPE, scratch::MAX_DUMP_BYTES};
use super::{attach::LinkKind, program::Program, signatures::Signatures, sys};
use crate::{
    probe::{Site, stack::Walker},
    sys::threads::lock,
};

pub struct Walkers {
    maps: Maps,
    link_kind: LinkKind,
    /// All processes of one build share a program.
    loaded: Mutex<Vec<(Weak<Walker>, Arc<OwnedFd>)>>,
}

impl Walkers {
    /// `hits` and `sent_bytes` are maps of `next_program`: its ring buffer, and its count of the
    /// bytes sent since the reader was last woken.
    pub fn new(
        next_program: BorrowedFd,
        [hits, sent_bytes]: [&MapData; 2],
        link_kind: LinkKind,
    ) -> Result<Self> {
        let shared = |map: &MapData| map.fd().as_fd().try_clone_to_owned();
        let maps = Maps {
            slots: sys::create_array(BPF_MAP_TYPE_ARRAY, scratch::BYTES, scratch::SLOTS as u32)?,
            next_program: sys::create_array(BPF_MAP_TYPE_PROG_ARRAY, 4, 1)?,
            hits: shared(hits)?,
            sent_bytes: shared(sent_bytes)?,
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
        let mut signatures = Signatures::new();
        let type_id = signatures.function(FuncLinkage::Global, &[Argument::Number]);
        let btf = sys::load_btf(&signatures.to_btf())?;
        let [start, step] = compiled.functions.map(|position| position as u32);
        let functions = [0, start, step].map(|insn_off| bpf_func_info { insn_off, type_id });
        let program = Program {
            name: "ugc_walk",
            kind: bpf_prog_type::BPF_PROG_TYPE_KPROBE,
            attach_type: self.link_kind.attach_type(),
            instructions: &compiled.instructions,
            functions: Some((btf.as_fd(), &functions)),
        };
        let program =
            Arc::new(program.load().context("cannot take its stacks: leave --stack out")?);
        loaded.push((Arc::downgrade(walker), program.clone()));
        Ok(program)
    }
}
