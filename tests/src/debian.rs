//! Checks the runtimes that are unpacked from one of Debian's suites against their own logs.

use std::path::PathBuf;

use crate::{
    Fields, build, command, program,
    runtimes::{go, java, node, node_marking, php, python, racket, ruby, spidermonkey},
    scratch,
    substitute::Substitute,
    trace,
};

/// A suite, by its code name.
#[derive(Clone, Copy)]
pub struct Debian(pub &'static str);

impl Debian {
    pub fn launcher(self, name: &str) -> PathBuf {
        build(&format!("{}/start/{name}", self.0))
    }

    fn label(self, name: &str) -> String {
        format!("{}'s {name}", self.0)
    }

    pub fn check_gjs(self) {
        let mut gjs = command!(self.launcher("gjs"), program("gjs.js"));
        let (trace, log) = trace(spidermonkey::logging(&mut gjs), "");
        assert_eq!((trace.only("process").text("route"), &*trace.stderr), ("code", ""));
        spidermonkey::check(&self.label("gjs"), &trace, &log.stderr, "go\n");
    }

    pub fn check_go(self, release: &str) {
        let dir = scratch();
        let executable = go::compile_with(&dir, &self.launcher("go"), release, &["-ldflags=-s -w"]);
        go::check(&self.label("Go"), release, &executable);
    }

    pub fn check_java(self, release: u32, collector: &str) {
        let name = format!("java-{release}");
        let java = java::by_usdt(&self.launcher(&name), &self.libjvm(release));
        java::check(&self.label(&name), &java.launcher(), collector, "usdt", "");
    }

    pub fn libjvm(self, release: u32) -> PathBuf {
        let home = |cpu| build(&format!("{}/usr/lib/jvm/java-{release}-openjdk-{cpu}", self.0));
        let home = ["amd64", "arm64"].map(home).into_iter().find(|home| home.exists());
        home.expect("the suite has that release").join("lib/server/libjvm.so")
    }

    pub fn stripped_java(self, release: u32) -> Substitute {
        Substitute::stripped(&self.launcher(&format!("java-{release}")), &self.libjvm(release))
    }

    /// Debian's JVMs are compiled in another way than the matrix's other ones.
    pub fn check_stripped_java(self, release: u32) {
        let java = self.stripped_java(release);
        java::stripped::check(&java, release, "Serial");
        java::stripped::check_without_heap(&java, release, "G1");
    }

    pub fn check_java_stops(self, release: u32) {
        let java = self.launcher(&format!("java-{release}"));
        java::stalls::check_every_stop(&java, "G1", &[]);
    }

    pub fn check_node(self, route: &str) {
        node::check(&self.label("node"), &self.launcher("node"), route);
        node_marking::check(&self.launcher("node"));
    }

    pub fn check_php(self) {
        php::check(&self.launcher("php"));
    }

    /// From 3.13 on, facts take the code, since its USDT probes give no reason.
    pub fn check_python(self) {
        python::check(&self.label("python"), &mut command!(self.launcher("python")), "code", "");
    }

    pub fn check_racket(self) {
        racket::check(&self.label("racket"), &self.launcher("racket"), 2);
    }

    pub fn check_ruby(self) {
        ruby::check(&self.label("ruby"), &mut command!(self.launcher("ruby")), "code");
    }
}
