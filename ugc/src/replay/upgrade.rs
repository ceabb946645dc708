//! Makes a record that was read the same as a live trace by this ugc would have made it, as far as
//! that can be known. No other code knows that a recording may come from an earlier release.

use crate::{record::Record, runtime};

pub fn upgrade(record: &mut Record) {
    match record {
        // The first release knew no services.
        Record::Process(process) if process.service.is_empty() => {
            process.service = process.comm.clone();
        }
        Record::Span(span) | Record::Totals(span) => {
            let Some(runtime) = runtime::by_language(&span.language) else { return };
            // No release records the heap, which follows from the thread.
            span.heap = runtime.heap_of(span.tid);
            // There the scope of a stall is one thread, and yet all users of the heap stood still.
            span.pause |= span.is_in_side_heap() && span.blocks_program();
            // The first release gave only the reason, from which this follows.
            if span.is_collection() && span.facts.explicit.is_none() {
                span.facts.explicit = runtime.meanings().is_explicit(span.facts.reason.as_deref());
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::{Class, Heap, Span};

    fn upgraded(mut span: Span, language: &str) -> Span {
        span.language = language.into();
        let mut record = Record::Span(span);
        upgrade(&mut record);
        let Record::Span(span) = record else { panic!("it is no longer a span") };
        span
    }

    #[test]
    fn a_process_without_a_service_goes_by_its_name() {
        for (fields, expected) in [
            (json!({"pid": 1, "comm": "app", "language": "go"}), "app"),
            (json!({"pid": 1, "comm": "app", "language": "go", "service": null}), "app"),
            (json!({"pid": 1, "comm": "app", "language": "go", "service": "shop"}), "shop"),
        ] {
            let mut record = Record::Process(serde_json::from_value(fields).unwrap());
            upgrade(&mut record);
            assert_eq!(json!(record)["service"], expected);
        }
    }

    #[test]
    fn a_reason_tells_whether_a_collection_was_explicit_unless_the_record_does() {
        for (class, language, reason, recorded, expected) in [
            (Class::Collection, "java", Some("System.gc()"), None, Some(true)),
            (Class::Collection, "java", Some("Allocation Failure"), None, Some(false)),
            (Class::Collection, "java", Some("System.gc()"), Some(false), Some(false)),
            (Class::Collection, "java", None, None, None),
            (Class::Collection, "custom", Some("System.gc()"), None, None),
            (Class::Stall, "java", Some("trace-ended"), None, None),
        ] {
            let mut span = Span { class, ..Span::default() };
            (span.facts.reason, span.facts.explicit) = (reason.map(String::from), recorded);
            assert_eq!(upgraded(span, language).facts.explicit, expected, "{language} {reason:?}");
        }
    }

    #[test]
    fn the_runtime_tells_which_heap_was_collected() {
        let heap_in = |language| upgraded(Span { tid: 7, ..Span::default() }, language).heap;
        assert_eq!(["node", "java"].map(heap_in), [Heap::OfThread(7), Heap::Shared]);
    }
}
