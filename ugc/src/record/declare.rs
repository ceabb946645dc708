//! Turns the table of facts into types, and gives the outputs one way to read any fact.

use super::{
    stack::Stack,
    values::{Bottleneck, Kind, Pool, SizePool},
};

/// When a row of the table has a fact. JSON and trace events have them all, and CSV all but lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    Never,
    /// With `-x`.
    Details,
    /// With `--why`.
    Why,
    /// Whenever it is known, which takes `--stack`.
    WithStack,
}

/// A fact as a cell of CSV or a `key=value` in the table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Text(&'a str),
    Integer(u64),
    Fraction(f64),
    Boolean(bool),
}

/// The values that a field of a record can have.
#[derive(Clone, Debug)]
pub enum Domain {
    Text,
    Integer,
    Fraction,
    Boolean,
    OneOf(Vec<&'static str>),
}

/// A type that a fact can have. Its default value means that the fact is not known.
pub trait FactType: Default + PartialEq {
    /// `None` for a list.
    fn domain() -> Option<Domain> {
        None
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        None
    }

    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// Whether two spans with these values may be added up. An amount need only be known of both.
    fn is_like(&self, other: &Self) -> bool {
        self == other
    }

    /// Adds an amount, and leaves any other value as it is.
    fn add(&mut self, _: &Self) {}
}

impl FactType for Option<u64> {
    fn domain() -> Option<Domain> {
        Some(Domain::Integer)
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.map(Scalar::Integer)
    }

    fn is_like(&self, other: &Self) -> bool {
        self.is_some() == other.is_some()
    }

    fn add(&mut self, other: &Self) {
        *self = self.zip(*other).map(|(own, other)| own.saturating_add(other));
    }
}

impl FactType for Option<u32> {
    fn domain() -> Option<Domain> {
        Some(Domain::Integer)
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.map(|number| Scalar::Integer(number.into()))
    }
}

impl FactType for Option<bool> {
    fn domain() -> Option<Domain> {
        Some(Domain::Boolean)
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.map(Scalar::Boolean)
    }
}

impl FactType for Option<f64> {
    fn domain() -> Option<Domain> {
        Some(Domain::Fraction)
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.map(Scalar::Fraction)
    }
}

impl FactType for Option<String> {
    fn domain() -> Option<Domain> {
        Some(Domain::Text)
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.as_deref().map(Scalar::Text)
    }
}

impl FactType for Option<Kind> {
    fn domain() -> Option<Domain> {
        Some(Domain::OneOf([Kind::Minor, Kind::Major].map(Kind::name).into()))
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.map(|kind| Scalar::Text(kind.name()))
    }
}

impl FactType for Option<Bottleneck> {
    fn domain() -> Option<Domain> {
        let all = Bottleneck::OF_PAUSES.into_iter().chain([Bottleneck::OtherWork]);
        Some(Domain::OneOf(all.map(Bottleneck::name).collect()))
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.map(|bottleneck| Scalar::Text(bottleneck.name()))
    }
}

impl FactType for Vec<Pool> {
    fn is_like(&self, other: &Self) -> bool {
        self.iter().map(|pool| &pool.name).eq(other.iter().map(|pool| &pool.name))
    }

    fn add(&mut self, other: &Self) {
        for (own, other) in self.iter_mut().zip(other) {
            own.used_before_bytes = own.used_before_bytes.saturating_add(other.used_before_bytes);
            own.used_after_bytes = own.used_after_bytes.saturating_add(other.used_after_bytes);
        }
    }
}

impl FactType for Vec<SizePool> {
    fn is_like(&self, other: &Self) -> bool {
        self.len() == other.len()
    }

    fn add(&mut self, other: &Self) {
        for (own, other) in self.iter_mut().zip(other) {
            own.slot_bytes = own.slot_bytes.saturating_add(other.slot_bytes);
            own.slots = own.slots.saturating_add(other.slots);
            own.new_objects = own.new_objects.saturating_add(other.new_objects);
        }
    }
}

impl FactType for Option<Stack> {}

/// Declares `Fact` and `Facts` from entries of this form:
///
/// ```text
/// Variant => name_in_json: Type, Shown[, listed as "word for --list"];
/// ```
macro_rules! facts {
    ($(
        $(#[$doc:meta])*
        $variant:ident => $name:ident: $type:ty, $shown:ident $(, listed as $listed:literal)?;
    )*) => {
        use serde::{de::MapAccess, ser::SerializeMap};

        use super::declare::{Domain, FactType, Scalar, Shown};

        /// Names one fact, for plans that provide it and outputs that show it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fact {
            $($(#[$doc])* $variant,)*
        }

        impl Fact {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its key in JSON and with `-x`, and its column in CSV.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }

            /// The word for it in `--list` and in warnings, which related facts share.
            pub fn listed_as(self) -> &'static str {
                match self {
                    $(Self::$variant => [$($listed,)? stringify!($name)][0],)*
                }
            }

            pub fn shown(self) -> Shown {
                match self {
                    $(Self::$variant => Shown::$shown,)*
                }
            }

            /// `None` if it is a list.
            pub fn domain(self) -> Option<Domain> {
                match self {
                    $(Self::$variant => <$type>::domain(),)*
                }
            }

            pub fn of(self, facts: &Facts) -> Option<Scalar<'_>> {
                match self {
                    $(Self::$variant => facts.$name.scalar(),)*
                }
            }
        }

        /// What is known of a span, beyond its process, times and name.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Facts {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl Facts {
            /// Visits those that are known, and are no lists. Most are unknown, so this is much faster
            /// than asking for each.
            pub fn for_each_scalar(&self, mut visit: impl FnMut(Fact, Scalar)) {
                $(
                    if !self.$name.is_unknown() && let Some(scalar) = self.$name.scalar() {
                        visit(Fact::$variant, scalar);
                    }
                )*
            }

            pub fn is_like(&self, other: &Self) -> bool {
                $(self.$name.is_like(&other.$name))&&*
            }

            /// Adds the amounts of a span that is like this one.
            pub fn add(&mut self, other: &Self) {
                $(self.$name.add(&other.$name);)*
            }

            pub(super) fn write_if_known<M: SerializeMap>(
                &self,
                fact: Fact,
                map: &mut M,
            ) -> Result<(), M::Error> {
                match fact {
                    $(
                        Fact::$variant if self.$name.is_unknown() => Ok(()),
                        Fact::$variant => map.serialize_entry(stringify!($name), &self.$name),
                    )*
                }
            }

            /// Takes the next value of `map` as `fact`.
            pub(super) fn read<'de, M: MapAccess<'de>>(
                &mut self,
                fact: Fact,
                map: &mut M,
            ) -> Result<(), M::Error> {
                match fact {
                    $(Fact::$variant => self.$name = map.next_value()?,)*
                }
                Ok(())
            }
        }
    };
}

pub(super) use facts;
