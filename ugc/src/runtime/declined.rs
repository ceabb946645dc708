//! The runtimes and programs that ugc recognises, and does not trace.
//!
//! A probe costs its thread a trap into the kernel, which takes microseconds whatever the probe
//! then does. Some runtimes collect so often that the traps would slow them many times over. And
//! some code runs where the kernel never gets the trap. Others have a collector of their own, for
//! which ugc has no plan, although it traces their language.

use std::fmt;

use crate::binary::{Binary, go_table::GoTable};

#[derive(Debug)]
pub struct Declined {
    pub language: &'static str,
    is_in: fn(&Binary) -> bool,
    /// Whether a probe could crash it. Its file then gets none, for any runtime or for the user.
    pub forbids_probes: bool,
    /// Why, and what to use instead.
    reason: &'static str,
}

static ALL: [Declined; 7] = [
    Declined {
        language: "gvisor",
        is_in: runs_in_ring_0,
        forbids_probes: true,
        reason: "it is gVisor, whose code may also run as the kernel of a virtual machine, where a \
                 probe could crash the sandbox: GODEBUG=gctrace=1 has Go log its collections",
    },
    Declined {
        language: "erlang",
        is_in: |binary| binary.exports("enif_alloc"),
        forbids_probes: false,
        reason: "it is Erlang's VM, which collects so often that probes would slow it up to 20 \
                 times: erlang:system_monitor with long_gc reports its long collections",
    },
    Declined {
        language: "luajit",
        is_in: |binary| binary.exports("luaJIT_setmode"),
        forbids_probes: false,
        reason: "it is LuaJIT, which collects so often that probes would slow it up to 8 times: \
                 its profiler, `luajit -jp=v`, shows the share of time in the collector",
    },
    Declined {
        language: "graalvm",
        is_in: |binary| binary.section(".svm_heap").is_some(),
        forbids_probes: false,
        reason: "it is a native image of GraalVM, whose collector ugc does not know: \
                 -XX:+PrintGC has it log its collections",
    },
    Declined {
        language: "openj9",
        is_in: |binary| binary.exports("J9_CreateJavaVM"),
        forbids_probes: false,
        reason: "it is OpenJ9, whose collector ugc does not know: -verbose:gc has it log its \
                 collections",
    },
    Declined {
        language: "native-aot",
        is_in: |binary| binary.section("__managedcode").is_some(),
        forbids_probes: false,
        reason: "it is .NET compiled with Native AOT, whose collector ugc does not know: publish \
                 it with EventSourceSupport, and dotnet-trace shows its collections",
    },
    Declined {
        language: "mono",
        is_in: |binary| binary.exports("mono_gc_collect"),
        forbids_probes: false,
        reason: "it is Mono, whose collector ugc does not know: MONO_LOG_LEVEL=debug with \
                 MONO_LOG_MASK=gc has it log its collections",
    },
];

/// Whether a Go program has the package by which gVisor's KVM platform enters a guest, taking its
/// whole address space along. Many programs borrow only gVisor's network stack, and are safe.
fn runs_in_ring_0(binary: &Binary) -> bool {
    let has_package =
        |table: GoTable| table.with_prefix("gvisor.dev/gvisor/pkg/ring0.").next().is_some();
    super::go::is_in(binary) && GoTable::read(binary).is_ok_and(has_package)
}

impl Declined {
    pub fn in_file(binary: &Binary) -> Option<&'static Self> {
        ALL.iter().find(|declined| (declined.is_in)(binary))
    }
}

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.reason)
    }
}
