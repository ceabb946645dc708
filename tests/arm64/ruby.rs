use ugc_tests::{
    cases, command,
    runtimes::ruby,
    scratch, stacks,
    unended::{self, held_ruby},
};

use crate::{BOOKWORM, TRIXIE};

cases! {
    v3_1 => ruby::check("ruby 3.1", &mut command!(BOOKWORM.launcher("ruby")), "usdt");
    v3_3 => TRIXIE.check_ruby();
    v3_3_walks => stacks::check_ruby(&TRIXIE.launcher("ruby"), &[]);
    held_from_before_the_attach => unended::check_flag(&mut held_ruby(&TRIXIE.launcher("ruby"), &scratch()));
}
