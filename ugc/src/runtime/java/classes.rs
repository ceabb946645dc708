//! Names the classes of VM operation, by the vtable pointer that their objects start with.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};

use crate::{
    binary::Binary,
    code::locate::{self, Found},
};

/// The words before the first method: an offset, and the type's information, which HotSpot leaves
/// out.
const VTABLE_HEADER: u64 = 16;
/// `VM_Operation` has about ten virtual methods, and about a hundred subclasses.
const MAX_METHODS: usize = 32;
const MAX_CLASSES: usize = 512;
const MAX_NAME_BYTES: usize = 100;
/// Every release has an operation of this name.
const WELL_KNOWN: &str = "ThreadDump";

pub type Classes = HashMap<u64, String>;

pub fn named(binary: &Binary) -> Classes {
    let mut classes = Classes::new();
    // A mangled name has its length first. Asking for each spares reading thousands of other names.
    for length in 0..MAX_NAME_BYTES {
        let prefix = format!("_ZTV{length}VM_");
        for vtable in binary.symbols_with_prefix(&prefix) {
            let class = vtable.name[prefix.len()..].to_owned();
            classes.insert(vtable.address.wrapping_add(VTABLE_HEADER), class);
        }
    }
    classes
}

/// Without symbols, a class is known by a method that it inherits, and named as the JVM names it:
/// by the number that its method `type` returns, which indexes a table.
pub fn unnamed(binary: &Binary) -> Result<Classes> {
    let print =
        locate::users_of(binary, "VM_Operation (").one()?.named("VM_Operation::print_on_error");
    let vtables = vtables_with(binary, &[print.code.start])?;
    let (table, readers) = table_of_names(binary, &vtables)?;
    let inherited = Vec::from_iter(readers.iter().chain([&print]).map(|it| it.code.start));
    let vtables = vtables_with(binary, &inherited)?;

    let name = |vtable: u64, slot: usize| {
        let number = locate::evaluate(binary, *methods(binary, vtable).get(slot)?, 0)?;
        name_in(binary, table, number)
    };
    let classes = |slot| -> Classes {
        vtables.iter().filter_map(|&vtable| Some((vtable, name(vtable, slot)?))).collect()
    };
    // Other methods return a constant too, but only `type` has a different one in most classes.
    let tells_apart =
        |classes: &Classes| BTreeSet::from_iter(classes.values()).len() > vtables.len() / 2;
    let slots = 0..methods(binary, vtables[0]).len();
    match <[Classes; 1]>::try_from(slots.map(classes).filter(tells_apart).collect::<Vec<_>>()) {
        Ok([classes]) => Ok(classes),
        Err(_) => bail!("no one method tells the type of a VM operation"),
    }
}

pub fn methods(binary: &Binary, vtable: u64) -> Vec<u64> {
    let slots = (0..MAX_METHODS as u64).map(|slot| vtable.wrapping_add(8 * slot));
    slots.map_while(|slot| method_at(binary, slot)).collect()
}

fn method_at(binary: &Binary, slot: u64) -> Option<u64> {
    binary.pointer_at(slot).filter(|&method| binary.code_offset(method).is_some())
}

fn vtables_with(binary: &Binary, methods: &[u64]) -> Result<Vec<u64>> {
    let slots = binary.pointers_to(methods);
    ensure!(
        (1..=2 * MAX_CLASSES).contains(&slots.len()),
        "{} vtables are of VM operations",
        slots.len()
    );
    let first_slot = |slot: u64| {
        let slots = (0..MAX_METHODS as u64).map(|n| slot.wrapping_sub(8 * n));
        slots.take_while(|&slot| method_at(binary, slot).is_some()).last()
    };
    Ok(BTreeSet::from_iter(slots.into_iter().filter_map(first_slot)).into_iter().collect())
}

/// `VM_Operation::_names`, and the methods that read it among those which most classes inherit.
fn table_of_names<'a>(binary: &'a Binary, vtables: &[u64]) -> Result<(u64, Vec<Found<'a>>)> {
    let mut class_counts = HashMap::<u64, usize>::new();
    for method in vtables.iter().flat_map(|&vtable| methods(binary, vtable)) {
        *class_counts.entry(method).or_default() += 1;
    }
    class_counts.retain(|_, count| *count > vtables.len() / 2);
    let inherited = locate::among(binary, "that VM operations inherit", class_counts.into_keys());

    let is_table = |&table: &u64| {
        let mut names = (0..MAX_CLASSES as u64).map_while(|number| name_in(binary, table, number));
        names.any(|name| name == WELL_KNOWN)
    };
    let tables_in = |method: &Found| {
        let addresses = locate::referenced_addresses(binary, &method.code).unwrap_or_default();
        BTreeSet::from_iter(addresses.into_iter().filter(is_table))
    };
    let readers =
        inherited.that("reads their names", |it| !tables_in(it).is_empty()).between(1..=2)?;
    let tables = BTreeSet::from_iter(readers.iter().flat_map(tables_in));
    let [table] = Vec::from_iter(tables)[..] else {
        bail!("VM operations have several tables of names")
    };
    locate::report(binary, "VM_Operation::_names", table);
    Ok((table, readers))
}

fn name_in(binary: &Binary, table: u64, number: u64) -> Option<String> {
    let entry = table.checked_add(number.checked_mul(8)?)?;
    binary.literal_at(binary.pointer_at(entry)?)
}
