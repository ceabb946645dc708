//! Turns the table of facts into types, and gives the outputs one way to read any fact.

use super::{Bottleneck, Kind, Pool, Stack};

/// Where a fact appears. All of them are in JSON and in trace events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    JsonOnly,
    /// Also in CSV, and in the table with `-x`.
    Details,
    /// Also in CSV, and in the table with `--why`.
    Why,
    /// Also in the table with `-x`. Scripts rely on the columns of CSV, so a new fact gets none.
    DetailsButNoColumn,
    /// Also in the table, and in CSV with `--stack`.
    WithStack,
}

impl Shown {
    pub fn has_column(self) -> bool {
        matches!(self, Self::Details | Self::Why)
    }
}

/// A fact as a cell of CSV or a `key=value` in the table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Text(&'a str),
    Integer(u64),
    Fraction(f64),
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
    fn domain() -> Option<Domain>;

    fn scalar(&self) -> Option<Scalar<'_>>;

    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

impl FactType for Option<u64> {
    fn domain() -> Option<Domain> {
        Some(Domain::Integer)
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        self.map(Scalar::Integer)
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

/// A row mentions such a fact only if it holds.
impl FactType for Option<bool> {
    fn domain() -> Option<Domain> {
        Some(Domain::Boolean)
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        (*self == Some(true)).then_some(Scalar::Text("true"))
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
    fn domain() -> Option<Domain> {
        None
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        None
    }
}

impl FactType for Option<Stack> {
    fn domain() -> Option<Domain> {
        None
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        None
    }
}

/// Declares `Fact`, `Facts` and `Collection` from entries of this form:
///
/// ```text
/// Variant => name_in_json: Type, Shown[, listed as "word for --list"];
/// ```
///
/// `Collection` has the facts as its own fields. Holding a `Facts` would take serde's `flatten`,
/// which buffers every line of a replay before it parses the values.
macro_rules! facts {
    ($(
        $(#[$doc:meta])*
        $variant:ident => $name:ident: $type:ty, $shown:ident $(, listed as $listed:literal)?;
    )*) => {
        use std::sync::Arc;

        use serde::{Deserialize, Serialize};

        use super::{Domain, Heap, Scalar, Shown, Text, declare::FactType};

        /// Names one fact, for plans that provide it and outputs that show it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

            pub fn of(self, collection: &Collection) -> Option<Scalar<'_>> {
                match self {
                    $(Self::$variant => collection.$name.scalar(),)*
                }
            }
        }

        /// What a pairing has learnt about a span, beyond its times and its name.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Facts {
            $($(#[$doc])* pub $name: $type,)*
        }

        /// The `gc` record: a pause, or a concurrent span. A fact that is not known is `None`.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Collection {
            pub pid: u32,
            pub tid: u32,
            pub comm: Arc<str>,
            pub language: Arc<str>,
            pub start_ns: u64,
            pub duration_ns: u64,
            pub pause: bool,
            pub name: Text,
            pub description: Text,
            /// This is not part of the schema. A replay asks the runtime for it.
            #[serde(skip)]
            pub heap: Heap,
            /// Whether `reason` shows that the program asked for it. This is not part of the schema
            /// either. It stands in for `explicit` in recordings from before that field.
            #[serde(skip)]
            pub has_explicit_reason: Option<bool>,
            $(
                $(#[$doc])*
                #[serde(default, skip_serializing_if = "FactType::is_unknown")]
                pub $name: $type,
            )*
        }

        impl Collection {
            pub fn with(self, facts: Facts) -> Self {
                Self { $($name: facts.$name,)* ..self }
            }
        }
    };
}

pub(super) use facts;
