//! What a file asks of the dynamic loader: its libraries, its own symbols by name, and room for its
//! thread-local variables.

use object::{
    LittleEndian as LE,
    elf::{self, Dyn64, Rela64, Sym64},
    pod,
};

use super::{
    Elf, Machine,
    elf::{ThreadLocals, c_string},
};

const MAX_NAME_BYTES: usize = 256;

/// Where the current thread has its copy of a file's thread-local variables. A `slot` is an address
/// in the file, at which the loader writes a number.
#[derive(Clone, Copy)]
pub enum ThreadLocalAccess {
    /// In a program: this far from the thread pointer.
    Fixed { distance: i64 },
    /// The slot says how far from the thread pointer the variable lies that has this offset among
    /// the file's own.
    ByDistance { slot: u64, variable: i64 },
    /// The slot has the number of the file among those that have thread-local variables.
    ByModule { slot: u64 },
}

impl Elf {
    /// The values of the entries with this tag in its dynamic section.
    fn dynamic_entries(&self, tag: i64) -> Vec<u64> {
        let bytes = self.section_contents(".dynamic").filter(|_| self.machine() != Machine::I386);
        let entries = bytes.iter().flat_map(|it| pod::slice_from_all_bytes::<Dyn64<LE>>(it));
        let tagged = entries.flatten().filter(|entry| entry.d_tag.get(LE) == tag);
        tagged.map(|entry| entry.d_val.get(LE)).collect()
    }

    /// Whether it is a position-independent program. A static one looks like a library otherwise.
    pub(super) fn is_marked_as_pie(&self) -> bool {
        let flags = self.dynamic_entries(elf::DT_FLAGS_1);
        flags.iter().any(|flags| flags & u64::from(elf::DF_1_PIE) != 0)
    }

    /// The names of the libraries that it is linked with.
    pub fn needed(&self) -> Vec<String> {
        let names = self.section(".dynstr").and_then(|it| self.table(it)).unwrap_or_default();
        let mut names = names.window(MAX_NAME_BYTES);
        let name = |at| c_string(names.at(at as usize, MAX_NAME_BYTES)?).map(str::to_owned);
        self.dynamic_entries(elf::DT_NEEDED).into_iter().filter_map(name).collect()
    }

    fn for_each_relocation(&self, mut visit: impl FnMut(&Rela64<LE>)) {
        for section in [".rela.dyn", ".rela.plt"].iter().filter_map(|name| self.section(name)) {
            self.table(section).unwrap_or_default().for_each(&mut visit);
        }
    }

    /// Whether the loader writes a pointer to `address`. Unlike [`Self::pointers_to`], this keeps no
    /// table in memory, and does not see packed relocations.
    pub fn has_relocation_to(&self, address: u64) -> bool {
        let (kind, mut has_one) = (self.machine().relative_relocation(), false);
        self.for_each_relocation(|it| {
            has_one |= it.r_addend.get(LE) as u64 == address && it.r_type(LE, false) == kind;
        });
        has_one
    }

    /// The addresses of those of its exports that it uses itself, through the PLT or a pointer which
    /// the loader fills in. They are sorted.
    pub(super) fn exports_bound_by_name(&self) -> Vec<u64> {
        let symbols = self.section(".dynsym").and_then(|it| self.table(it)).unwrap_or_default();
        let mut is_bound = vec![false; symbols.len() / size_of::<Sym64<LE>>()];
        self.for_each_relocation(|it| {
            if let Some(is_bound) = is_bound.get_mut(it.r_sym(LE, false) as usize) {
                *is_bound = true;
            }
        });
        let (mut is_bound, mut addresses) = (is_bound.into_iter(), Vec::new());
        symbols.for_each(|symbol: &Sym64<LE>| {
            addresses.extend(is_bound.next().filter(|&it| it).map(|_| symbol.st_value.get(LE)));
        });
        addresses.sort_unstable();
        addresses
    }

    pub fn thread_local_access(&self) -> Option<ThreadLocalAccess> {
        use ThreadLocalAccess::*;
        if self.is_program() {
            return Some(Fixed { distance: self.thread_locals()?.distance(self.machine())? });
        }
        let (mut by_distance, mut by_module) = (None, None);
        self.for_each_relocation(|it| {
            let (slot, variable) = (it.r_offset.get(LE), it.r_addend.get(LE));
            match (self.machine(), it.r_type(LE, false)) {
                _ if it.r_sym(LE, false) != 0 => {}
                (Machine::X86_64, elf::R_X86_64_DTPMOD64) => by_module = Some(ByModule { slot }),
                (Machine::X86_64, elf::R_X86_64_TPOFF64)
                | (Machine::Arm64, elf::R_AARCH64_TLS_TPREL) => {
                    by_distance = Some(ByDistance { slot, variable });
                }
                // A descriptor holds a distance only if the file was loaded at the start.
                (Machine::Arm64, elf::R_AARCH64_TLSDESC) => {
                    by_distance.get_or_insert(ByDistance { slot: slot.wrapping_add(8), variable });
                }
                _ => {}
            }
        });
        by_distance.or(by_module)
    }
}

impl ThreadLocals {
    /// Those of a program end at the thread pointer on x86. On arm64 they follow its first two words.
    fn distance(self, machine: Machine) -> Option<i64> {
        let aligned = |bytes: u64| bytes.checked_next_multiple_of(self.alignment.max(1));
        match machine {
            Machine::Arm64 => aligned(16).map(u64::cast_signed),
            _ => aligned(self.bytes).map(|bytes| bytes.cast_signed().wrapping_neg()),
        }
    }
}
