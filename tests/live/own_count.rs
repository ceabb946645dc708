//! Each runtime's own count of collections, while it is busy.

use ugc_tests::{
    cases, command,
    own_count::assert_rises_with_pauses,
    runtimes::{go, java::Jvm},
    scratch,
};

const PYTHON: &str = "import gc\nprint('ready')\nwhile True: gc.collect()";
const RUBY: &str = "puts 'ready'; $stdout.flush; loop { GC.start }";
const NODE: &str = "console.log('ready'); for (;;) gc()";
const PHP: &str = r#"echo "ready\n"; for (;;) { $a = new stdClass; $a->a = $a; }"#;

cases! {
    python => assert_rises_with_pauses(&mut command!("/usr/bin/python3", "-uc", PYTHON), None);
    ruby => assert_rises_with_pauses(&mut command!("ruby", "-e", RUBY), Some("mark"));
    node => assert_rises_with_pauses(&mut command!("node", "--expose-gc", "-e", NODE), Some("mark-sweep-compact"));
    php => assert_rises_with_pauses(&mut command!("php", "-r", PHP), None);
    go => {
        let (dir, go) = (scratch(), "/usr/lib/go-1.19/bin/go");
        let program = go::compile_with(&dir, go.as_ref(), "1.19", &[]);
        assert_rises_with_pauses(&mut command!(program), Some("mark termination"))
    };
    java => assert_rises_with_pauses(Jvm::new("java".as_ref(), "Serial", "Collect", &["-Dendless=true"]).command(), None);
}
