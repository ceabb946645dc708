//! The names and types of the metrics, and the text of one scrape.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{
        DescriptorEncoder, EncodeGaugeValue, EncodeMetric, MetricEncoder, NoLabelSet,
        text::encode_registry,
    },
    metrics::{MetricType, gauge::ConstGauge},
    registry::Registry,
};

use crate::analysis::metrics::{BUCKETS, Histogram, LONG_STOPS, Labels, Running, Series, Totals};

/// A copy of the totals, so that the trace does not wait while they are encoded.
#[derive(Debug)]
pub struct Snapshot {
    series: Vec<(Labels, Series)>,
    lost_hits: u64,
    untraced_processes: u64,
}

/// A label that tells the values of one process or service apart.
type Label<'a> = Option<(&'static str, &'a str)>;

impl Snapshot {
    pub fn of(totals: &Totals) -> Self {
        let series = totals.series().map(|(labels, series)| (labels.clone(), series.clone()));
        let Totals { lost_hits, untraced_processes, .. } = *totals;
        Self { series: series.collect(), lost_hits, untraced_processes }
    }

    pub fn into_text(self) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::with_prefix("ugc"), String::new());
        registry.register_collector(Box::new(self));
        encode_registry(&mut text, &registry)?;
        Ok(text)
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut single = |name, help, value: &dyn EncodeMetric| {
            value.encode(encoder.encode_descriptor(name, help, None, value.metric_type())?)
        };
        let help = "The processes that are left out, because ugc traces a sample of a large pool.";
        single("untraced_processes", help, &ConstGauge::new(self.untraced_processes))?;
        let help = "Probe hits that were not read in time.";
        single("lost_hits_total", help, &Counter(self.lost_hits))?;

        let mut families = Families { encoder, series: &self.series };
        families.of_collections()?;
        families.of_memory()?;
        families.of_lost_time()?;
        families.of_alarms()
    }
}

struct Families<'a, 'e> {
    encoder: DescriptorEncoder<'e>,
    series: &'a [(Labels, Series)],
}

impl<'a> Families<'a, '_> {
    fn of_collections(&mut self) -> fmt::Result {
        self.labelled("gc_pause_seconds", "How long the collector paused the program.", |it| {
            let kinds = it.running.iter().flat_map(|running| &running.kinds);
            kinds.filter_map(|(name, (_, pauses))| {
                Some((Some(("name", &**name)), Pauses((*pauses)?)))
            })
        })?;
        self.labelled("gc_collections_total", "Collections, or steps of one, that ended.", |it| {
            let kinds = it.running.iter().flat_map(|running| &running.kinds);
            kinds.map(|(name, (count, _))| (Some(("name", &**name)), Counter(*count)))
        })?;
        self.while_running("gc_promoted_bytes_total", "What young collections promoted.", |it| {
            it.promoted_bytes.map(Counter)
        })?;
        let help = "All of the collector's CPU time, in pauses and beside the program.";
        self.while_running("gc_cpu_seconds_total", help, |it| it.collector_cpu_ns.map(seconds))?;
        let help = "The CPU time of the whole process since the attach.";
        self.while_running("process_cpu_seconds_total", help, |it| it.cpu_ns.map(seconds))?;
        self.while_running("process_traced", "The processes that are traced.", |it| {
            Some(ConstGauge::new(it.processes))
        })?;
        let help = "Time in pauses, by what most of each was spent on.";
        self.labelled("gc_bottleneck_seconds_total", help, |it| {
            let all = it.running.iter().flat_map(|running| &running.bottleneck_ns);
            all.map(|(bottleneck, &ns)| (Some(("bottleneck", bottleneck.name())), seconds(ns)))
        })
    }

    fn of_memory(&mut self) -> fmt::Result {
        let size = |bytes: Option<u64>| Some(ConstGauge::new(bytes? as f64));
        let rate = |rate: Option<f64>| Some(ConstGauge::new(rate?.round()));
        let help = "The live heap: what a major collection leaves.";
        self.while_running("heap_after_gc_bytes", help, |it| size(it.live_heap.bytes))?;
        let help = "An estimate of the anonymous memory outside the heap.";
        self.while_running("outside_heap_bytes", help, |it| size(it.outside.bytes))?;
        self.while_running("resident_bytes", "Resident memory.", |it| size(it.resident.bytes))?;
        let help = "The live heap's trend since the attach.";
        self.while_running("heap_growth_bytes_per_second", help, |it| {
            rate(it.live_heap.bytes_per_second)
        })?;
        let help = "Resident memory's trend since the attach.";
        self.while_running("resident_growth_bytes_per_second", help, |it| {
            rate(it.resident.bytes_per_second)
        })?;
        let help =
            "How fast memory leaks. It is 0 if it does not, and absent until that can be told.";
        self.while_running("memory_leak_bytes_per_second", help, |it| {
            rate(it.leak_bytes_per_second)
        })?;
        self.labelled("memory_limit_bytes", "The limit that it will reach first.", |it| {
            let forecast = it.running.as_ref()?.forecast?;
            Some((Some(("limit", forecast.limit.name())), size(Some(forecast.limit_bytes))?))
        })?;
        let help = "The share of its nearest limit that is in use.";
        self.labelled("memory_limit_used_ratio", help, |it| {
            let (limit, share) = it.running.as_ref()?.fullness?;
            Some((Some(("limit", limit.name())), ConstGauge::new(share)))
        })?;
        let help = "For a leak, the least and the most time until that limit is reached.";
        self.labelled("memory_seconds_to_limit", help, |it| {
            let seconds =
                it.running.iter().filter_map(|running| running.forecast?.seconds).flatten();
            let ends = ["low", "high"].map(|end| Some(("end", end)));
            ends.into_iter().zip(seconds.map(|it| ConstGauge::new(it.round())))
        })?;
        let help = "Processes that the kernel killed for want of memory.";
        self.plain("oom_kills_total", help, |it| Some(Counter(it.oom_kills)))?;
        let help = "Times that the runtime said that it was out of memory.";
        self.plain("heap_exhaustions_total", help, |it| Some(Counter(it.exhaustions)))
    }

    fn of_lost_time(&mut self) -> fmt::Result {
        let by_length = |counts: [u64; LONG_STOPS.len()]| {
            let labels = LONG_STOPS.map(|(seconds, _)| Some(("over", seconds)));
            labels.into_iter().zip(counts.map(Counter))
        };
        let help = "Time for which the whole process stood still, in pauses and stalls.";
        self.plain("gc_stopped_seconds_total", help, |it| Some(seconds(it.stopped_ns)))?;
        let help = "Time that single threads lost to the collector, summed over the threads.";
        self.plain("gc_thread_stalled_seconds_total", help, |it| {
            Some(seconds(it.thread_stalled_ns))
        })?;
        let help = "Times that the whole process stood still for over this many seconds.";
        self.labelled("gc_long_pauses_total", help, |it| by_length(it.long_pauses))?;
        let help = "How long the process has been in a pause, once that is over a second.";
        self.while_running("gc_current_pause_seconds", help, |it| {
            Some(ConstGauge::new(it.current_pause_ns as f64 / 1e9))
        })?;
        let help = "Times that one thread waited for the collector for over this many seconds.";
        self.labelled("gc_long_thread_stalls_total", help, |it| by_length(it.long_thread_stalls))?;
        let help = "When ugc attached to the process, and its counters were 0, since 1970.";
        self.plain("process_attach_time_seconds", help, |it| {
            Some(ConstGauge::new(it.attach_time?.as_duration().as_secs_f64()))
        })
    }

    fn of_alarms(&mut self) -> fmt::Result {
        let help = "1 if this finding has been an alarm for a process within the last minute.";
        self.labelled("alarm", help, |it| {
            it.alarms.iter().map(|(&name, until)| {
                (Some(("name", name)), ConstGauge::new(u64::from(until.is_some())))
            })
        })?;
        let help = "1 if ugc knows that it misses something of a process, for this cause.";
        self.labelled("gap", help, |it| {
            let causes = it.running.iter().flat_map(|running| &running.gaps);
            causes.map(|cause| (Some(("cause", &**cause)), ConstGauge::new(1_u64)))
        })
    }

    fn while_running<M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        value: impl Fn(&Running) -> Option<M>,
    ) -> fmt::Result {
        self.plain(name, help, |series| value(series.running.as_ref()?))
    }

    fn plain<M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        value: impl Fn(&Series) -> Option<M>,
    ) -> fmt::Result {
        self.labelled(name, help, |series| value(series).map(|value| (None, value)))
    }

    /// Writes one family of metrics, unless it has no values.
    fn labelled<M: EncodeMetric, I: IntoIterator<Item = (Label<'a>, M)>>(
        &mut self,
        name: &str,
        help: &str,
        values: impl Fn(&'a Series) -> I,
    ) -> fmt::Result {
        let all = self.series.iter().flat_map(|(labels, series)| {
            values(series).into_iter().map(move |(label, value)| (labels, label, value))
        });
        let mut all = all.peekable();
        let Some((.., first)) = all.peek() else { return Ok(()) };
        let mut family = self.encoder.encode_descriptor(name, help, None, first.metric_type())?;
        for (labels, label, value) in all {
            let labels = labels.iter().map(|(name, value)| (*name, &**value)).chain(label);
            value.encode(family.encode_family(&Vec::from_iter(labels))?)?;
        }
        Ok(())
    }
}

fn seconds(nanoseconds: u64) -> Counter<f64> {
    Counter(nanoseconds as f64 / 1e9)
}

/// The encoder writes OpenMetrics, which adds `_total` to a counter's samples but not to its
/// declaration. Prometheus's own format has it in both, so here it is part of the name. The crate's
/// encoder for that format would respell bounds such as `le="0.00001"`, and so rename their series.
struct Counter<N>(N);

impl<N: EncodeGaugeValue> EncodeMetric for Counter<N> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_gauge(&self.0)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

struct Pauses(Histogram);

impl EncodeMetric for Pauses {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let Histogram { total_ns, counts } = self.0;
        let buckets = Vec::from_iter(BUCKETS.into_iter().zip(counts));
        let (sum, count) = (total_ns as f64 / 1e9, counts.iter().sum());
        encoder.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        analysis::directory::Directory,
        record::{Record, Untraced},
    };

    #[test]
    fn the_gauge_has_the_processes_that_are_left_out_now() {
        let mut totals = Totals::default();
        let record = Record::Untraced(Untraced { time_ns: 0, processes: 3, total: 7 });
        totals.record(&record, &Directory::new(&[].into()));
        let text = Snapshot::of(&totals).into_text().unwrap();
        assert!(text.contains("\nugc_untraced_processes 3\n"), "{text}");
    }
}
