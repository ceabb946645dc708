//! A collector that ugc doesn't know, probed where the user points.

mod not_found;
mod pairing;
pub mod syntax;

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use self::syntax::Labelled;
use self::{
    pairing::{LABEL_NUMBER, LABEL_TEXT, Role, Spans},
    syntax::{Kind, Label, Point},
};
use super::Runtime;
use crate::{
    binary::{Binary, Machine, Symbol},
    code::locate,
    probe::{PAUSE_AT_ATTACH, Plan, Planner, Probe, Route, Value, Wants, Workers, argument},
};

pub struct Custom {
    pub begin: Option<Labelled>,
    /// Where a span ends. Without this, it ends when the function that began it returns.
    pub end: Option<Point>,
    pub phase: Option<Labelled>,
}

impl Custom {
    /// The point by which the collector's file is found.
    fn first(&self) -> &Point {
        &self.begin.as_ref().or(self.phase.as_ref()).expect("the command line requires one").0
    }
}

impl Runtime for Custom {
    fn language(&self) -> &'static str {
        "custom"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        self.first().may_be_in(binary.path()) && is_in(binary, self.first())
    }

    fn machines(&self) -> &'static [Machine] {
        &[Machine::X86_64, Machine::I386, Machine::Arm64]
    }

    fn workers(&self) -> Option<Workers> {
        Some(Workers::ANY)
    }

    fn is_named_by_user(&self) -> bool {
        true
    }

    fn explain_absence(&self, binaries: &[Binary]) -> Option<String> {
        Some(not_found::explain(self.first(), &binaries.iter().collect::<Vec<_>>()))
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        planner.take_probes_as_given();
        match (&self.begin, &self.end) {
            (Some(Labelled(begin, label)), Some(end)) => {
                add(&mut planner, begin, Role::Begin, *label)?;
                add(&mut planner, end, Role::End, None)?;
                planner.limit("a span that is under way at the attach is not shown");
            }
            (Some(Labelled(begin, label)), None) => {
                add(&mut planner, begin, Role::Enter, *label)?;
                planner.limit(PAUSE_AT_ATTACH);
            }
            (None, _) => {}
        }
        if let Some(Labelled(phase, label)) = &self.phase {
            add(&mut planner, phase, Role::Phase, *label)?;
        }
        let route = match self.first().kind {
            Kind::Symbol => Route::Symbols,
            Kind::UserOfString => Route::Code,
            Kind::Usdt { .. } => Route::Usdt,
        };
        Ok(planner.finish(route, None, Spans::new(self.begin.clone(), self.phase.clone())))
    }
}

fn is_in(binary: &Binary, point: &Point) -> bool {
    match &point.kind {
        Kind::Symbol => !functions(binary, &point.name).is_empty(),
        Kind::UserOfString => locate::has_string(binary, &point.name),
        Kind::Usdt { provider } => binary.has_usdt(provider, &point.name),
    }
}

/// The functions called `name`, as the linker or the source spells it, and their clones.
fn functions<'a>(binary: &'a Binary, name: &str) -> Vec<Symbol<'a>> {
    let last_part = name.rsplit("::").next().unwrap_or(name);
    let mut found: Vec<Symbol> =
        binary.symbols().filter(|s| s.is_function && s.name.contains(last_part)).collect();
    if found.iter().any(|symbol| symbol.name == name && name.contains('.')) {
        found.retain(|symbol| symbol.name == name);
    } else {
        found.retain(|s| {
            s.is_entry_point() && (s.source_name() == name || s.readable_name() == name)
        });
    }
    found.sort_by_key(|symbol| symbol.address);
    found.dedup_by_key(|symbol| symbol.address);
    found
}

/// Probes `point`. With [`Role::Enter`], it probes the function's exits too.
fn add(planner: &mut Planner<Role>, point: &Point, role: Role, label: Option<Label>) -> Result<()> {
    let binary = planner.binary;
    ensure!(
        point.may_be_in(binary.path()),
        "{point} is in another file: all probes must be in one"
    );
    ensure!(is_in(binary, point), not_found::explain(point, &[binary]));
    let edge = || match role {
        Role::Enter => Probe::edge(role).anchored(),
        _ => Probe::edge(role),
    };
    let word_bytes = planner.abi().word_bytes;
    let probe = |value: Option<Value>| match label {
        Some(label) if label.is_text() => edge().read(LABEL_TEXT, value),
        _ => edge().read(LABEL_NUMBER, value),
    };
    let mut probe_function = |function: &Symbol| {
        let value = label.map(|label| {
            argument_of(binary, function, label.argument)
                .map(|it| label.of_argument(it, word_bytes))
        });
        let entry = probe(value.transpose()?);
        match role {
            Role::Enter => planner.call(function, entry, Probe::edge(Role::Return)),
            _ => planner.entry(function, entry),
        }
    };
    match &point.kind {
        Kind::Symbol => probe_function(&only_function(binary, point, label.is_some())?),
        Kind::UserOfString => {
            let user = locate::users_of(binary, &point.name).one();
            let user = user
                .map_err(|error| anyhow!("{error:#}: give more of the string, or another text"))?;
            probe_function(&user.named(&point.to_string()).as_symbol())
        }
        Kind::Usdt { provider } => planner.usdt(provider, &point.name, |operands| {
            probe(label.map(|label| label.of_operand(operands.get(label.argument), word_bytes)))
        }),
    }
}

/// Where `function` has argument `n`. In a 32-bit program, a compiler may pass the arguments of a
/// static function in registers instead of on the stack, so its code is examined.
fn argument_of(binary: &Binary, function: &Symbol, n: usize) -> Result<Value> {
    if function.is_global || locate::abi(binary).private_arguments.is_empty() {
        return Ok(argument(n));
    }
    locate::decode(binary, &function.range())?.private_argument(n).with_context(|| {
        format!(
            "the compiler may pass the arguments of {} in registers, and its code does not show \
             whether it does: label a function that is not static, or a USDT probe",
            function.readable_name()
        )
    })
}

fn only_function<'a>(
    binary: &'a Binary,
    point: &Point,
    reads_arguments: bool,
) -> Result<Symbol<'a>> {
    match functions(binary, &point.name)[..] {
        [only] if reads_arguments && !only.keeps_arguments() && only.name != point.name => bail!(
            "the compiler may have changed the arguments of {point}: to probe it all the same, \
             name it {}",
            only.name
        ),
        [only] => Ok(only),
        ref several => {
            let list: Vec<String> =
                several.iter().map(|s| format!("{} at {:#x}", s.name, s.address)).collect();
            bail!(
                "{point} is ambiguous: it may be {}. Name one of them, or a function whose name \
                 is unique",
                list.join(", ")
            )
        }
    }
}
