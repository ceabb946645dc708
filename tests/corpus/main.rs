//! Records the corpus on which `ugc/tests/corpus` judges ugc's verdicts.
//!
//! A case is a program, and the settings that make it sick or healthy. Each test records one case
//! afresh, and fails unless the runtime's own log bears the labels out.

mod case;
mod labels;
mod load;
mod log;
mod program;
mod run;
#[path = "../../ugc/tests/corpus/truth.rs"]
mod truth;
mod usage;

use self::{case::Case, load::Load, log::Log, program::Program};

const COSTLY: &str = "much-cpu|much-time-stopped";

const CADDY: Program = Program::new(
    Log::Go,
    "env REDIRECTS=\"$(seq -f 'redir /%g /' 3000)\" caddy run --config $PROGRAMS/Caddyfile",
)
.under(Load::http(100));
/// The warm-up is too short for the optimising compiler, whose CPU time would hide the program's.
/// Sessions are promoted early, which keeps young pauses short.
const TOMCAT: Program = Program::new(
    Log::Java,
    "/usr/lib/jvm/java-17-openjdk-amd64/bin/java $FLAGS -XX:TieredStopAtLevel=1 \
     -XX:MaxTenuringThreshold=1 \
     -cp \"$BUILDS/corpus:/usr/share/tomcat10/lib/*:/usr/share/tomcat10/bin/tomcat-juli.jar\" Shop",
)
.under(Load::http(100));
const EXPRESS: Program = Program::new(
    Log::Node,
    "env NODE_PATH=/usr/share/nodejs \
     $BUILDS/node-24/bin/node --expose-gc $FLAGS $PROGRAMS/catalog.js",
)
.under(Load::http(180));
const DJANGO: Program = Program::new(
    Log::Own,
    "/usr/bin/gunicorn --pythonpath $PROGRAMS --bind 127.0.0.1:$PORT reports:application",
)
.under(Load::http(150));
const PUMA: Program =
    Program::new(Log::Own, "/usr/bin/puma --config $PROGRAMS/puma.rb").under(Load::http(100));
const PHP_FPM: Program =
    Program::new(Log::Own, "php-fpm8.2 -nFR -y $PROGRAMS/php-fpm.conf").under(Load::fast_cgi(100));

const MEMLIMIT: Program = Program::new(Log::Go, "$BUILDS/corpus/memlimit");
const COMPUTE: Program =
    Program::new(Log::Node, "$BUILDS/node-24/bin/node $FLAGS $PROGRAMS/compute.js");
const MODEL: Program = Program::new(Log::Own, "/usr/bin/python3 $PROGRAMS/model.py $FLAGS");
const WORKERS: Program = Program::new(Log::Own, "/usr/bin/python3 $PROGRAMS/workers.py");
const BATCHES: Program = Program::new(Log::Own, "/usr/bin/python3 $PROGRAMS/batches.py $FLAGS");
const SOLVER: Program =
    Program::new(Log::Own, "$BUILDS/php-8.5/bin/php -n $PROGRAMS/solver.php $FLAGS");
const ORDERS: Program = Program::new(
    Log::Own,
    "env DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics_IPC=0 \
     $BUILDS/dotnet-10/lib/dotnet/dotnet $BUILDS/dotnet-programs/Orders.dll",
);

// Each of these has more to do than fits into a recording.
const GOFMT: Program = Program::command(
    Log::Go,
    "$BUILDS/go-1.26/bin/gofmt -l $(yes $BUILDS/go-1.26/go/src/net | head -n 500)",
);
const JAVAC: Program = Program::command(
    Log::Java,
    "$BUILDS/java-25/bin/javac $(printf -- '-J%s ' $FLAGS -XX:+UseZGC) -nowarn -d classes \
     --patch-module java.desktop=$BUILDS/java-sources/java.desktop \
     $(find $BUILDS/java-sources/java.desktop/javax -name '*.java')",
);
const GO_BUILD: Program = Program::command(Log::Go, "/usr/lib/go-1.19/bin/go build -a std");

macro_rules! corpus {
    ($($name:ident => $case:expr;)*) => {
        ugc_tests::cases! { $($name => $case.record(stringify!($name));)* }
    };
}

corpus! {
    caddy => Case::twins(CADDY, "GOGC=10", "GOGC=800", &[COSTLY]).compared();
    django =>
        Case::twins(DJANGO.followed(), "THRESHOLD=700", "THRESHOLD=5000", &[COSTLY]).compared();
    express =>
        Case::twins(EXPRESS, "--max-semi-space-size=1", "--min-semi-space-size=128", &[COSTLY])
            .compared();
    tomcat_full_heap => Case::twins(
        TOMCAT,
        "-XX:+UseSerialGC -Xmn32m -Xmx108m",
        "-XX:+UseSerialGC -Xmn32m -Xms512m",
        &["heap-full"],
    )
    .compared();
    tomcat_marking => Case::twins(
        TOMCAT,
        "-XX:+UseG1GC -Xms512m -Xmn8m -XX:-G1UseAdaptiveIHOP -XX:InitiatingHeapOccupancyPercent=1",
        "-XX:+UseG1GC -Xms512m -Xmn32m",
        &[COSTLY],
    );
    puma => Case::twins(
        PUMA,
        "RUBY_GC_MALLOC_LIMIT=1000000 RUBY_GC_MALLOC_LIMIT_MAX=1000000",
        "",
        &[COSTLY],
    );
    go_memory_limit =>
        Case::twins(MEMLIMIT, "GOMEMLIMIT=64MiB", "GOMEMLIMIT=400MiB", &["much-cpu"]);
    dotnet =>
        Case::twins(ORDERS, "DOTNET_GCgen0size=40000", "DOTNET_GCgen0size=10000000", &[COSTLY]);
    php => Case::twins(SOLVER, "", "--columns", &[COSTLY]);
    long_pauses => Case::twins(MODEL, "", "--freeze", &["long-pause|much-time-stopped"]);
    one_of_ten_workers =>
        Case::twins(WORKERS.followed(), "THRESHOLD=700", "THRESHOLD=2500", &[COSTLY]);
    throttled => Case::twins(BATCHES, "", "", &["cpu-throttled"]).throttled();
    gofmt => Case::twins(GOFMT, "GOGC=25", "GOGC=2000", &[COSTLY]);
    // With so much room, only the small metaspace has it collect at all.
    javac => Case::twins(
        JAVAC,
        "-Xmx2g -XX:SoftMaxHeapSize=64m",
        "-Xmx16g -XX:MetaspaceSize=8m",
        &["much-cpu"],
    );

    cheap_calls => Case::healthy(BATCHES, "--collect", &["explicit-gc"]);
    many_gc_threads =>
        Case::healthy(COMPUTE, "--v8-pool-size=16 --max-semi-space-size=16", &["cpu-contention"]);
    out_of_band => Case::healthy(PUMA.under(Load::http(200)), "OUT_OF_BAND=1", &["explicit-gc"]);

    gunicorn_master => Case::unseen(DJANGO, "THRESHOLD=700");
    short_lived_workers => Case::unseen(PHP_FPM.followed(), "");
    go_build => Case::unseen(GO_BUILD, "");
}
