use std::process::Command;

use ugc_tests::{Child, cases, command, program, stacks, ugc, unended};

use crate::{TRIXIE, survives};

const BUSY: &str = r#"echo "ready\n"; for (;;) { $a = new stdClass; $a->a = $a; }"#;

fn php() -> Command {
    command!(TRIXIE.launcher("php"), "-n")
}

cases! {
    v8_4 => TRIXIE.check_php();
    walks => stacks::check_php(&TRIXIE.launcher("php"), &["-n"]);
    held => unended::check_held(php().arg(program("destructor.php")), "");
    busy => survives(php().args(["-r", BUSY]));
}

#[test]
fn it_survives_copying_its_code() {
    let mut php = php();
    php.args(["-dzend_extension=opcache", "-dopcache.enable_cli=1", "-dopcache.huge_code_pages=1"]);
    let mut tracer = ugc("--");
    tracer.arg(php.get_program()).args(php.get_args()).arg(program("reload.php"));
    let finished = Child::spawn(&mut tracer).finish().succeeded();
    assert!(finished.stderr.contains("is about to copy its code"), "{finished:?}");
    assert!(finished.stdout.contains("collected 1"), "{finished:?}");
}
