//! The runtimes that ugc recognises, and does not trace.
//!
//! A probe costs its thread a trap into the kernel, which takes microseconds whatever the probe
//! then does. These runtimes collect so often that the traps would slow them many times over.

use std::fmt;

use crate::binary::Binary;

#[derive(Debug)]
pub struct Declined {
    pub language: &'static str,
    export: &'static str,
    /// Why, and what to use instead.
    reason: &'static str,
}

static ALL: [Declined; 2] = [
    Declined {
        language: "erlang",
        export: "enif_alloc",
        reason: "it is Erlang's VM, which collects so often that probes would slow it up to 20 \
                 times: erlang:system_monitor with long_gc reports its long collections",
    },
    Declined {
        language: "luajit",
        export: "luaJIT_setmode",
        reason: "it is LuaJIT, which collects so often that probes would slow it up to 8 times: \
                 its profiler, `luajit -jp=v`, shows the share of time in the collector",
    },
];

impl Declined {
    pub fn in_file(binary: &Binary) -> Option<&'static Self> {
        ALL.iter().find(|runtime| binary.exports(runtime.export))
    }
}

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.reason)
    }
}
