//! The gauges of the live heap, of resident memory where that stands in for it, and of their trend.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::{Registry, Unit},
};

use super::Labels;
use crate::analysis::live::{Growth, Source};

type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

#[derive(Default)]
pub struct MemoryMetrics {
    heap: Gauges,
    heap_growth: Gauges,
    resident: Gauges,
    resident_growth: Gauges,
}

impl MemoryMetrics {
    pub fn register(&self, registry: &mut Registry) {
        for (name, help, gauges) in [
            ("heap_after_gc", "The live heap: what the last major collection left", &self.heap),
            ("resident", "Resident memory, where a runtime gives no heap sizes", &self.resident),
        ] {
            registry.register_with_unit(name, help, Unit::Bytes, gauges.clone());
        }
        for (name, help, gauges) in [
            ("heap", "The live heap's trend since the attach", &self.heap_growth),
            ("resident", "Resident memory's trend since the attach", &self.resident_growth),
        ] {
            registry.register(format!("{name}_growth_bytes_per_second"), help, gauges.clone());
        }
    }

    /// Shows the size of the largest of a group's processes, and the growth of the fastest. A gauge
    /// that has no value is absent.
    pub fn show(&self, labels: &Labels, all: &[Growth]) {
        for (is_resident, size, growth) in
            [(false, &self.heap, &self.heap_growth), (true, &self.resident, &self.resident_growth)]
        {
            let of_source = all.iter().filter(|g| (g.source == Source::Resident) == is_resident);
            let largest = of_source.clone().map(|growth| growth.last_bytes as f64).reduce(f64::max);
            let fastest = of_source.filter_map(|growth| growth.bytes_per_second).reduce(f64::max);
            for (gauges, value) in [(size, largest), (growth, fastest)] {
                match value {
                    Some(value) => drop(gauges.get_or_create(labels).set(value.round())),
                    None => drop(gauges.remove(labels)),
                }
            }
        }
    }
}
