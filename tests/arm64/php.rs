use std::process::Command;

use ugc_tests::{cases, command, program, stacks, unended};

use crate::TRIXIE;

pub fn php() -> Command {
    command!(TRIXIE.launcher("php"), "-n")
}

cases! {
    v8_4 => TRIXIE.check_php();
    walks => stacks::check_php(&TRIXIE.launcher("php"), &["-n"]);
    held => unended::check_held(php().arg(program("destructor.php")), "");
}
