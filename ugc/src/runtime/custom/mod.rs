//! A collector that ugc doesn't know, probed where the user points.

pub mod syntax;

use anyhow::{Result, bail, ensure};

use self::syntax::{Label, Point};
use super::{
    Runtime, Wants,
    pending::Pending,
    plan::{Pairing, Plan, Planner, Probe, Route},
};
use crate::{
    arch::argument,
    binary::{Binary, Symbol},
    hit::{Call, Field, Hit, Mark, Signed, Str},
    record::Facts,
    span::Span,
    value::Value,
};

/// Spans that may be open on one thread. Beyond that, the outermost is forgotten.
const MAX_DEPTH: usize = 256;
const MAX_SUGGESTIONS: usize = 5;

/// A probe point, and the label that names its spans. Without a label, they take the name of the
/// point.
#[derive(Clone)]
pub struct Labelled(pub Point, pub Option<Label>);

pub struct Custom {
    pub begin: Option<Labelled>,
    /// Where a span ends. Without this, it ends when the function that began it returns.
    pub end: Option<Point>,
    pub phase: Option<Labelled>,
}

/// The label of a hit is one of these two.
const LABEL_TEXT: Field<Str> = Field::new("label_text");
const LABEL_NUMBER: Field<Signed> = Field::new("label_number");

#[derive(Clone, Copy, Debug)]
enum Role {
    Begin,
    End,
    Enter,
    Return,
    Phase,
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
        let point = self.first();
        point.may_be_in(binary.path())
            && match &point.provider {
                Some(provider) => binary.has_usdt(provider, &point.name),
                None => !functions(binary, &point.name).is_empty(),
            }
    }

    fn has_workers(&self) -> bool {
        true
    }

    fn is_named_by_user(&self) -> bool {
        true
    }

    fn explain_absence(&self, binaries: &[Binary]) -> Option<String> {
        Some(missing(self.first(), &binaries.iter().collect::<Vec<_>>()))
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        match (&self.begin, &self.end) {
            (Some(Labelled(begin, label)), Some(end)) => {
                add(&mut planner, begin, Role::Begin, *label)?;
                add(&mut planner, end, Role::End, None)?;
            }
            (Some(Labelled(begin, label)), None) => {
                for function in add(&mut planner, begin, Role::Enter, *label)? {
                    planner.exits(&function, Probe::edge(Role::Return))?;
                }
            }
            (None, _) => {}
        }
        if let Some(Labelled(phase, label)) = &self.phase {
            add(&mut planner, phase, Role::Phase, *label)?;
        }
        let route = if self.first().provider.is_some() { Route::Usdt } else { Route::Symbols };
        let spans = Spans {
            span_naming: self.begin.clone(),
            phase_naming: self.phase.clone(),
            ..Spans::default()
        };
        Ok(planner.finish(route, None, spans))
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

/// Probes `point`, and returns the functions that it stands for.
fn add<'a>(
    planner: &mut Planner<'a, Role>,
    point: &Point,
    role: Role,
    label: Option<Label>,
) -> Result<Vec<Symbol<'a>>> {
    let binary = planner.binary;
    ensure!(
        point.may_be_in(binary.path()),
        "{point} is in another file: all probes must be in one"
    );
    let probe = |argument: &dyn Fn(usize) -> Value| match label {
        Some(label) if label.is_text() => {
            Probe::edge(role).read(LABEL_TEXT, label.value(argument(label.argument)))
        }
        _ => Probe::edge(role)
            .read(LABEL_NUMBER, label.map(|label| label.value(argument(label.argument)))),
    };
    if let Some(provider) = &point.provider {
        ensure!(binary.has_usdt(provider, &point.name), missing(point, &[binary]));
        return planner
            .usdt(provider, &point.name, |operands| probe(&|n| operands.get(n)))
            .map(|()| Vec::new());
    }

    let found = functions(binary, &point.name);
    match &found[..] {
        [] => bail!(missing(point, &[binary])),
        [only] if label.is_some() && !only.keeps_arguments() && only.name != point.name => {
            bail!(
                "the compiler may have changed the arguments of {point}: to probe it all the same, name it {}",
                only.name
            )
        }
        [only] => planner.entry(only, probe(&argument))?,
        several => {
            let list: Vec<String> =
                several.iter().map(|s| format!("{} at {:#x}", s.name, s.address)).collect();
            bail!(
                "{point} is ambiguous: it may be {}. Name one of them, or a function that has its name alone",
                list.join(", ")
            )
        }
    }
    Ok(found)
}

/// Says that `point` is in none of `binaries`, and what is there that comes close.
fn missing(point: &Point, binaries: &[&Binary]) -> String {
    let (searched, others): (Vec<&Binary>, Vec<&Binary>) =
        binaries.iter().partition(|binary| point.may_be_in(binary.path()));
    let (what, wanted, candidates): (_, _, Vec<String>) = match (&point.provider, &point.file) {
        (_, Some(file)) if searched.is_empty() => {
            let names = others.iter().filter_map(|binary| {
                Some(binary.path().file_name()?.to_string_lossy().into_owned())
            });
            ("mapped file", file.clone(), names.collect())
        }
        (Some(provider), _) => {
            let notes = searched.iter().flat_map(|binary| binary.usdt_notes());
            (
                "USDT probe",
                format!("{provider}:{}", point.name),
                notes.map(|note| format!("{}:{}", note.provider, note.name)).collect(),
            )
        }
        (None, _) => {
            let symbols = searched.iter().flat_map(|binary| binary.symbols());
            let functions = symbols.filter(|symbol| symbol.is_function && symbol.is_entry_point());
            (
                "function",
                point.name.clone(),
                functions.map(|symbol| symbol.readable_name()).collect(),
            )
        }
    };
    let likeness = |name: &str| {
        strsim::jaro_winkler(&wanted, name) + if name.contains(&wanted) { 1.0 } else { 0.0 }
    };
    let mut near: Vec<(f64, String)> = candidates
        .into_iter()
        .map(|name| (likeness(&name), name))
        .filter(|(score, _)| *score > 0.8)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    near.dedup();
    let near: Vec<String> = near.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect();
    match &near[..] {
        [] => format!(
            "no {what} {wanted}, and none like it: if it was stripped or inlined, install debug symbols or rebuild"
        ),
        _ => format!("no {what} {wanted}: near matches are {}", near.join(", ")),
    }
}

#[derive(Clone, Default)]
struct Spans {
    span_naming: Option<Labelled>,
    phase_naming: Option<Labelled>,
    calls: Pending<Call, (Mark, String)>,
    nested: Pending<u32, Vec<(Mark, String)>>,
    /// A collector is in one phase, whichever thread moves it on.
    phase: Option<(Mark, String)>,
}

impl Pairing for Spans {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        let until_now =
            |(begin, name): (Mark, String)| begin.pause_until(&hit.mark, name.clone(), name);
        match role {
            Role::Enter => self.calls.begin(hit.call(), (hit.mark, name(&self.span_naming, hit))),
            Role::Return => done.extend(self.calls.end(hit.call()).map(until_now)),
            Role::Begin => {
                let open = self.nested.get_or_begin(hit.tid());
                open.drain(..(open.len() + 1).saturating_sub(MAX_DEPTH));
                open.push((hit.mark, name(&self.span_naming, hit)));
            }
            Role::End => done.extend(self.nested.get(hit.tid()).and_then(Vec::pop).map(until_now)),
            Role::Phase => {
                let next = name(&self.phase_naming, hit);
                let ended = self.phase.replace((hit.mark, next.clone())).map(until_now);
                // Whether the program runs during a phase is not known, so it is not called a pause.
                done.extend(ended.map(|phase| Span {
                    pause: false,
                    facts: Facts { next_phase: Some(next), ..Facts::default() },
                    ..phase
                }));
            }
        }
    }
}

fn name(naming: &Option<Labelled>, hit: &Hit) -> String {
    let name = naming.as_ref().and_then(|Labelled(point, label)| match label {
        None => Some(point.name.clone()),
        Some(label) if label.is_text() => hit.get(LABEL_TEXT).map(str::to_owned),
        Some(_) => hit.get(LABEL_NUMBER).map(|number| number.to_string()),
    });
    name.unwrap_or_else(|| "?".into())
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, pair};

    #[test]
    fn spans_nest_and_each_phase_names_the_next() {
        let naming = Some(Labelled("f".parse().unwrap(), Some("arg0".parse().unwrap())));
        let spans = Spans { span_naming: naming.clone(), phase_naming: naming, ..Spans::default() };
        let roles = [
            (End, 0),
            (Phase, 7),
            (Begin, 1),
            (Begin, 2),
            (End, 0),
            (Phase, 8),
            (End, 0),
            (Begin, 3),
        ];
        let done = pair(
            spans,
            roles
                .into_iter()
                .zip(0..)
                .map(|((role, label), time)| (role, hit(time, 1).with(LABEL_NUMBER, label))),
        );
        let found: Vec<_> = done
            .iter()
            .map(|c| (&*c.name, c.start_ns, c.end_ns(), c.facts.next_phase.as_deref()))
            .collect();
        assert_eq!(found, [("2", 3, 4, None), ("7", 1, 5, Some("8")), ("1", 2, 6, None)]);
    }
}
