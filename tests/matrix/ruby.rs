use ugc_tests::{build, cases, command, runtimes::ruby};

fn check(release: &str) {
    ruby::check(
        &format!("ruby {release}"),
        &mut command!(build(&format!("ruby-{release}/bin/ruby"))),
        "symbols",
    );
}

cases! {
    v3_3 => check("3.3");
    v3_4 => check("3.4");
    v4_0 => check("4.0");
}
