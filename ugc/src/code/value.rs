//! A description of one value to read from a target when a probe fires.

/// A general register. `arch` has those of each CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    position: u8,
    name: &'static str,
}

impl Register {
    pub const fn new(position: u8, name: &'static str) -> Self {
        Self { position, name }
    }

    /// Where the kernel saves it, in words from the start of `struct pt_regs`.
    pub fn position(self) -> u8 {
        self.position
    }

    pub fn name(self) -> &'static str {
        self.name
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Zero,
    Register(Register),
    /// The argument of a C function with this index, at the function's entry. The planner replaces
    /// this and `ReturnAddress` with their places on the target's CPU.
    Argument(usize),
    /// Where a function will return to, at its entry.
    ReturnAddress,
    /// The address at which the probed file was loaded. The displacement is then an address in that
    /// file.
    File,
    /// The result of the function that is returning.
    Returned,
    /// The argument that was saved by the probe at the entry of the function that is now returning.
    Kept,
    /// Nothing that ugc can read. The value is absent from every hit.
    Unreadable,
}

/// `base + index * scale + displacement`, followed through `loads`, then cut to size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    pub base: Base,
    pub index: Option<(Register, u8)>,
    pub displacement: i64,
    /// The offset added before each load.
    pub loads: Vec<i32>,
    /// How many low bits to drop, for registers such as `%ah`.
    pub shift: u8,
    pub size: u8,
    pub signed: bool,
}

impl Value {
    pub const UNREADABLE: Self = Self::of(Base::Unreadable);
    pub const RETURNED: Self = Self::of(Base::Returned);
    pub const KEPT: Self = Self::of(Base::Kept);

    pub const fn of(base: Base) -> Self {
        Self {
            base,
            index: None,
            displacement: 0,
            loads: Vec::new(),
            shift: 0,
            size: 8,
            signed: false,
        }
    }

    pub fn constant(value: i64) -> Self {
        Self { displacement: value, ..Self::of(Base::Zero) }
    }

    /// Where `address` of the probed file lies in the target.
    pub fn address(address: u64) -> Self {
        Self { displacement: address as i64, ..Self::of(Base::File) }
    }

    /// The variable at `address` of the probed file.
    pub fn global(address: u64) -> Self {
        Self::address(address).load(0)
    }

    /// The word at `offset` from where this value points.
    pub fn load(mut self, offset: i32) -> Self {
        self.loads.push(offset);
        Self { shift: 0, size: 8, signed: false, ..self }
    }

    /// The address in the probed file that this is, if it is one.
    pub fn as_address(&self) -> Option<u64> {
        let address = self.displacement as u64;
        (*self == Self::address(address)).then_some(address)
    }

    pub fn sized(self, size: u8, signed: bool) -> Self {
        Self { size, signed, ..self }
    }

    /// This value as a C `int`: 32 bits, signed.
    pub fn int(self) -> Self {
        self.sized(4, true)
    }

    /// This value as a C `unsigned int`: 32 bits.
    pub fn unsigned(self) -> Self {
        self.sized(4, false)
    }

    pub fn byte(self) -> Self {
        self.sized(1, false)
    }
}

/// Argument `n` of a C function, at its entry.
pub fn argument(n: usize) -> Value {
    Value::of(Base::Argument(n))
}

impl From<Register> for Value {
    fn from(register: Register) -> Self {
        Self::of(Base::Register(register))
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let offset = |n: i64| match n {
            0 => String::new(),
            1.. => format!("+{n:#x}"),
            _ => format!("-{:#x}", n.unsigned_abs()),
        };
        let mut text = match self.base {
            Base::Unreadable => return f.write_str("unreadable"),
            Base::Zero => "0".into(),
            Base::Register(register) => register.name().into(),
            Base::Argument(n) => format!("arg{n}"),
            Base::ReturnAddress => "caller".into(),
            Base::File => "file".into(),
            Base::Returned => "result".into(),
            Base::Kept => "kept".into(),
        };
        if let Some((register, scale)) = self.index {
            text += &format!("+{}*{scale}", register.name());
        }
        text += &offset(self.displacement);
        for &load in &self.loads {
            text = format!("[{text}{}]", offset(load.into()));
        }
        if self.shift != 0 {
            text += &format!(">>{}", self.shift);
        }
        write!(f, "{text}:{}{}", if self.signed { 'i' } else { 'u' }, self.size * 8)
    }
}
