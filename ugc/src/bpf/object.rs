//! Loads the embedded kernel program.
//!
//! `aya::Ebpf::load` would parse the kernel's BTF, which takes longer than all the rest of ugc's
//! start, and cannot load a program for multi links. So this uses the layers below it.

use std::{
    collections::HashMap,
    fmt::Write,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    panic::resume_unwind,
    thread,
};

use anyhow::{Context, Result};
use aya::maps::MapData;
use aya_obj::{
    EbpfSectionKind, Object,
    generated::{bpf_attach_type, bpf_insn, bpf_prog_type},
};
use ugc_common::Settings;

use super::{LinkKind, Options, preemption, sys, walker};
use crate::code::arch;

/// Written by `cargo xtask ebpf`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("program.o");

const HIT: &str = "ugc_hit";
const TRIPWIRE: &str = "ugc_tripwire";
const CALIBRATE: &str = "ugc_calibrate";
const LIST: &str = "ugc_list";

pub struct Loaded {
    pub program: OwnedFd,
    pub tripwire: OwnedFd,
    pub calibration: Option<OwnedFd>,
    pub lister: Option<OwnedFd>,
    pub maps: HashMap<String, MapData>,
}

pub fn load(options: &Options, link_kind: LinkKind) -> Result<Loaded> {
    let mut object = Object::parse(OBJECT)?;
    let abi = arch::NATIVE.abi();
    let settings = Settings {
        namespace_device: options.namespace.id.map_or(0, |id| id.device),
        namespace_inode: options.namespace.id.map_or(0, |id| id.inode),
        instruction_pointer: abi.instruction_pointer.position(),
        stack_pointer: abi.stack_pointer.position(),
        sampling: options.sampling.into(),
        registers: abi.saved_registers as u8,
        _padding: [0; 4],
    };
    let log_level = [if options.logging { aya_log::Level::Debug as u8 } else { 0 }];
    let globals =
        [("SETTINGS", (bytemuck::bytes_of(&settings), true)), (aya_log::LEVEL, (&log_level, true))];
    object.patch_map_data(globals.into())?;

    let mut definitions = std::mem::take(&mut object.maps);
    if let Some(ring) = definitions.get_mut("HITS").filter(|_| options.stacks) {
        ring.set_max_entries(walker::RING_BYTES);
    }
    let mut maps = HashMap::new();
    for (name, definition) in &definitions {
        preemption::refuse_per_cpu_map(name, definition)?;
        let map =
            MapData::create(definition.clone(), name, None).context("cannot create a BPF map")?;
        if definition.section_kind() == EbpfSectionKind::Rodata {
            sys::fill_and_freeze(map.fd().as_fd(), definition.data())?;
        }
        maps.insert(name.clone(), map);
    }
    let code_sections = object.functions.keys().map(|&(section, _)| section).collect();
    let descriptors = definitions
        .iter()
        .map(|(name, definition)| (&**name, maps[name].fd().as_fd().as_raw_fd(), definition));
    object.relocate_maps(descriptors, &code_sections)?;
    object.relocate_calls(&code_sections)?;

    let for_uprobes = |name| {
        load_program(&object, name, bpf_prog_type::BPF_PROG_TYPE_KPROBE, link_kind.attach_type())
    };
    // The verifier takes most of ugc's start-up time, so the two programs are loaded in parallel.
    let (program, tripwire) = thread::scope(|scope| {
        let tripwire = thread::Builder::new().spawn_scoped(scope, || for_uprobes(TRIPWIRE))?;
        let program = for_uprobes(HIT)?;
        anyhow::Ok((program, tripwire.join().unwrap_or_else(|panic| resume_unwind(panic))?))
    })?;
    let for_sampling = |name| {
        let load =
            || load_program(&object, name, bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT, None);
        options.sampling.then(load).transpose()
    };
    let (calibration, lister) = (for_sampling(CALIBRATE)?, for_sampling(LIST)?);
    Ok(Loaded { program, tripwire, calibration, lister, maps })
}

fn instructions<'a>(object: &'a Object, name: &str) -> Result<&'a [bpf_insn]> {
    let program = object.programs.get(name).with_context(|| format!("no program {name}"))?;
    Ok(&object.functions[&program.function_key()].instructions)
}

fn load_program(
    object: &Object,
    name: &str,
    kind: bpf_prog_type,
    attach_type: Option<bpf_attach_type>,
) -> Result<OwnedFd> {
    load_explaining(&sys::BpfProgram {
        name,
        kind,
        attach_type,
        instructions: instructions(object, name)?,
        global_functions: &[],
        license: &object.license,
    })
}

/// If the verifier refuses the program, the error has its reason.
pub fn load_explaining(program: &sys::BpfProgram) -> Result<OwnedFd> {
    sys::load_program(program, &mut []).or_else(|error| {
        // A log slows the verifier down, so ugc asks for one only after a failure. The reason
        // comes last, and before Linux 6.4 a log that does not fit loses its end.
        let mut log = vec![0; 1 << 26];
        let _ = sys::load_program(program, &mut log);
        let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
        let reasons: String =
            log.lines().rev().nth(1).map(|line| format!(" ({line})")).unwrap_or_default();
        log::info!("{}", &log[log.floor_char_boundary(log.len().saturating_sub(1 << 20))..]);
        Err(error).context(format!("the kernel refused ugc's BPF program{reasons}"))
    })
}

/// The instructions of the program that probes run, without the prologue that the loader adds.
pub fn disassembly() -> Result<String> {
    let object = Object::parse(OBJECT)?;
    let mut bytes = Vec::new();
    for instruction in instructions(&object, HIT)? {
        bytes.extend([instruction.code, instruction.src_reg() << 4 | instruction.dst_reg()]);
        bytes.extend(instruction.off.to_le_bytes());
        bytes.extend(instruction.imm.to_le_bytes());
    }
    let mut text = format!("BPF program {HIT}, {} instructions:\n", bytes.len() / 8);
    let mut position = 0;
    for instruction in rbpf::disassembler::to_insn_vec(&bytes) {
        writeln!(text, "{position:6}: {}", instruction.desc)?;
        position += if instruction.opc == rbpf::ebpf::LD_DW_IMM { 2 } else { 1 };
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_program_disassembles() {
        let text = disassembly().unwrap();
        assert!(text.lines().count() > 100 && text.contains(": exit"), "{text}");
    }

    #[test]
    fn the_licence_is_one_that_the_kernel_takes_for_gpl_compatible() {
        assert_eq!(&*Object::parse(OBJECT).unwrap().license, c"Dual MIT/GPL");
    }
}
