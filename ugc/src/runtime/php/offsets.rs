//! The offsets that ugc reads in PHP's structures. They have held from PHP 7.0 on.

/// `zend_execute_data`, a frame, in `Zend/zend_compile.h`.
pub mod execute_data {
    pub const OPLINE: u32 = 0;
    pub const FUNC: u32 = 24;
    /// The type of the `zval` in `This`.
    pub const THIS_TYPE: u32 = 40;
    pub const PREV_EXECUTE_DATA: u32 = 48;
}

/// The common part of a `zend_function`, in the same file.
pub mod function {
    pub const TYPE: u32 = 0;
    pub const FUNCTION_NAME: u32 = 8;
    pub const SCOPE: u32 = 16;
}

/// `zend_op`, an instruction, in the same file.
pub mod op {
    pub const LINENO: u32 = 24;
}

/// `zend_class_entry`, in `Zend/zend.h`.
pub mod class_entry {
    pub const NAME: u32 = 8;
}

/// `zend_string`, in `Zend/zend_types.h`.
pub mod string {
    pub const LEN: u32 = 16;
    pub const VAL: u32 = 24;
}

/// `zend_ini_entry`, a setting, in `Zend/zend_ini.h`.
pub mod ini_entry {
    pub const NAME: i32 = 0;
}

/// `zend_function_entry`, a built-in function, in `Zend/zend_API.h`. It starts with its name.
pub mod function_entry {
    pub const HANDLER: i64 = 8;
}

/// `zend_ini_entry_def`, the definition of a setting, in `Zend/zend_ini.h`. It starts with its name.
pub mod ini_definition {
    pub const ON_MODIFY: i64 = 8;
}

/// `tsrm_tls_entry`, which a thread-safe build has for each thread, in `TSRM/TSRM.c`. That thread's
/// globals follow it.
pub mod thread_entry {
    pub const THREAD_ID: u32 = 16;
}

/// `zend_gc_globals`, in `Zend/zend_gc.c`.
pub mod gc_globals {
    /// From 7.3 on.
    pub const RUNS: i64 = 0x20;
    /// Counted from `gc_runs`.
    pub const COLLECTED: i32 = 4;
    /// From 7.3 on, and counted from `gc_enabled`.
    pub const THRESHOLD_FROM_ENABLED: u64 = 12;
}

/// `zend_mm_heap`, in `Zend/zend_alloc.c`.
pub mod mm_heap {
    pub const SIZE: i32 = 16;
    /// Counted from `real_size`.
    pub const LIMIT: i32 = 16;
}
