//! What `--stack` adds to one collection, in each runtime, for a shallow stack and for one that is
//! too deep to take whole. Each frame is of another function, and in Java of another class, because
//! a walk copies a name only when it changes.

use std::{fmt::Write, fs, path::Path, process::Command};

use anyhow::Result;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    target::Target,
    tracer::Tool,
};
use crate::cache;

const DEPTHS: [usize; 2] = [10, 70];
const COLLECTIONS: usize = 500;
/// Python's are so short that the time of the whole program shows the cost too.
const SHORT_COLLECTIONS: usize = 5000;
const GOAL_MICROSECONDS: f64 = 50.0;

/// A program whose function `n` calls function `n - 1`, down to the one that collects.
struct Chain {
    name: &'static str,
    file: &'static str,
    /// For the shell, in the file's folder.
    command: &'static str,
    start: &'static str,
    /// In these two, `{N}` stands for a function's number, and `{M}` for the one before.
    link: &'static str,
    end: &'static str,
}

const PYTHON: Chain = Chain {
    name: "Python",
    file: "chain.py",
    command: "exec /usr/bin/python3 chain.py",
    start: "import gc, sys\ngc.disable()\ndef f0(): gc.collect(0)",
    link: "def f{N}(): f{M}()",
    end: "for line in sys.stdin:\n for _ in range(int(line)): f{N}()\n print('done', flush=True)",
};
const JAVA: Chain = Chain {
    name: "Java, interpreted",
    file: "Chain.java",
    command: "javac Chain.java && exec java -XX:+UseSerialGC -Xint Chain",
    start: "class Chain { static class C0 { static void f() { System.gc(); } }",
    link: "static class C{N} { static void f() { C{M}.f(); } }",
    end: "public static void main(String[] a) { var in = new java.util.Scanner(System.in);
          while (in.hasNextInt()) { for (int i = in.nextInt(); i > 0; i--) C{N}.f();
          System.out.println(\"done\"); } } }",
};
const CHAINS: [Chain; 6] = [
    Chain {
        name: "Go",
        file: "chain.go",
        command: "CGO_ENABLED=0 $GO build chain.go && exec ./chain",
        start: "package main\nimport (\"fmt\"; \"runtime\")\nfunc f0() { runtime.GC() }",
        link: "//go:noinline\nfunc f{N}() { f{M}() }",
        end: "func main() { for n := 0; ; fmt.Println(\"done\") {
              if _, e := fmt.Scan(&n); e != nil { return }; for ; n > 0; n-- { f{N}() } } }",
    },
    PYTHON,
    JAVA,
    Chain {
        name: "Java, compiled, none inlined",
        command: "javac Chain.java && exec java -XX:+UseSerialGC -Xcomp -XX:-Inline \
                  -XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Chain*::*' Chain",
        ..JAVA
    },
    Chain {
        name: "PHP",
        file: "chain.php",
        command: "exec php -n chain.php",
        start: "<?php function f0() { $a = new stdClass; $a->a = $a; $a = 0;
                gc_collect_cycles(); }",
        link: "function f{N}() { f{M}(); }",
        end: "while (fscanf(STDIN, '%d', $n)) { while ($n--) f{N}(); echo \"done\\n\"; }",
    },
    Chain {
        name: "Ruby",
        file: "chain.rb",
        command: "exec ruby --disable-gems chain.rb",
        start: "def f0 = GC.start(full_mark: false)",
        link: "def f{N} = f{M}",
        end: "$stdin.each_line { |n| n.to_i.times { f{N} }; puts 'done'; $stdout.flush }",
    },
];

impl Chain {
    fn start(&self, depth: usize, dir: &Path) -> Result<Target> {
        let numbered = |text: &str, n: usize| {
            text.replace("{N}", &n.to_string()).replace("{M}", &(n - 1).to_string())
        };
        let mut source = format!("{}\n", self.start);
        (1..depth).try_for_each(|n| writeln!(source, "{}", numbered(self.link, n)))?;
        let file = dir.join(self.file);
        fs::write(&file, source + &numbered(self.end, depth - 1) + "\n")?;
        let go = cache::builds_dir()?.join("go-1.26/bin/go");
        let mut shell = Command::new("sh");
        Target::start(
            shell.args(["-c", self.command]).current_dir(dir).env("GO", go).env_remove("GOROOT"),
        )
    }
}

/// The microseconds of walking for each collection, by the kernel program's own clock.
fn walk(target: &mut Target) -> Result<f64> {
    let mut tracer = Tool::Ugc(&["--stack", "-v"]).attach(target)?;
    target.work(COLLECTIONS)?;
    tracer.interrupt()?;
    Ok(tracer.logged_time(" walks of process ")?.as_secs_f64() * 1e6 / COLLECTIONS as f64)
}

/// The same by the target's clock, which also sees ugc's reading if that shares its CPU.
fn slowdown(target: &mut Target) -> Result<f64> {
    let [without, with] = [&["-x"][..], &["-x", "--stack"]]
        .map(|options| Run::of(target, SHORT_COLLECTIONS, Some(Tool::Ugc(options))));
    Ok((with?.seconds - without?.seconds) * 1e6 / SHORT_COLLECTIONS as f64)
}

/// How much longer the median pause is reported to be.
fn distortion(target: &mut Target) -> Result<f64> {
    let [without, with] = [&["-x"][..], &["-x", "--stack"]].map(|options| {
        let mut tracer = Tool::Ugc(options).attach(target)?;
        target.work(COLLECTIONS)?;
        tracer.interrupt()?;
        anyhow::Ok(Samples::of(tracer.durations()?, |time| time).median())
    });
    Ok(with? - without?)
}

pub fn measure(rounds: usize) -> Result<()> {
    report::heading("Microseconds that `--stack` adds to a collection", rounds);
    report::table(&["Runtime", "10 calls deep", "70 calls deep"]);
    let (dir, mut worst) = (tempfile::tempdir()?, 0f64);
    let mut row = |name: &str, chain: &Chain, take: fn(&mut Target) -> Result<f64>| {
        let times =
            interleave(rounds, &DEPTHS, |&depth| take(&mut chain.start(depth, dir.path())?))?;
        let times = times.map(|times| Samples::of(times, |time| time));
        worst = worst.max(times[1].median());
        report::row(name, &times.map(|times| times.with_spread(1)));
        anyhow::Ok(())
    };
    CHAINS.iter().try_for_each(|chain| row(chain.name, chain, walk))?;
    row("Python, by its own clock", &PYTHON, slowdown)?;
    row("Python, within the reported duration", &PYTHON, distortion)?;
    report::goals(&[("The costliest (µs)", worst, GOAL_MICROSECONDS)]);
    Ok(())
}
