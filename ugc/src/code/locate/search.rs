//! The steps from which a runtime builds its search for a function that has no symbol.
//!
//! ```text
//! let print = locate::users_of(binary, "ms: %s%s%s").one()?;
//! let stop = print.callers().one()?.named("GCTracer::Stop");
//! ```
//!
//! A step gives [`Candidates`], and the only way to get at those is to say how many there must be.
//! So a build that was compiled in an unforeseen way fails the search, and is never probed by
//! guess.

use std::{collections::BTreeSet, fmt, ops::RangeInclusive};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    Function, bounds, cold, decode,
    exits::{self, Exit},
    order, referenced_addresses, scan, strings_in,
};
use crate::{
    binary::{Binary, Symbol},
    code::{
        arch::{Code, FlagBit, FlagChange, Memory, Parameter, Store, Use},
        value::{Base, Value},
    },
};

/// The function that has the symbol `name`, or a C++ name that starts so.
pub fn symbol<'a>(binary: &'a Binary, name: &str) -> Result<Found<'a>> {
    let symbol = binary.symbol(name).or_else(|_| binary.function_with_prefix(name))?;
    Ok(Found::of(binary, &symbol))
}

/// The functions that use a constant string which contains `text`.
pub fn users_of<'a>(binary: &'a Binary, text: &str) -> Candidates<'a> {
    users_of_strings(binary, text, scan::strings_containing(binary, text))
}

/// The functions that use the very string `text`.
pub fn users_of_whole<'a>(binary: &'a Binary, text: &str) -> Candidates<'a> {
    users_of_strings(binary, text, scan::strings_equal_to(binary, text))
}

/// The instructions that take the address of a constant string which contains `text`.
pub fn uses_of(binary: &Binary, text: &str) -> Result<Vec<u64>> {
    let (strings, kinds) = (scan::strings_containing(binary, text)?, uses_of_an_address(binary));
    let mut instructions = Vec::new();
    for (piece, used) in scan::users(binary, kinds, &strings)?.complete()? {
        let code = decode(binary, &piece)?;
        let all = kinds.iter().flat_map(|&kind| code.uses(kind));
        instructions.extend(all.filter(|(_, to)| used.contains(to)).map(|(at, _)| at));
    }
    Ok(instructions)
}

/// The functions that use the variable at `address`.
pub fn users_of_global(binary: &Binary, address: u64) -> Candidates<'_> {
    let variable = address..address.saturating_add(1);
    let functions = whole_users(binary, &[Use::Pointer, Use::Load], &[variable]);
    Candidates { binary, functions, clause: format!("that uses the variable at {address:#x}") }
}

/// The functions that raise `flag` and lower it again. One that only raises it works on another
/// structure, which has a flag in the same place.
pub fn raisers_of(binary: &Binary, flag: FlagBit) -> Candidates<'_> {
    let functions = scan::raisers(binary, flag).and_then(|found| whole_functions(binary, found));
    let lowers =
        |it: &Found| it.flag_changes(flag).iter().any(|(_, how)| *how == FlagChange::Lower);
    Candidates { binary, functions, clause: "that raises the flag".into() }
        .that("lowers it", lowers)
}

/// The functions in an interpreter's tables of built-ins, whose entry also points at a string that
/// starts with `text`. The function's pointer lies `distance` bytes after the string's.
pub fn listed_with<'a>(binary: &'a Binary, text: &str, distance: i64) -> Result<Candidates<'a>> {
    let strings: Vec<u64> =
        scan::strings_containing(binary, text)?.iter().map(|it| it.end - 1).collect();
    let entries = binary.pointers_in(&[".data", ".data.rel.ro", ".rodata"], &strings).into_iter();
    let functions = entries.filter_map(|at| binary.pointer_at(at.wrapping_add_signed(distance)));
    Ok(among(binary, &format!("that a table lists with {text:?}"), functions))
}

/// The functions that start at `addresses`, such as the methods in a vtable. `what` says what they
/// are, in words that can follow "the function".
pub fn among<'a>(
    binary: &'a Binary,
    what: &str,
    addresses: impl IntoIterator<Item = u64>,
) -> Candidates<'a> {
    let function = |at| binary.function_around(at).filter(|code| code.start == at);
    let functions = BTreeSet::from_iter(addresses).into_iter().filter_map(function).collect();
    Candidates { binary, functions: Ok(functions), clause: what.to_owned() }
}

fn users_of_strings<'a>(
    binary: &'a Binary,
    text: &str,
    strings: Result<Vec<Function>>,
) -> Candidates<'a> {
    let kinds = uses_of_an_address(binary);
    let functions = strings.and_then(|strings| whole_users(binary, kinds, &strings));
    Candidates { binary, functions, clause: format!("that uses the string {text:?}") }
}

fn uses_of_an_address(binary: &Binary) -> &'static [Use] {
    if binary.has_fixed_address() { &[Use::Pointer, Use::Constant] } else { &[Use::Pointer] }
}

fn whole_users(binary: &Binary, kinds: &[Use], targets: &[Function]) -> Result<Vec<Function>> {
    whole_functions(binary, scan::users(binary, kinds, targets)?)
}

fn whole_functions(binary: &Binary, matches: scan::Matches) -> Result<Vec<Function>> {
    cold::whole_functions(binary, matches.complete()?.into_iter().map(|(piece, _)| piece).collect())
}

/// The result of one step.
pub struct Candidates<'a> {
    binary: &'a Binary,
    functions: Result<Vec<Function>>,
    /// Describes the functions for error messages, in words that can follow "the function".
    clause: String,
}

impl Clone for Candidates<'_> {
    fn clone(&self) -> Self {
        let functions = self.functions.as_ref().cloned().map_err(|error| anyhow!("{error:#}"));
        Self { binary: self.binary, functions, clause: self.clause.clone() }
    }
}

impl<'a> Candidates<'a> {
    pub fn one(self) -> Result<Found<'a>> {
        self.exactly().map(|[only]| only)
    }

    /// They come in the order of their addresses.
    pub fn exactly<const N: usize>(self) -> Result<[Found<'a>; N]> {
        Ok(self.between(N..=N)?.try_into().ok().expect("the count was checked"))
    }

    pub fn between(self, expected: RangeInclusive<usize>) -> Result<Vec<Found<'a>>> {
        let Self { binary, functions, clause } = self;
        let functions = functions.with_context(|| format!("cannot find the function {clause}"))?;
        match functions.len() {
            count if expected.contains(&count) => {}
            0 => bail!("there is no function {clause}"),
            count => {
                bail!("the function {clause} has {count} matches, not {}", in_words(&expected))
            }
        }
        let article = if functions.len() == 1 { "the" } else { "a" };
        let found =
            |code| Found { binary, code, description: format!("{article} function {clause}") };
        Ok(functions.into_iter().map(found).collect())
    }

    /// Those that are among `others` too, such as the callees that two functions share.
    pub fn and(self, others: Self) -> Self {
        let functions = self.functions.and_then(|mut functions| {
            let others = others.functions?;
            functions.retain(|function| others.contains(function));
            Ok(functions)
        });
        Self { functions, clause: format!("{} and {}", self.clause, others.clause), ..self }
    }

    /// Those that pass `test`. `what` says what it tests, in words that can follow "that".
    pub fn that(self, what: &str, test: impl Fn(&Found<'a>) -> bool) -> Self {
        let Self { binary, mut functions, clause } = self;
        if let Ok(functions) = &mut functions {
            let found =
                |code: &Function| Found { binary, code: code.clone(), description: clause.clone() };
            functions.retain(|code| test(&found(code)));
        }
        Self { binary, functions, clause: format!("{clause} and that {what}") }
    }

    pub fn using(self, text: &str) -> Self {
        self.that(&format!("uses the string {text:?}"), |function| function.uses(text))
    }

    /// Those whose first parameters are these.
    pub fn taking(self, parameters: &[Parameter]) -> Self {
        self.that(&format!("takes {parameters:?}"), |function| function.takes(parameters))
    }
}

fn in_words(count: &RangeInclusive<usize>) -> String {
    match (count.start(), count.end()) {
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    }
}

/// A function that a search has arrived at.
#[derive(Clone)]
pub struct Found<'a> {
    binary: &'a Binary,
    pub code: Function,
    /// Its symbol, or the name that it has been given, or else how it was found.
    description: String,
}

impl fmt::Display for Found<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.as_symbol().readable_name())
    }
}

impl<'a> Found<'a> {
    pub fn of(binary: &'a Binary, symbol: &Symbol) -> Self {
        Self { binary, code: symbol.range(), description: symbol.name.to_owned() }
    }

    /// Gives it the name that it has in the runtime's source, which `-v` then shows.
    pub fn named(self, name: &str) -> Self {
        report(self.binary, name, self.code.start);
        Self { description: name.to_owned(), ..self }
    }

    /// This function as a [`Symbol`], which the planner takes.
    pub fn as_symbol(&self) -> Symbol<'_> {
        Symbol::unnamed(&self.description, &self.code)
    }

    /// The functions that call it directly, or end by jumping to it.
    pub fn callers(&self) -> Candidates<'a> {
        let entry = self.code.start..self.code.start.saturating_add(1);
        let functions = whole_users(self.binary, &[Use::Branch], &[entry])
            .map(|users| users.into_iter().filter(|user| *user != self.code).collect());
        Candidates { binary: self.binary, functions, clause: format!("that calls {self}") }
    }

    /// The functions that it calls directly, or ends by jumping to.
    pub fn callees(&self) -> Candidates<'a> {
        let targets = BTreeSet::from_iter(self.branch_targets()).into_iter();
        let callees = targets.filter_map(|target| bounds::called_at(self.binary, target));
        let functions = self.decoded().map(|_| callees.collect());
        Candidates { binary: self.binary, functions, clause: format!("that {self} calls") }
    }

    /// Its own code, followed by its cold parts.
    pub fn parts(&self) -> Result<Vec<Function>> {
        cold::parts_of(self.binary, &self.code)
    }

    /// As [`super::exits`], but a tail call is an exit. This is for a function that may end by
    /// jumping to a common one, such as a mutex's `unlock`, whose own exits are hot.
    pub fn own_exits(&self) -> Result<Vec<Exit>> {
        let parts = self.parts()?;
        // A cold part that starts without a stack frame is known only by its symbol.
        let cold_prefix = format!("{}.cold", self.description);
        let is_named_cold = |part: &Function| {
            self.binary
                .symbol_around(part.start)
                .is_some_and(|it| it.name.starts_with(&cold_prefix))
        };
        exits::exits_through(self.binary, &self.code, |it| parts.contains(it) || is_named_cold(it))
    }

    /// Its own instructions, without those of its cold parts.
    pub fn decode(&self) -> Result<Code<'a>> {
        decode(self.binary, &self.code)
    }

    /// The instructions of each of its [`Self::parts`].
    pub fn decoded(&self) -> Result<Vec<Code<'a>>> {
        self.parts()?.iter().map(|part| decode(self.binary, part)).collect()
    }

    pub fn calls(&self, callee: &Found) -> bool {
        self.branch_targets().contains(&callee.code.start)
    }

    pub fn is_among(&self, others: &[Found]) -> bool {
        others.iter().any(|other| other.code == self.code)
    }

    pub fn uses(&self, text: &str) -> bool {
        self.strings().iter().any(|string| string.contains(text))
    }

    /// The constant strings that it uses.
    pub fn strings(&self) -> Vec<String> {
        let parts = self.parts().unwrap_or_default();
        parts.iter().flat_map(|part| strings_in(self.binary, part)).collect()
    }

    /// The instructions that change `flag`, by their addresses.
    pub fn flag_changes(&self, flag: FlagBit) -> Vec<(u64, FlagChange)> {
        self.decoded().iter().flatten().flat_map(|code| code.flag_changes(flag)).collect()
    }

    /// Whether it accesses structures at all of `offsets`.
    pub fn uses_fields(&self, offsets: &[i32]) -> bool {
        let used = self.decode().map(|code| code.displacements()).unwrap_or_default();
        offsets.iter().all(|offset| used.contains(offset))
    }

    pub fn takes(&self, parameters: &[Parameter]) -> bool {
        let fits = |code: Code| (0..).zip(parameters).all(|(n, &it)| code.parameter(n) == Some(it));
        self.decode().is_ok_and(fits)
    }

    /// Sorts two of its callees: a call of the second may follow one of the first, and never the
    /// other way round. This tells a function that begins something from its twin that ends it.
    pub fn in_call_order(&self, [first, second]: [Self; 2]) -> Result<[Self; 2]> {
        let code = self.decoded()?;
        let precedes = |a: &Self, b: &Self| order::call_leads_to(&code, a.code.start, b.code.start);
        match (precedes(&first, &second), precedes(&second, &first)) {
            (true, false) => Ok([first, second]),
            (false, true) => Ok([second, first]),
            _ => bail!("{self} calls two functions in no certain order"),
        }
    }

    /// The addresses of the variables that it uses.
    pub fn globals(&self) -> Result<BTreeSet<u64>> {
        let mut globals = BTreeSet::new();
        for part in self.parts()? {
            globals.extend(referenced_addresses(self.binary, &part)?);
        }
        let is_data = |name: &str| name == ".bss" || name == ".data";
        globals.retain(|&address| self.binary.section_around(address).is_some_and(is_data));
        Ok(globals)
    }

    /// The addresses outside it that it calls or jumps to.
    pub fn branch_targets(&self) -> Vec<u64> {
        let (parts, code) = (self.parts().unwrap_or_default(), self.decoded().unwrap_or_default());
        let targets = code.iter().flat_map(|code| code.uses(Use::Branch)).map(|(_, to)| to);
        targets.filter(|target| !parts.iter().any(|part| part.contains(target))).collect()
    }

    /// For an accessor function: the address of the one global that it refers to.
    pub fn global(&self) -> Result<u64> {
        // A stack protector's call may go through the table of imports.
        let own = |mut globals: Vec<u64>| {
            globals.retain(|&address| !self.binary.is_in_got(address));
            globals.dedup();
            globals
        };
        // On its way to the one that it reads, it may take the address of a neighbour.
        let read = own(self.decode()?.variables());
        let taken = || referenced_addresses(self.binary, &self.code).map(own);
        match (if read.is_empty() { taken()? } else { read })[..] {
            [global] => Ok(global),
            _ => Err(anyhow!("{self} does not use exactly one global")),
        }
    }

    /// For an accessor function: the offset of the field that it reads last.
    pub fn field(&self) -> Result<i32> {
        Ok(self.decode()?.loads().pop().with_context(|| format!("{self} reads no field"))?.offset)
    }

    /// For a constructor: the offset of the one field in which it stores the constant string
    /// `text`.
    pub fn field_holding(&self, text: &str) -> Result<i32> {
        let mut stores = self.decode()?.stores();
        stores.retain(|Store { value, .. }| {
            value.as_address().and_then(|at| self.binary.literal_at(at)).as_deref() == Some(text)
        });
        let [Store { offset, .. }] = stores[..] else {
            bail!("{self} does not store {text:?} once")
        };
        Ok(offset)
    }

    /// For an accessor function: the variable that it reads, which is a global or a field that a
    /// global leads to. A shared library may reach even its own globals through a pointer.
    pub fn variable(&self) -> Result<Value> {
        let Some(load) = self.decode()?.loads().pop() else {
            return Ok(Value::global(self.global()?));
        };
        let structure =
            load.structure.with_context(|| format!("{self} is not a simple accessor"))?;
        ensure!(structure.base == Base::File, "{self} reads no global");
        Ok(structure.load(load.offset))
    }
}

/// Says under `-v` where a search has found the function or the variable that the source calls
/// `name`.
pub fn report(binary: &Binary, name: &str, address: u64) {
    log::info!("{}: found {name} at {address:#x}", binary.path().display());
}
