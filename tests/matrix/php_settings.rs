use std::path::{Path, PathBuf};

use ugc_tests::{build, cases, command, program, settings::assert_settings_agree};

fn check(php: &Path) {
    for options in ["-n", "-n -dmemory_limit=-1", "-n -dzend.enable_gc=0 -dmemory_limit=64M"] {
        let mut command = command!(php);
        command.args(options.split(' ')).arg(program("settings/settings.php"));
        let [first, changed] = assert_settings_agree(&mut command);
        assert_ne!(first, changed);
    }
}

cases! {
    v7_4 => check(&build("php-7.4/bin/php"));
    debians_stripped => check(&PathBuf::from("php8.2"));
    musl => check(&build("php-musl/bin/php"));
    v8_5 => check(&build("php-8.5/bin/php"));
}
