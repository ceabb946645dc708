//! Which threads work for each runtime's collector while the probed thread sleeps.

use crate::runtime::Runtime;

#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// How their names begin. The kernel keeps 15 bytes of a name. Some releases give none.
    pub names: &'static [&'static str],
    /// Whether the program's own threads take part in a pause too, if only to come to a stop.
    pub include_program: bool,
}

const HOTSPOT: &[&str] = &[
    // It runs every pause, so it is named whenever the others are, and Serial has no others.
    "VM Thread",
    "GC Thread#",
    "ParGC Thread#",
    "GC task thread#",
    "Gang worker#",
    "CMS ",
    "G1 ",
    "Shenandoah ",
    "Safepoint Clean",
    "RuntimeWorker#",
    "XDriver",
    "XWorker",
    "ZDriver",
    "ZWorker",
];

impl Workers {
    /// `None` if the thread that collects does all the work.
    pub fn of(runtime: &dyn Runtime) -> Option<Self> {
        let (names, include_program): (&[&str], _) = match runtime.language() {
            "java" => (HOTSPOT, false),
            "node" => (&["V8Worker", "node-V8Worker"], false),
            "deno" => (&["V8 DefaultWorke"], false),
            "spidermonkey" => (&["JS Helper"], false),
            "dotnet" => (&[".NET Server GC", ".NET BGC"], true),
            "bun" => (&["HeapHelper", "Heap Helper"], true),
            "boehm" => (&["GC-marker-"], true),
            _ => (&[], true),
        };
        runtime.has_workers().then_some(Self { names, include_program })
    }

    pub fn go_by(&self, thread_name: &[u8]) -> bool {
        self.names.iter().any(|name| thread_name.starts_with(name.as_bytes()))
    }
}
