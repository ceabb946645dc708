//! Bounded reads from an ELF file, by address or by section.

use std::{cell::OnceCell, fs::File, ops::Range, sync::Arc};

use anyhow::{Context, Result, ensure};
use object::{
    LittleEndian as LE,
    elf::{self, FileHeader32, FileHeader64, Rela64, Verdaux, Verdef},
    pod,
    read::elf::{FileHeader, ProgramHeader, SectionHeader},
};

use super::{
    Machine,
    table::{Backing, ReadError, Table},
};

/// The most that is read for one table. The largest in a supported runtime is under 20 MiB.
pub const MAX_TABLE_BYTES: u64 = 256 << 20;
const MAX_STRING_BYTES: u64 = 256;
/// Small enough to stay in a CPU's own cache while it is searched.
const PIECE_BYTES: usize = 64 << 10;
/// A file has a handful of sections of code or of constants. A hostile one could list the same
/// bytes thousands of times.
const MAX_SEARCHED_SECTIONS: usize = 16;
/// glibc has about 40.
const MAX_VERSIONS: usize = 1024;

pub type Header = FileHeader64<LE>;

#[derive(Clone, Copy)]
struct Segment {
    address: u64,
    offset: u64,
    file_size: u64,
    memory_size: u64,
    flags: u32,
}

#[derive(Clone, Copy)]
pub struct Section {
    pub kind: u32,
    pub address: u64,
    pub size: u64,
    pub link: u32,
    offset: u64,
    name: u32,
    flags: u64,
}

impl Section {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

/// The size and the alignment of each thread's copy of a file's thread-local variables.
#[derive(Clone, Copy)]
pub struct ThreadLocals {
    pub bytes: u64,
    pub(super) alignment: u64,
}

pub struct Elf {
    source: Arc<Backing>,
    length: u64,
    machine: Machine,
    has_fixed_address: bool,
    has_interpreter: bool,
    entry: u64,
    thread_locals: Option<ThreadLocals>,
    segments: Vec<Segment>,
    sections: Vec<Section>,
    section_names: Vec<u8>,
    /// The address and the value of each pointer that the loader fills in, sorted by address.
    relocations: OnceCell<Vec<(u64, u64)>>,
}

impl Elf {
    pub fn open(file: File) -> Result<Self> {
        Self::open_noting(file, &ReadError::default())
    }

    pub(super) fn open_noting(file: File, read_error: &ReadError) -> Result<Self> {
        let length = file.metadata().inspect_err(|error| read_error.note(error))?.len();
        let elf = Self::parse(Backing::File(file, read_error.clone()), length);
        read_error.check()?;
        elf
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let length = bytes.len() as u64;
        Self::parse(Backing::Memory(bytes), length)
    }

    fn parse(source: Backing, length: u64) -> Result<Self> {
        let mut this = Self {
            source: Arc::new(source),
            length,
            machine: Machine::X86_64,
            has_fixed_address: false,
            has_interpreter: false,
            entry: 0,
            thread_locals: None,
            segments: Vec::new(),
            sections: Vec::new(),
            section_names: Vec::new(),
            relocations: OnceCell::new(),
        };
        let bytes = this.read_file(0, size_of::<Header>() as u64).context("it is too short")?;
        match Header::parse(&*bytes) {
            Ok(header) => this.read_headers(header)?,
            Err(_) => {
                let header = FileHeader32::parse(&*bytes).ok().context("it is not an ELF file")?;
                this.read_headers(header)?;
            }
        }
        Ok(this)
    }

    fn read_headers(&mut self, header: &impl FileHeader<Endian = LE>) -> Result<()> {
        let machine = Machine::of(header.e_machine(LE), header.is_class_64());
        self.machine = machine.context("it is built for a CPU that ugc does not know")?;
        self.has_fixed_address = header.e_type(LE) == elf::ET_EXEC;
        self.entry = header.e_entry(LE).into();
        self.read_segments(header).context("it is truncated")?;
        // A program can run without its section headers, so it is not an error if they are missing.
        self.sections = self.read_sections(header).unwrap_or_default();
        let names = self.sections.get(usize::from(header.e_shstrndx(LE)));
        self.section_names = names.and_then(|names| self.contents(names)).unwrap_or_default();
        Ok(())
    }

    fn read_segments<H: FileHeader<Endian = LE>>(&mut self, header: &H) -> Option<()> {
        let headers: Vec<H::ProgramHeader> =
            self.read_table(header.e_phoff(LE).into(), header.e_phnum(LE))?;
        let of_kind = |kind| headers.iter().filter(move |h| h.p_type(LE) == kind);
        self.has_interpreter = of_kind(elf::PT_INTERP).next().is_some();
        self.thread_locals = of_kind(elf::PT_TLS)
            .next()
            .map(|h| ThreadLocals { bytes: h.p_memsz(LE).into(), alignment: h.p_align(LE).into() });
        self.segments.extend(of_kind(elf::PT_LOAD).map(|h| Segment {
            address: h.p_vaddr(LE).into(),
            offset: h.p_offset(LE).into(),
            file_size: h.p_filesz(LE).into(),
            memory_size: h.p_memsz(LE).into(),
            flags: h.p_flags(LE),
        }));
        Some(())
    }

    fn read_sections<H: FileHeader<Endian = LE>>(&self, header: &H) -> Option<Vec<Section>> {
        let headers: Vec<H::SectionHeader> =
            self.read_table(header.e_shoff(LE).into(), header.e_shnum(LE))?;
        let section = |h: &H::SectionHeader| Section {
            kind: h.sh_type(LE),
            address: h.sh_addr(LE).into(),
            size: h.sh_size(LE).into(),
            link: h.sh_link(LE),
            offset: h.sh_offset(LE).into(),
            name: h.sh_name(LE),
            flags: h.sh_flags(LE).into(),
        };
        Some(headers.iter().map(section).collect())
    }

    /// Whether that much may be read from there.
    fn allows(&self, offset: u64, size: u64) -> bool {
        size <= MAX_TABLE_BYTES && offset.checked_add(size).is_some_and(|end| end <= self.length)
    }

    fn read_file(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let mut bytes = self.allows(offset, size).then(|| vec![0; size as usize])?;
        self.source.fill(&mut bytes, offset).map(|()| bytes)
    }

    fn read_table<T: pod::Pod>(&self, offset: u64, count: u16) -> Option<Vec<T>> {
        let bytes = self.read_file(offset, u64::from(count) * size_of::<T>() as u64)?;
        Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
    }

    pub fn machine(&self) -> Machine {
        self.machine
    }

    /// Whether addresses in the file are addresses in the process: it is not position-independent.
    pub fn has_fixed_address(&self) -> bool {
        self.has_fixed_address
    }

    /// Whether the kernel starts it through a dynamic loader.
    pub fn has_interpreter(&self) -> bool {
        self.has_interpreter
    }

    /// How far its entry point lies behind the start of its first segment of code.
    pub fn entry_from_start_of_code(&self) -> u64 {
        let code = self.segments.iter().filter(|segment| segment.flags & elf::PF_X != 0);
        self.entry.wrapping_sub(code.map(|segment| segment.address).min().unwrap_or(0))
    }

    pub fn is_program(&self) -> bool {
        self.has_fixed_address || self.has_interpreter || self.is_marked_as_pie()
    }

    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    fn name_of(&self, section: &Section) -> Option<&str> {
        c_string(self.section_names.get(section.name as usize..)?)
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| self.name_of(section) == Some(name))
    }

    pub fn section_around(&self, address: u64) -> Option<&str> {
        let holds = |s: &&Section| s.address != 0 && address.wrapping_sub(s.address) < s.size;
        self.name_of(self.sections.iter().find(holds)?)
    }

    /// The sections that hold functions. The PLT, which holds only stubs, is left out.
    pub fn code(&self) -> impl Iterator<Item = &Section> {
        let is_stubs = |section| self.name_of(section).is_some_and(|name| name.starts_with(".plt"));
        let is_code = move |section: &_| {
            let &&Section { flags, .. } = section;
            flags & u64::from(elf::SHF_EXECINSTR) != 0 && !is_stubs(section)
        };
        self.sections.iter().filter(is_code).take(MAX_SEARCHED_SECTIONS)
    }

    /// The sections that hold constant strings.
    pub fn constants(&self) -> impl Iterator<Item = &Section> {
        let holds_them = |s: &&Section| self.name_of(s).is_some_and(|name| name.contains("rodata"));
        self.sections.iter().filter(holds_them).take(MAX_SEARCHED_SECTIONS)
    }

    /// Passes `section` to `visit` in pieces, each with its address. Each piece repeats the last
    /// `overlap` bytes of the one before.
    pub fn read_in_pieces(
        &self,
        section: &Section,
        overlap: usize,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        ensure!(section.range().end < u64::MAX, "it has a section at an impossible address");
        let end = section.offset.checked_add(section.size);
        ensure!(end.is_some_and(|end| end <= self.length), "it is truncated");
        let mut buffer = vec![0; PIECE_BYTES + overlap];
        for start in (0..section.size).step_by(PIECE_BYTES) {
            let length = (section.size - start).min(buffer.len() as u64) as usize;
            let offset = section.offset + start;
            self.source.fill(&mut buffer[..length], offset).context("it cannot be read")?;
            visit(section.address + start, &buffer[..length])?;
        }
        Ok(())
    }

    pub fn contents(&self, section: &Section) -> Option<Vec<u8>> {
        if section.kind == elf::SHT_NOBITS {
            return None;
        }
        self.read_file(section.offset, section.size)
    }

    pub(super) fn table(&self, &Section { kind, offset, size, .. }: &Section) -> Option<Table> {
        let table = Table { source: self.source.clone(), offset, length: size as usize };
        (kind != elf::SHT_NOBITS && self.allows(offset, size)).then_some(table)
    }

    pub fn section_contents(&self, name: &str) -> Option<Vec<u8>> {
        self.contents(self.section(name)?)
    }

    /// The versions that it gives to the symbols which it exports.
    pub fn versions(&self) -> Vec<String> {
        let read = || {
            let section = self.sections.iter().find(|it| it.kind == elf::SHT_GNU_VERDEF)?;
            let names = self.table(self.sections.get(section.link as usize)?)?;
            let (bytes, mut names) = (self.contents(section)?, names.window(4 << 10));
            let (mut versions, mut rest) = (Vec::new(), &*bytes);
            while versions.len() < MAX_VERSIONS {
                let (definition, _) = pod::from_bytes::<Verdef<LE>>(rest).ok()?;
                let first = rest.get(definition.vd_aux.get(LE) as usize..)?;
                let name = pod::from_bytes::<Verdaux<LE>>(first).ok()?.0.vda_name.get(LE);
                versions.extend(
                    c_string(names.at(name as usize, MAX_STRING_BYTES as usize)?)
                        .map(str::to_owned),
                );
                match definition.vd_next.get(LE) {
                    0 => break,
                    next => rest = rest.get(next as usize..)?,
                }
            }
            Some(versions)
        };
        read().unwrap_or_default()
    }

    /// Whether `address` is in the loaded file, its zero-filled data included.
    pub fn contains(&self, address: u64) -> bool {
        self.segments.iter().any(|s| address.wrapping_sub(s.address) < s.memory_size)
    }

    /// The segment whose bytes in the file hold `address`, and how far into it that lies.
    fn locate(&self, address: u64) -> Option<(&Segment, u64)> {
        self.segments.iter().find_map(|segment| {
            let distance = address.checked_sub(segment.address)?;
            (distance < segment.file_size).then_some((segment, distance))
        })
    }

    fn offset_with(&self, address: u64, flag: u32) -> Option<u64> {
        let (segment, distance) = self.locate(address)?;
        segment.offset.checked_add(distance).filter(|_| segment.flags & flag != 0)
    }

    /// Where the code at `address` lies in the file, which is how the kernel names a probe.
    pub fn code_offset(&self, address: u64) -> Option<u64> {
        self.offset_with(address, elf::PF_X)
    }

    /// Where the writable data at `address` lies in the file.
    pub fn data_offset(&self, address: u64) -> Option<u64> {
        self.offset_with(address, elf::PF_W)
    }

    pub fn read_up_to(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        let (segment, distance) = self.locate(address)?;
        self.read_file(
            segment.offset.checked_add(distance)?,
            size.min(segment.file_size - distance),
        )
    }

    pub fn read(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        self.read_up_to(address, size).filter(|bytes| bytes.len() as u64 == size)
    }

    /// The initial value of a variable.
    pub fn value_at<T: bytemuck::Pod>(&self, address: u64) -> Option<T> {
        Some(bytemuck::pod_read_unaligned(&self.read(address, size_of::<T>() as u64)?))
    }

    /// The address that a pointer holds once the file is relocated.
    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        let in_place = self.value_at(address)?;
        if in_place != 0 {
            return Some(in_place);
        }
        let relocations = self.relocations();
        relocations.binary_search_by_key(&address, |&(at, _)| at).ok().map(|n| relocations[n].1)
    }

    /// The addresses of the constant pointers to one of `targets`, such as those in vtables.
    pub fn pointers_to(&self, targets: &[u64]) -> Vec<u64> {
        self.pointers_in(&[".data.rel.ro"], targets)
    }

    /// As [`Self::pointers_to`], for pointers that may also lie in other `sections`.
    pub fn pointers_in(&self, sections: &[&str], targets: &[u64]) -> Vec<u64> {
        let relocated = self.relocations().iter().filter(|(_, to)| targets.contains(to));
        let mut found: Vec<u64> = relocated.map(|&(at, _)| at).collect();
        // Packed relocations leave each value in its place.
        for section in sections.iter().filter_map(|name| self.section(name)) {
            let bytes = self.contents(section).unwrap_or_default();
            let words = section.range().step_by(8).zip(bytes.as_chunks().0);
            let in_place = words.filter(|(_, word)| targets.contains(&u64::from_le_bytes(**word)));
            found.extend(in_place.map(|(at, _)| at));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Fills in the pointers among `bytes`, which lie at `address`.
    pub fn relocate(&self, address: u64, bytes: &mut [u8]) {
        for (at, pointer) in self.relocations() {
            let rest = bytes.get_mut(at.wrapping_sub(address) as usize..);
            if let Some(place) = rest.and_then(|rest| rest.first_chunk_mut()) {
                *place = pointer.to_le_bytes();
            }
        }
    }

    pub fn thread_locals(&self) -> Option<ThreadLocals> {
        self.thread_locals
    }

    fn relocations(&self) -> &[(u64, u64)] {
        self.relocations.get_or_init(|| {
            let table = self.section(".rela.dyn").and_then(|section| self.table(section));
            let table = table.unwrap_or_default();
            let kind = self.machine.relative_relocation();
            let mut pointers = Vec::with_capacity(table.len() / size_of::<Rela64<LE>>());
            table.for_each(|it: &Rela64<LE>| {
                if it.r_type(LE, false) == kind {
                    pointers.push((it.r_offset.get(LE), it.r_addend.get(LE) as u64));
                }
            });
            pointers.sort_unstable();
            pointers
        })
    }

    /// The string at `address`, if it is one that the target cannot have changed.
    pub fn literal_at(&self, address: u64) -> Option<String> {
        if self.data_offset(address).is_some() {
            return None;
        }
        c_string(&self.read_up_to(address, MAX_STRING_BYTES)?).map(str::to_owned)
    }
}

/// The UTF-8 text before the first NUL.
pub fn c_string(bytes: &[u8]) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()
}
