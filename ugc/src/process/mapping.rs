//! The files that a process has mapped code from, and how to open the very file that is mapped.

use std::{
    ffi::OsStr,
    fs::File,
    io, mem,
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::PathBuf,
};

use anyhow::{Error, Result, anyhow, bail};

use super::{Capabilities, Capability, FileId, Process, root};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedFile {
    pub id: FileId,
    /// Where the file was when it was mapped. Another may be there now.
    pub path: PathBuf,
    /// The addresses of one of its mappings.
    addresses: Range<u64>,
    /// The parts of the file that are mapped as code, each with the address of its start.
    code: Vec<(Range<u64>, u64)>,
    /// The addresses of those parts that the process may also write to.
    writable: Vec<Range<u64>>,
}

impl MappedFile {
    /// A file that some process has mapped, at addresses that do not matter.
    pub fn by_name(id: FileId, path: &[u8]) -> Self {
        let path = OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into();
        Self { id, path, addresses: 0..0, code: Vec::new(), writable: Vec::new() }
    }

    /// Whether the process runs the code at this offset from the file, and not from a copy.
    pub fn backs(&self, offset: u64) -> bool {
        self.address_of(offset).is_some()
    }

    pub fn is_writable_at(&self, offset: u64) -> bool {
        let address = self.address_of(offset);
        address.is_some_and(|address| self.writable.iter().any(|part| part.contains(&address)))
    }

    /// Where the process has the code at this offset of the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.code.iter().find(|(part, _)| part.contains(&offset))?;
        Some(address + (offset - part.start))
    }

    /// The addresses of the mapping that holds `address`, if that is code of this file.
    pub fn code_around(&self, address: u64) -> Option<Range<u64>> {
        let mut mappings =
            self.code.iter().map(|(part, start)| *start..start + (part.end - part.start));
        mappings.find(|addresses| addresses.contains(&address))
    }
}

/// One line of `/proc/PID/maps`.
struct Mapping<'a> {
    addresses: Range<u64>,
    permissions: &'a str,
    offset: u64,
    id: FileId,
    path: &'a [u8],
}

/// Parses `/proc/PID/maps`. procfs cannot: it fails on paths that are not UTF-8.
pub(super) fn parse(maps: &[u8]) -> Vec<MappedFile> {
    let (mut files, mut follows_code) = (Vec::<MappedFile>::new(), false);
    for mapping in maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse) {
        let Mapping { addresses, permissions, offset, id, path } = mapping;
        let is_code = permissions.contains('x');
        // If all of a file's code has been moved elsewhere, only its data still shows it.
        let is_data_after_code = mem::replace(&mut follows_code, is_code) && offset > 0;
        // Probes go into private mappings only.
        if id.inode == 0 || !permissions.ends_with('p') || !(is_code || is_data_after_code) {
            continue;
        }
        let file = match files.iter().rposition(|file| file.id == id) {
            Some(position) => &mut files[position],
            None => files.push_mut(MappedFile {
                addresses: addresses.clone(),
                ..MappedFile::by_name(id, path)
            }),
        };
        if is_code {
            let part = offset..offset.saturating_add(addresses.end - addresses.start);
            file.code.push((part, addresses.start));
            file.writable.extend(permissions.contains('w').then_some(addresses));
        }
    }
    files
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();

        let (start, end) = field()?.split_once('-')?;
        let (addresses, permissions, offset) = (hex(start)?..hex(end)?, field()?, hex(field()?)?);
        let (major, minor) = field()?.split_once(':')?;
        let device = libc::makedev(hex(major)? as u32, hex(minor)? as u32);
        let id = FileId { device, inode: field()?.parse().ok()? };
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Self { addresses, permissions, offset, id, path })
    }
}

impl Process {
    /// The files from which it has mapped code.
    pub fn mapped_files(&self) -> Result<Vec<MappedFile>> {
        let maps = self.read("maps").map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                let remedy = Capabilities::own().remedy(&[Capability::SYS_PTRACE]);
                anyhow!("no permission to inspect it: {remedy}")
            }
            _ => error.into(),
        })?;
        Ok(parse(&maps))
    }

    /// Opens a mapped file, even if it was since deleted or replaced.
    pub fn open_mapped(&self, mapped: &MappedFile) -> Result<File> {
        let is_mapped = |file: &File| file.metadata().is_ok_and(|m| m.ino() == mapped.id.inode);
        let Range { start, end } = mapped.addresses;
        // That link needs more privilege than the rest of ugc, and more again for another user's.
        let link_needs = match self.open_link(&format!("map_files/{start:x}-{end:x}")) {
            Ok(file) => return Ok(file),
            Err(error) => match error.raw_os_error() {
                Some(libc::EACCES) => {
                    &[Capability::CHECKPOINT_RESTORE, Capability::DAC_READ_SEARCH][..]
                }
                Some(libc::EPERM) => &[Capability::CHECKPOINT_RESTORE],
                _ if super::is_gone(&error) => &[],
                _ => return Err(error.into()),
            },
        };
        let by_path = || self.root()?.open(&mapped.path);
        match self.open_link("exe").ok().filter(is_mapped).map_or_else(by_path, Ok) {
            Ok(file) if is_mapped(&file) => Ok(file),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let is_in_reach = self.root().is_ok();
                let needed =
                    if is_in_reach { Capability::DAC_READ_SEARCH } else { Capability::SYS_PTRACE };
                let remedy = Capabilities::own().remedy(&[needed]);
                Err(Error::new(error).context(format!("no permission to read it ({remedy})")))
            }
            Err(error) if !super::is_gone(&error) => Err(error.into()),
            _ if link_needs.is_empty() => bail!("it is no longer mapped"),
            _ => bail!("it was deleted or replaced: {}", Capabilities::own().remedy(link_needs)),
        }
    }

    pub(super) fn open_link(&self, name: &str) -> io::Result<File> {
        root::open_if_regular(&self.open_path(name)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_whose_code_has_all_been_moved_is_listed_without_any() {
        let files = parse(
            b"1000-2000 r--p 00000000 fe:00 7    /bin/moved\n\
              2000-4000 r-xp 00000000 00:00 0 \n\
              4000-5000 r--p 00003000 fe:00 7    /bin/moved\n\
              6000-7000 rwxp 00000000 00:00 0 \n\
              7000-8000 r--p 00000000 fe:00 8    /data\n",
        );
        let [file] = &files[..] else { panic!("{files:?}") };
        assert!(file.id.inode == 7 && !file.backs(0x1000) && !file.backs(0x3000));
    }

    #[test]
    fn only_private_code_from_files_is_listed_whatever_its_path() {
        let files = parse(
            b"1000-2000 r--p 00000000 fe:00 7    /opt/my app/bin\xff (deleted)\n\
              2000-4000 r-xp 00001000 fe:00 7    /opt/my app/bin\xff (deleted)\n\
              4000-5000 r-xp 00000000 00:00 0 \n\
              5000-6000 r-xp 00004000 fe:00 7    /opt/my app/bin\xff (deleted)\n\
              7000-8000 r-xs 00000000 00:01 9    /SYSV\n\
              8000-9000 r-xp 00000000 00:00 0    [vdso]\n",
        );
        let [file] = &files[..] else { panic!("{files:?}") };
        assert_eq!(file.path.as_os_str().as_bytes(), b"/opt/my app/bin\xff");
        assert_eq!(
            [0xfff, 0x1000, 0x2fff, 0x3000, 0x4000].map(|at| file.backs(at)),
            [false, true, true, false, true]
        );
        assert_eq!(file.address_of(0x4010), Some(0x5010));
        assert_eq!([0x4fff, 0x5000].map(|at| file.code_around(at)), [None, Some(0x5000..0x6000)]);
    }
}
