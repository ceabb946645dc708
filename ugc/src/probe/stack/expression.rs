//! The values that a walk computes with. All have 64 bits, and arithmetic on them wraps.

use std::ops;

/// Where a walk keeps something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// The walk's own memory.
    Variables,
    /// The first bytes of the object that is being copied.
    Copied,
    /// The thread's registers, as in `struct pt_regs`.
    Registers,
}

/// A variable, or a field of a structure that the walk has read.
#[derive(Clone, Copy, Debug)]
pub struct Var {
    pub area: Area,
    pub offset: u32,
    pub size: u8,
    pub signed: bool,
}

/// Bytes that the walk has read from the target.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub(super) area: Area,
    pub(super) offset: u32,
    pub(super) bytes: u32,
}

#[derive(Clone, Debug)]
pub enum Expr {
    Constant(u64),
    Var(Var),
    /// The variable that lies `distance` bytes after `first`. The distance is masked with `mask`,
    /// which bounds it for the verifier.
    Element {
        first: Var,
        distance: Box<Expr>,
        mask: u32,
    },
    Binary(Operator, Box<[Expr; 2]>),
    /// Where the probed file lies in the target.
    LoadAddress,
    /// The address of the thread's own data, which the C library keeps in a register.
    ThreadPointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Debug)]
pub struct Test(pub Expr, pub Comparison, pub Expr);

/// All are unsigned.
#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Equal,
    NotEqual,
    Below,
    AtLeast,
}

impl View {
    /// Panics if the field lies outside the view, which is a bug in the walk: it must read a
    /// structure up to the last field that it uses.
    pub fn field(self, offset: u32, size: u8) -> Var {
        assert!(offset + u32::from(size) <= self.bytes, "a field lies outside what was read");
        Var { area: self.area, offset: self.offset + offset, size, signed: false }
    }

    pub fn word(self, offset: u32) -> Var {
        self.field(offset, 8)
    }

    /// A C `int`.
    pub fn int(self, offset: u32) -> Var {
        Var { signed: true, ..self.field(offset, 4) }
    }

    pub fn byte(self, offset: u32) -> Var {
        self.field(offset, 1)
    }

    /// An element of an array: the field of the same type as `first` that lies `distance` bytes
    /// after it.
    pub fn element(self, first: Var, distance: impl Into<Expr>) -> Expr {
        let mask = self.bytes.next_power_of_two() - 1;
        Expr::Element { first, distance: Box::new(distance.into()), mask }
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Self::Var(var)
    }
}

macro_rules! constants {
    ($($number:ty),*) => {$(
        impl From<$number> for Expr {
            fn from(number: $number) -> Self {
                Self::Constant(number as u64)
            }
        }
    )*};
}
constants!(i32, u32, i64, u64);

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident),*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::Binary(Operator::$operator, Box::new([self, other.into()]))
            }
        }

        impl<T: Into<Expr>> ops::$trait<T> for Var {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::Var(self).$method(other)
            }
        }
    )*};
}
operators!(
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    Div div Divide,
    Rem rem Remainder,
    BitAnd bitand And,
    Shl shl ShiftLeft,
    Shr shr ShiftRight
);

macro_rules! comparisons {
    ($($method:ident $comparison:ident),*) => {
        impl Expr {$(
            pub fn $method(self, other: impl Into<Expr>) -> Test {
                Test(self, Comparison::$comparison, other.into())
            }
        )*}

        impl Var {$(
            pub fn $method(self, other: impl Into<Expr>) -> Test {
                Expr::Var(self).$method(other)
            }
        )*}
    };
}
comparisons!(equals Equal, differs_from NotEqual, below Below, at_least AtLeast);

impl ops::Not for Test {
    type Output = Self;

    fn not(self) -> Self {
        let opposite = match self.1 {
            Comparison::Equal => Comparison::NotEqual,
            Comparison::NotEqual => Comparison::Equal,
            Comparison::Below => Comparison::AtLeast,
            Comparison::AtLeast => Comparison::Below,
        };
        Self(self.0, opposite, self.2)
    }
}
