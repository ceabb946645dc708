//! A hit in a form that outlives a rebuild of its runtime. Its probe is known by its role, and its
//! values by the names of their fields.

use std::collections::BTreeMap;

use ::ugc::{
    binary::{Binary, Symbol},
    probe::{Hit, LOAD_ADDRESS, Mark, Plan, Site},
};
use serde::{Deserialize, Serialize};
use ugc_common::Sample;

/// The field by which a JVM's operations are told apart. It is an address in the file.
const VTABLE: &str = "vtable";

#[derive(Deserialize, Serialize)]
pub struct RecordedHit {
    role: String,
    time: u64,
    tid: u32,
    /// All that a pairing uses of a sample is its cost, by which a span starts later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_cost: Option<u64>,
    stack_pointer: u64,
    values: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    texts: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    blocks: BTreeMap<String, Vec<u8>>,
    /// The symbol to which the value of [`VTABLE`] is an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    vtable: Option<String>,
}

impl RecordedHit {
    pub fn new(site: &Site, hit: &Hit) -> Self {
        Self {
            role: site.role_name(),
            time: hit.mark.time,
            tid: hit.mark.tid,
            sample_cost: hit.mark.sample.map(|sample| sample.cost),
            stack_pointer: hit.stack_pointer,
            values: by_name(hit, hit.values),
            texts: by_name(hit, hit.texts.iter().map(|text| text.as_deref().map(String::from))),
            blocks: by_name(hit, hit.blocks.map(|block| block.map(Vec::from))),
            vtable: None,
        }
    }

    pub fn with_vtable_named(mut self, vtables: &[Symbol]) -> Self {
        if let Some(&pointer) = self.values.get(VTABLE) {
            let address = pointer.wrapping_sub(self.values[LOAD_ADDRESS.name]);
            if let Some(symbol) = vtables.iter().find(|it| it.range().contains(&address)) {
                self.values.insert(VTABLE.into(), address - symbol.address);
                self.vtable = Some(symbol.name.to_owned());
            }
        }
        self
    }

    /// Of the sites that have its role, the one that reads the most of its fields.
    pub fn site_in<'a>(&self, plan: &'a Plan) -> &'a Site {
        let shared_fields = |site: &&Site| {
            site.reads.names().iter().filter(|name| self.values.contains_key(**name)).count()
        };
        let sites = plan.sites.iter().filter(|site| site.role_name() == self.role);
        let site = sites.max_by_key(shared_fields);
        site.unwrap_or_else(|| panic!("no probe has the role {}: record again", self.role))
    }

    /// The hit that `site` would have sent. That has only the fields which the site reads.
    pub fn at(&self, site: &Site, binary: &Binary) -> Hit<'_> {
        let names = site.reads.names();
        let value = |name: &str| match (self.values.get(name)?, &self.vtable) {
            (offset, Some(symbol)) if name == VTABLE => {
                let address = binary.symbol(symbol).unwrap().address + offset;
                Some(self.values[LOAD_ADDRESS.name] + address)
            }
            (&value, _) => Some(value),
        };
        let sample = self.sample_cost.map(|cost| Sample { cost, ..Sample::default() });
        Hit {
            mark: Mark { time: self.time, tid: self.tid, sample },
            stack_pointer: self.stack_pointer,
            names,
            values: names.map(value),
            texts: std::array::from_fn(|slot| self.texts.get(names[slot]).map(Into::into)),
            blocks: std::array::from_fn(|slot| self.blocks.get(names[slot]).map(Vec::as_slice)),
            backtrace: None,
        }
    }
}

fn by_name<T>(hit: &Hit, slots: impl IntoIterator<Item = Option<T>>) -> BTreeMap<String, T> {
    let named = hit.names.iter().zip(slots);
    named.filter_map(|(&name, slot)| Some((name.to_owned(), slot?))).collect()
}
