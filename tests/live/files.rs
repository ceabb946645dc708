//! `-o`: whose file it is, and when it is emptied.

use std::{
    fs::{self, Permissions},
    net::TcpListener,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use ugc_tests::{Child, program, scratch, ugc};

use crate::python;

const NOBODY: u32 = 65534;

#[test]
fn under_sudo_it_is_opened_with_the_users_rights() {
    let (dir, target) = (scratch(), python());
    fs::set_permissions(dir.path(), Permissions::from_mode(0o777)).unwrap();
    let [new, link, roots] = ["new", "link", "roots"].map(|name| dir.path().join(name));
    fs::write(&roots, "root's own").unwrap();
    symlink(&roots, &link).unwrap();

    for options in [format!("-d 0.01 {}", target.pid()), "--format trace -- true".into()] {
        let sudo = |path: &std::path::Path| {
            let mut sudo = ugc(&format!("-o {} {options}", path.display()));
            let id = NOBODY.to_string();
            Child::spawn(sudo.env("SUDO_UID", &id).env("SUDO_GID", &id)).finish()
        };
        sudo(&link).assert_failed(1, &["Permission denied", "the user who ran sudo"]);
        assert_eq!(fs::read_to_string(&roots).unwrap(), "root's own");

        sudo(&new).succeeded();
        let metadata = new.metadata().unwrap();
        assert!(metadata.len() > 0 && [metadata.uid(), metadata.gid()] == [NOBODY; 2]);
        fs::remove_file(&new).unwrap();
    }
}

#[test]
fn an_old_file_is_emptied_only_by_a_trace_that_starts() {
    let (dir, target) = (scratch(), python());
    let (old, pid) = (dir.path().join("old"), target.pid());
    let contents = "an older trace\n".repeat(100);
    fs::write(&old, &contents).unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let run =
        |options: &str| Child::spawn(&mut ugc(&format!("-o {} {options}", old.display()))).finish();
    for (options, status, cause) in [
        (format!("--listen {port} {pid}"), 1, "cannot listen"),
        (format!("--listen {port} -- true"), 1, "cannot listen"),
        (format!("-l ruby {pid}"), 1, "not ruby"),
        ("--format trace -- no-such-program".into(), 127, "no-such-program"),
        (format!("--replay {}", program("obey.py").display()), 1, "cannot replay"),
    ] {
        run(&options).assert_failed(status, &[cause]);
        assert_eq!(fs::read_to_string(&old).unwrap(), contents, "{options}");
    }
    for options in [format!("-d 0.01 {pid}"), "-- true".into()] {
        fs::write(&old, &contents).unwrap();
        run(&options).succeeded();
        assert!(!fs::read_to_string(&old).unwrap().contains("older"), "{options}");
    }
}
