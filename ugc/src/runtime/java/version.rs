//! The JVM's version.

use crate::{
    binary::Binary,
    code::locate::strings::{self, major_minor},
};

pub fn read(binary: &Binary) -> Option<String> {
    let release = strings::returned_by(binary, "_ZN19Abstract_VM_Version10vm_releaseEv")
        .or_else(|| in_description(binary))?;
    // Up to Java 8 HotSpot had versions of its own: 25.472-b08 is that of 8u472.
    match major_minor(&release)? {
        (hotspot @ 24..=25, update) if release.starts_with(&format!("{hotspot}.{update}-b")) => {
            Some(format!("{}u{update}", hotspot - 17))
        }
        _ => release.split(['+', '-']).next().map(str::to_owned),
    }
}

/// A crash report starts with `OpenJDK 64-Bit Server VM (21.0.10+7) for linux-amd64`.
fn in_description(binary: &Binary) -> Option<String> {
    let start = strings::text_before(binary, ") for linux-")?;
    Some(start.rsplit_once("VM (")?.1.to_owned())
}
