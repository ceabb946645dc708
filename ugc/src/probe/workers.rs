//! The threads that work for a collector while the probed thread sleeps.

#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// How their names begin. The kernel keeps 15 bytes of a name. Some releases give none.
    names: &'static [&'static str],
    /// Whether the program's own threads take part in a pause too, if only to come to a stop.
    pub include_program: bool,
}

impl Workers {
    /// Any thread of the process may be one.
    pub const ANY: Self = Self::named(&[]).and_program();

    pub const fn named(names: &'static [&'static str]) -> Self {
        Self { names, include_program: false }
    }

    pub const fn and_program(self) -> Self {
        Self { include_program: true, ..self }
    }

    pub fn has_name(&self, thread_name: &[u8]) -> bool {
        self.names.iter().any(|name| thread_name.starts_with(name.as_bytes()))
    }
}
