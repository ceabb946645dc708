//! What each server writes, and what it means by it.

use csv::StringRecord;

use super::{
    cells,
    line::{self, AccessLine, Found, JsonLine},
};

pub struct Format {
    pub name: &'static str,
    pub layout: Layout,
    pub meaning: Meaning,
    /// What makes each server that writes it log exact times and durations.
    settings: &'static [Setting],
}

pub enum Layout {
    /// `[time] "request" status ...`
    Text(for<'a> fn(&AccessLine<'a>) -> Option<Found<'a>>),
    Json(for<'a> fn(&'a JsonLine) -> Option<Found<'a>>),
    Table(Table),
}

pub struct Table {
    /// What a header may call each column, best first. Only letters count.
    pub times: &'static [(&'static str, Moment)],
    pub durations: &'static [(&'static str, Unit)],
    /// Without a header the time and the duration come first, in a row that this accepts.
    pub is_row: fn(&StringRecord) -> bool,
}

#[derive(Clone, Copy)]
pub struct Meaning {
    pub time: Moment,
    /// That of a duration that has none written.
    pub unit: Unit,
}

/// The moment of a request that its time tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Start,
    End,
    /// Unless the order of the requests shows otherwise.
    UsuallyEnd,
    /// Servers differ, and their logs look alike.
    Either,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// So many seconds.
    Known(f64),
    /// Fractions show that another program wrote them.
    WholeMilliseconds,
    /// Unless the durations are whole numbers, or too long for that.
    UsuallySeconds,
    /// Servers differ, and their logs look alike.
    MillisecondsOrMicroseconds,
    Unknown,
}

struct Setting {
    place: &'static str,
    line: &'static str,
}

/// Of two formats that fit one line, or that one file mixes, the first is the more exact.
pub static FORMATS: [Format; 11] = [
    Format {
        name: "Envoy's or Istio's log",
        layout: Layout::Text(line::envoy),
        meaning: Meaning { time: Moment::Start, unit: Unit::WholeMilliseconds },
        settings: &[ENVOY],
    },
    Format {
        name: "Envoy's or Istio's log in JSON",
        layout: Layout::Json(line::envoy_json),
        meaning: Meaning { time: Moment::Start, unit: Unit::WholeMilliseconds },
        settings: &[ENVOY],
    },
    Format {
        name: "Caddy's log",
        layout: Layout::Json(line::caddy),
        meaning: Meaning { time: Moment::End, unit: Unit::UsuallySeconds },
        settings: &[CADDY],
    },
    // What the settings below give.
    Format {
        name: "the common log format with `end=`",
        layout: Layout::Text(line::common_with_end),
        meaning: Meaning { time: Moment::End, unit: Unit::UsuallySeconds },
        settings: COMMON,
    },
    Format {
        name: "ingress-nginx's log",
        layout: Layout::Text(line::ingress_nginx),
        meaning: Meaning { time: Moment::End, unit: Unit::Known(1.0) },
        settings: &[INGRESS_NGINX],
    },
    // nginx's `$request_time`, gunicorn's `%(L)s`, `%T` before Tomcat 10, or any with its unit.
    Format {
        name: "the common log format",
        layout: Layout::Text(line::common_with_seconds),
        meaning: Meaning { time: Moment::Either, unit: Unit::UsuallySeconds },
        settings: COMMON,
    },
    // Microseconds: Apache's `%D`, Tomcat's from 10 on, and gunicorn's `%(D)s`.
    // Milliseconds: `%D` before Tomcat 10, and gunicorn's `%(M)s`.
    Format {
        name: "the common log format",
        layout: Layout::Text(line::common_with_whole_number),
        meaning: Meaning { time: Moment::Either, unit: Unit::MillisecondsOrMicroseconds },
        settings: COMMON,
    },
    Format {
        name: "the common log format",
        layout: Layout::Text(line::common_without_duration),
        meaning: Meaning { time: Moment::Either, unit: Unit::UsuallySeconds },
        settings: COMMON,
    },
    Format {
        name: "JSON",
        layout: Layout::Json(line::other_json),
        meaning: Meaning { time: Moment::Start, unit: Unit::Unknown },
        settings: &[],
    },
    Format {
        name: "JMeter's results",
        layout: Layout::Table(Table {
            times: &[("timestamp", Moment::Start)],
            durations: &[("elapsed", Unit::WholeMilliseconds)],
            is_row: is_jmeter_row,
        }),
        meaning: Meaning { time: Moment::Start, unit: Unit::WholeMilliseconds },
        settings: &[JMETER],
    },
    Format {
        name: "a table",
        layout: Layout::Table(Table {
            times: &[
                ("time", Moment::UsuallyEnd),
                ("end", Moment::End),
                ("endtime", Moment::End),
                ("start", Moment::Start),
                ("starttime", Moment::Start),
            ],
            durations: &[
                ("duration", Unit::UsuallySeconds),
                ("durations", Unit::Known(1.0)),
                ("durationms", Unit::Known(1e-3)),
                ("durationus", Unit::Known(1e-6)),
                ("durationns", Unit::Known(1e-9)),
            ],
            is_row: is_plain_row,
        }),
        meaning: Meaning { time: Moment::UsuallyEnd, unit: Unit::UsuallySeconds },
        settings: &[],
    },
];

const COMMON: &[Setting] = &[
    Setting {
        place: "nginx, and name `timed` in access_log",
        line: r#"log_format timed '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time end=$msec';"#,
    },
    Setting {
        place: "Apache",
        line: r#"LogFormat "%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\" %Dus end=%{end:sec}t.%{end:msec_frac}t" combined"#,
    },
    Setting {
        place: "Tomcat's AccessLogValve, with %Dms before Tomcat 10",
        line: r#"pattern="%h %l %u %t &quot;%r&quot; %s %b %Dus end=%{end:sec}t.%{end:msec_frac}t""#,
    },
    Setting {
        place: "gunicorn.conf.py",
        line: r#"from gunicorn.glogging import Logger; Logger.access_fmt = "%(message)s end=%(created).3f"; access_log_format = '%(h)s %(l)s %(u)s %(t)s "%(r)s" %(s)s %(b)s "%(f)s" "%(a)s" %(L)s pid=%(p)s'"#,
    },
];
const INGRESS_NGINX: Setting = Setting {
    place: "ingress-nginx's ConfigMap",
    line: r#"log-format-upstream: '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id end=$msec'"#,
};
const ENVOY: Setting = Setting {
    place: "Envoy's json_format, or Istio's accessLogFormat",
    line: r#"{"start_time": "%START_TIME%", "duration": "%DURATION%", "response_code": "%RESPONSE_CODE%", "upstream_cluster": "%UPSTREAM_CLUSTER%"}"#,
};
const CADDY: Setting = Setting { place: "Caddy's log block, with no options", line: "format json" };
const JMETER: Setting = Setting {
    place: "JMeter's user.properties",
    line: "jmeter.save.saveservice.timestamp_format=ms",
};

impl Format {
    pub fn remedy(&self) -> String {
        let settings = self.settings.iter().map(|it| format!("\n  {}:\n    {}", it.place, it.line));
        match String::from_iter(settings) {
            none if none.is_empty() => "For exact times, give them with milliseconds".into(),
            settings => format!("For exact times and durations, set this in{settings}"),
        }
    }
}

/// The eighth cell tells whether the request succeeded.
fn is_jmeter_row(row: &StringRecord) -> bool {
    let is_boolean = |cell: &str| ["true", "false"].iter().any(|it| cell.eq_ignore_ascii_case(it));
    row.get(7).is_some_and(is_boolean)
}

/// A PID may follow the time and the duration.
fn is_plain_row(row: &StringRecord) -> bool {
    row.len() == 2 || (row.len() == 3 && cells::pid(&row[2]).is_ok())
}
