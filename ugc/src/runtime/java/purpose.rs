//! What a VM operation is for, by its name. HotSpot does not classify its operations.

/// How the names of the collectors' operations begin, apart from ZGC's.
const COLLECTORS: [&str; 8] =
    ["CGC", "CMS", "Collect", "G1", "Gen", "Parallel", "Serial", "Shenandoah"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// One or more whole collections, each of which a memory manager reports.
    Collection,
    /// One step of a concurrent collector, which may have no manager.
    Step,
    /// A class histogram. The collector's threads walk the heap for it, but collect nothing.
    Inspection,
    /// The last stop of a JVM, which never ends.
    Exit,
    Other,
}

impl Purpose {
    pub fn of(operation: &str) -> Self {
        let is_of_zgc = matches!(operation.as_bytes(), [b'Z' | b'X', b'A'..=b'Z', ..]);
        match operation {
            "GC_HeapInspection" => Self::Inspection,
            // In Java 17 the operation called `Halt` has the class `None`.
            "Exit" | "Halt" | "None" => Self::Exit,
            // These are Flight Recorder's.
            _ if operation.ends_with("InfoEvents") => Self::Other,
            _ if !is_of_zgc && !COLLECTORS.iter().any(|name| operation.starts_with(name)) => {
                Self::Other
            }
            _ if operation.contains("Collect") || operation.starts_with("Parallel") => {
                Self::Collection
            }
            _ => Self::Step,
        }
    }

    pub fn is_gc(self) -> bool {
        matches!(self, Self::Collection | Self::Step)
    }
}
