//! Notes, operands and symbols, in files that are laid out in every way.

use std::{fs, path::Path};

use ugc_tests::{Child, command, compile, custom, program, run, scratch, trace, ugc, wrapped};

#[test]
fn operands_are_read_with_their_size_and_sign_or_are_absent() {
    let (dir, twin) = (scratch(), program("twin.c").display().to_string());
    for layout in ["-pie", "-no-pie"] {
        custom::check_operands(&compile(&dir, "operands.c", &[layout, &twin, &twin]));
    }
}

fn assert_four_collections(fixture: &Path) {
    let (trace, log) = trace(&mut command!(fixture), "");
    assert_eq!(trace.pauses().len(), 4, "{fixture:?}");
    assert_ne!(log.stdout.lines().last().unwrap(), "semaphores 0 0");
}

#[test]
fn addresses_are_right_in_any_layout() {
    for flags in [
        &["-pie"][..],
        &["-no-pie"],
        &["-static"],
        &["-no-pie", "-Wl,-Ttext-segment=0x7000000", "-Wl,-z,noseparate-code"],
    ] {
        assert_four_collections(&compile(&scratch(), "usdt.c", flags));
    }
}

#[test]
fn the_base_may_be_missing_zero_or_shifted() {
    let dir = scratch();
    let (fixture, notes, changed) =
        (compile(&dir, "usdt.c", &[]), dir.path().join("notes"), dir.path().join("changed"));
    run(&mut command!("objcopy", "--rename-section", ".stapsdt.base=.other", &fixture, &changed));
    assert_four_collections(&changed);

    run(&mut command!(
        "objcopy",
        format!("--dump-section=.note.stapsdt={}", notes.display()),
        &fixture
    ));
    let original = fs::read(&notes).unwrap();
    let zero_base = |[address, _, semaphore]: [u64; 3]| [address, 0, semaphore];
    let prelinked = |addresses: [u64; 3]| addresses.map(|address| address + 0x5000);
    for change in [zero_base, prelinked] {
        let mut bytes = original.clone();
        for at in (0..original.len()).filter(|&at| original[..at].ends_with(b"stapsdt\0")) {
            let addresses = [0, 8, 16]
                .map(|field| u64::from_le_bytes(original[at + field..][..8].try_into().unwrap()));
            bytes[at..at + 24]
                .copy_from_slice(change(addresses).map(u64::to_le_bytes).as_flattened());
        }
        fs::write(&notes, bytes).unwrap();
        run(&mut command!(
            "objcopy",
            format!("--update-section=.note.stapsdt={}", notes.display()),
            &fixture,
            &changed
        ));
        assert_four_collections(&changed);
    }
}

#[test]
fn probes_in_a_library_that_is_loaded_later_are_found() {
    let dir = scratch();
    let library = compile(&dir, "usdt.c", &["-shared", "-fPIC"]);
    let mut target = crate::python();
    let mut tracer = ugc_tests::attach(&target, "--format json");
    crate::tell(&mut target, &format!("import ctypes; library = ctypes.CDLL({library:?})"));
    tracer.wait_for(r#""language":"node""#);
    target.send("library.main()");
    target.wait_for("ready");
    target.send("go");
    target.wait_for("semaphores 4 4");
    tracer.wait_for("GC weak callbacks");
}

#[test]
fn stripped_symbols_are_found_in_debug_files() {
    let dir = scratch();
    let fixture = compile(&dir, "marksweep.c", &["-Wl,--build-id=0x0123456789abcdef"]);
    let [debug, stripped, changed] =
        ["gc.debug", "stripped", "changed"].map(|name| dir.path().join(name));
    run(&mut command!("objcopy", "--only-keep-debug", &fixture, &debug));
    run(&mut command!("strip", &fixture, "-o", &stripped));
    let assert_traced = |mut target| {
        let (trace, log) = trace(&mut target, "--begin mark");
        assert_eq!(trace.pauses().len(), log.stdout.matches("operation mark").count());
    };
    let assert_refused = |target: &Path| {
        let target = Child::ready(&mut command!(target));
        Child::spawn(&mut ugc(&format!("--begin mark {}", target.pid())))
            .finish()
            .assert_failed(1, &["no function mark"]);
    };
    assert_refused(&stripped);

    // By build id, in a folder that only the target's mount namespace has.
    let mount = format!(
        "mount -t tmpfs none /usr/lib/debug && install -D {debug:?} /usr/lib/debug/.build-id/01/23456789abcdef.debug && exec \"$0\""
    );
    assert_traced(wrapped(&["unshare", "--mount", "sh", "-c", &mount], &command!(&stripped)));

    run(&mut command!("xz", "--keep", &debug));
    run(&mut command!(
        "objcopy",
        format!("--add-section=.gnu_debugdata={}.xz", debug.display()),
        &stripped,
        &changed
    ));
    assert_traced(command!(&changed));

    run(&mut command!(
        "objcopy",
        format!("--add-gnu-debuglink={}", debug.display()),
        &stripped,
        &changed
    ));
    assert_traced(command!(&changed));

    // Neither the symbols of another build nor a FIFO may be used.
    fs::write(&debug, [fs::read(&debug).unwrap(), vec![0]].concat()).unwrap();
    assert_refused(&changed);
    fs::remove_file(&debug).unwrap();
    run(&mut command!("mkfifo", &debug));
    assert_refused(&changed);
}

#[test]
fn a_malformed_file_is_survived_and_nothing_in_it_guessed() {
    let dir = scratch();
    let original = fs::read(compile(&dir, "usdt.c", &[])).unwrap();
    let section_headers = u64::from_le_bytes(original[0x28..0x30].try_into().unwrap()) as usize;
    let note = original.windows(8).position(|bytes| bytes == b"stapsdt\0").unwrap() + 8;
    let outcome = |change: &dyn Fn(&mut Vec<u8>)| {
        let (path, mut bytes) = (dir.path().join("usdt"), original.clone());
        change(&mut bytes);
        fs::write(&path, bytes).unwrap();
        let mut target = Child::ready(&mut command!(path));
        let finished = Child::spawn(&mut ugc(&target.pid().to_string())).finish();
        target.send("go");
        target.wait_for("semaphores 0 0");
        finished
    };
    outcome(&|bytes| bytes.truncate(section_headers + 100)).assert_failed(1, &["no known runtime"]);
    outcome(&|bytes| bytes[section_headers..].fill(0xff)).assert_failed(1, &["no known runtime"]);
    outcome(&|bytes| bytes[note] ^= 2).assert_failed(1, &["node:gc__start", "points at no probe"]);
    outcome(&|bytes| bytes[note + 20] = 1).assert_failed(1, &["node:gc__start", "semaphore"]);
}

#[test]
fn a_runtime_without_probes_or_symbols_says_what_was_looked_for() {
    let dir = scratch();
    let fixture = compile(&dir, "marksweep.c", &["-Dcollect=gHotSpotVMStructs", "-rdynamic", "-s"]);
    let target = Child::ready(&mut command!(&fixture));
    let words = [
        "it is stripped",
        "no function that uses the string \"VM_Operation (\"",
        fixture.to_str().unwrap(),
        "install its debug symbols",
    ];
    Child::spawn(&mut ugc(&target.pid().to_string())).finish().assert_failed(1, &words);
    let listed = Child::spawn(&mut ugc(&format!("--list {}", target.pid()))).finish();
    assert!(words.iter().all(|word| listed.stdout.contains(word)), "{listed:?}");
}
