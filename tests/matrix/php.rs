use std::path::Path;

use ugc_tests::{build, cases, command, program, runtimes::php, substitute::Substitute};

fn check(release: &str) {
    let php = build(&format!("php-{release}/bin/php"));
    php::check(&php);
    let start = |php: &Path| command!(php, "-n", program("collect.php"));
    Substitute::stripped(&php, &php).assert_probed_as_by_symbols(start, &[]);
}

cases! {
    v7_4 => check("7.4");
    v8_5 => check("8.5");
}
