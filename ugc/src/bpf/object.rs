//! Loads the embedded kernel program.
//!
//! `aya::Ebpf::load` would parse the kernel's BTF, which takes longer than all the rest of ugc's
//! start, and cannot load a program for multi links. So this uses the layers below it.

use std::{
    collections::HashMap,
    fmt::Write,
    mem,
    os::fd::{AsFd, AsRawFd, OwnedFd},
};

use anyhow::{Context, Result};
use aya::maps::MapData;
use aya_obj::{
    EbpfSectionKind, Function,
    btf::FuncLinkage,
    generated::{bpf_attach_type, bpf_func_info, bpf_prog_type},
};
use ugc_common::{Argument, GLOBAL_FUNCTIONS, Settings};

use super::{
    attach::LinkKind,
    preemption,
    program::{self, Program},
    signatures::Signatures,
    sys,
};

/// Written by `cargo xtask ebpf`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("program.o");

/// The programs, linked to maps that the kernel has created.
pub struct Object {
    parsed: aya_obj::Object,
    btf: OwnedFd,
    maps: HashMap<String, MapData>,
}

impl Object {
    pub fn new(settings: &Settings, logging: bool) -> Result<Self> {
        let mut parsed = aya_obj::Object::parse(OBJECT)?;
        parsed.patch_map_data([("SETTINGS", (bytemuck::bytes_of(settings), true))].into())?;

        let mut definitions = mem::take(&mut parsed.maps);
        definitions.get_mut("HITS").context("no ring buffer")?.set_max_entries(settings.ring_bytes);
        let mut maps = HashMap::new();
        for (name, definition) in &definitions {
            maps.insert(name.clone(), create_map(name, definition)?);
        }
        let code_sections = parsed.functions.keys().map(|&(section, _)| section).collect();
        let descriptors = definitions
            .iter()
            .map(|(name, definition)| (&**name, maps[name].fd().as_fd().as_raw_fd(), definition));
        parsed.relocate_maps(descriptors, &code_sections)?;
        if !logging {
            let log = parsed.functions.values_mut().find(|function| function.name == "log_loss");
            log.context("no function logs")?.instructions = program::return_zero().into();
        }
        let btf = sys::load_btf(&describe_functions(&mut parsed).to_btf());
        let btf = btf.context("the kernel refused the BTF of ugc's BPF program")?;
        parsed.relocate_calls(&code_sections)?;
        Ok(Self { parsed, btf, maps })
    }

    pub fn load_for_uprobes(&self, name: &str, link_kind: LinkKind) -> Result<OwnedFd> {
        self.load(name, bpf_prog_type::BPF_PROG_TYPE_KPROBE, link_kind.attach_type())
    }

    /// Loads a program for [`sys::run_once`].
    pub fn load_to_run(&self, name: &str) -> Result<OwnedFd> {
        self.load(name, bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT, None)
    }

    fn load(
        &self,
        name: &str,
        kind: bpf_prog_type,
        attach_type: Option<bpf_attach_type>,
    ) -> Result<OwnedFd> {
        let Function { instructions, func_info, .. } = code_of(&self.parsed, name)?;
        let functions = Some((self.btf.as_fd(), &*func_info.func_info));
        Program { name, kind, attach_type, instructions, functions }.load()
    }

    /// The programs that use a map must be loaded before it is dropped.
    pub fn take_map(&mut self, name: &str) -> Result<MapData> {
        self.maps.remove(name).with_context(|| format!("the program has no map {name}"))
    }
}

fn create_map(name: &str, definition: &aya_obj::Map) -> Result<MapData> {
    preemption::refuse_per_cpu_map(name, definition)?;
    let map = MapData::create(definition.clone(), name, None).context("cannot create a BPF map")?;
    if definition.section_kind() == EbpfSectionKind::Rodata {
        sys::fill_and_freeze(map.fd().as_fd(), definition.data())?;
    }
    Ok(map)
}

/// Gives each function its type, which aya carries along when it links them into programs.
fn describe_functions(object: &mut aya_obj::Object) -> Signatures {
    let mut signatures = Signatures::new();
    for function in object.functions.values_mut() {
        let type_id = match GLOBAL_FUNCTIONS.iter().find(|(name, _)| *name == function.name) {
            Some((_, arguments)) => signatures.function(FuncLinkage::Global, arguments),
            // The verifier follows the calls of any other, and needs no true signature.
            None => signatures.function(FuncLinkage::Static, &[Argument::Number]),
        };
        function.func_info.func_info = vec![bpf_func_info { insn_off: 0, type_id }];
    }
    signatures
}

fn code_of<'a>(object: &'a aya_obj::Object, name: &str) -> Result<&'a Function> {
    let program = object.programs.get(name).with_context(|| format!("no program {name}"))?;
    Ok(&object.functions[&program.function_key()])
}

/// The instructions of the program that probes run, without the prologue that the loader adds.
pub fn disassembly() -> Result<String> {
    const HIT: &str = "ugc_sampled_hit";
    let mut object = aya_obj::Object::parse(OBJECT)?;
    object.relocate_calls(&object.functions.keys().map(|&(section, _)| section).collect())?;
    let mut bytes = Vec::new();
    for instruction in &code_of(&object, HIT)?.instructions {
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
        assert_eq!(&*aya_obj::Object::parse(OBJECT).unwrap().license, sys::LICENSE);
    }
}
