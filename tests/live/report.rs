//! `--format html`, in Chromium.

mod input;
mod layout;
mod period;

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use serde_json::json;
use tempfile::TempDir;
use ugc_tests::{browser::Browser, command, run, runtimes::java::Jvm, scratch, ugc, watch};

use crate::stalls::java;

const MS: u64 = 1_000_000;
const SECOND: u64 = 1000 * MS;
const HOUR: u64 = 3600 * SECOND;
/// A shell would split this name, and run a part of it.
const RECORDING: &str = "it's $(exit 1) gc.jsonl";
/// The first chart's area, which shows the pauses.
const TIMELINE: &str = ".service .u-over";

/// The page for a recording that starts at 14:00.
fn page_of(dir: &TempDir, records: impl Iterator<Item = String>) -> PathBuf {
    let [recording, page] = [RECORDING, "gc.html"].map(|name| dir.path().join(name));
    let start = json!({"type": "start", "schema": 1, "time": "2026-03-01T14:00:00Z", "wide": true});
    let mut file = BufWriter::new(File::create(&recording).unwrap());
    [start.to_string()]
        .into_iter()
        .chain(records)
        .for_each(|record| writeln!(file, "{record}").unwrap());
    drop(file);
    run(ugc("--format html --replay").arg(recording).arg("-o").arg(&page));
    page
}

/// `text` is already JSON: in a test's unoptimised build, a million `json!`s would take long.
fn pause(pid: u64, text: &str, start_ns: u64, duration_ns: u64) -> String {
    let (before, after) = (900_000_000 + start_ns % 999_983, 300_000_000 + start_ns % 99_991);
    format!(
        "{{\"type\":\"gc\",\"pid\":{pid},\"tid\":{pid},\"comm\":{text},\"language\":\"custom\",\
         \"pause\":true,\"start_ns\":{start_ns},\"duration_ns\":{duration_ns},\"name\":{text},\
         \"description\":{text},\"reason\":{text},\"kind\":\"major\",\
         \"heap_before_bytes\":{before},\"heap_after_bytes\":{after}}}"
    )
}

/// The records of a process that is traced from the start until `end_ns`, and makes `pauses`, each
/// as its start and its length.
fn process(
    pid: u64,
    service: &str,
    end_ns: u64,
    pauses: impl IntoIterator<Item = (u64, u64)>,
) -> Vec<String> {
    let first = json!({
        "type": "process", "pid": pid, "comm": service, "language": "custom", "time_ns": 0,
    });
    let pause = |(start, length)| pause(pid, &format!("\"{service}\""), start, length);
    let last = json!({"type": "exit", "pid": pid, "time_ns": end_ns});
    let pauses = pauses.into_iter().map(pause);
    [first.to_string()].into_iter().chain(pauses).chain([last.to_string()]).collect()
}

fn open(dir: &TempDir, records: impl IntoIterator<Item = String>) -> Browser {
    Browser::open(&page_of(dir, records.into_iter()))
}

/// The lines of the first tile of this name.
fn tile(browser: &mut Browser, name: &str) -> Vec<String> {
    let tiles = browser.texts(".tile");
    let tile = tiles.iter().find(|it| it.starts_with(&format!("{name}\n"))).unwrap();
    tile.lines().skip(1).map(String::from).collect()
}

fn tooltip(browser: &mut Browser) -> String {
    browser.texts("#tooltip").concat()
}

fn address(browser: &mut Browser) -> String {
    browser.evaluate("location.hash").as_str().unwrap().into()
}

/// Opens the page as a link with this end would.
fn visit(browser: &mut Browser, address: &str) {
    browser.evaluate(&format!("history.replaceState(null, '', '{address}')"));
    browser.reload();
}

/// Whether the first chart has a pixel in the colour that the style sheet now gives to `name`.
fn is_drawn_in(browser: &mut Browser, name: &str) -> bool {
    let script = format!(
        "{{
          const colour = getComputedStyle(document.body).getPropertyValue('--{name}');
          const canvas = document.querySelector('canvas');
          const image = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
          const [bytes, wanted] = [new DataView(image.data.buffer), parseInt(colour.slice(1), 16)];
          return image.data.some((_, at) => at % 4 == 0 && bytes.getUint32(at) >>> 8 == wanted);
        }}"
    );
    browser.evaluate(&script) == true
}

/// How far apart the text and the page are in brightness, from -255 to 255.
fn contrast(browser: &mut Browser) -> i64 {
    let green = |property| format!("getComputedStyle(document.body).{property}.split(',')[1]");
    browser.evaluate(&(green("backgroundColor") + "-" + &green("color"))).as_i64().unwrap()
}

#[test]
fn a_jvms_report_agrees_with_its_log_and_reads_in_light_dark_and_print() {
    let (dir, mut jvm) = (scratch(), Jvm::new(java(), "Serial", "Collect", &[]));
    let page = dir.path().join("gc.html");
    fs::write(&page, watch(jvm.command(), "--format html").0.stdout).unwrap();
    let mut browser = Browser::open(&page);

    assert!(browser.texts(".service h2")[0].starts_with("Collect"));
    assert_eq!(tile(&mut browser, "Pauses")[0], jvm.pauses().len().to_string());
    assert!(!browser.texts(".findings li").is_empty());
    assert_eq!(browser.texts(".worst tbody tr").len(), 10);
    assert_eq!(browser.texts("figcaption b"), ["Pauses and stalls", "Heap", "Pauses by length"]);

    let [from, to] = [0.1, 0.9].map(|across| browser.place_in(TIMELINE, across, 0.5));
    browser.drag(from, to);
    assert!(browser.texts(".period p")[0].contains("live trace, so no part of it can be replayed"));
    browser.go(-1);

    assert!(contrast(&mut browser) > 150 && is_drawn_in(&mut browser, "major"));
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.call("Emulation.setEmulatedMedia", dark);
    assert!(contrast(&mut browser) < -150 && is_drawn_in(&mut browser, "major"));

    // Paper is white, and narrower than the window.
    let measure = "[charts[0].plot.width, getComputedStyle(document.body).color]";
    browser.evaluate(&format!("addEventListener('beforeprint', () => window.seen = {measure})"));
    browser.print();
    let seen = browser.evaluate("seen");
    assert!(seen[0].as_u64().unwrap() <= 700 && seen[1] == "rgb(27, 34, 48)", "{seen}");
}

#[test]
fn it_shows_the_advice_the_reasons_and_the_settings() {
    let dir = scratch();
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../ugc/tests/corpus/recordings");
    let recording = run(command!("zcat").arg(corpus.join("express/sick.jsonl.gz")));
    let mut browser = Browser::open(&page_of(&dir, recording.lines().skip(1).map(String::from)));
    assert!(browser.texts(".findings .advice")[0].contains("--max-semi-space-size="));
    assert!(browser.texts(".reasons td").contains(&"allocation failure".to_owned()));
    assert!(browser.texts(".settings code").iter().any(|it| it.starts_with("heap_limit_bytes=")));
}

#[test]
fn a_million_collections_fit_in_5_mb_and_the_worst_can_be_found_by_zoom_and_hover() {
    // One each 36 ms for ten hours, of ten services. The two worst are at 19:00.
    let length = |n| match n {
        500_000 => 33 * MS,
        500_001 => 30 * MS,
        _ => MS + n * 7919 % (2 * MS),
    };
    let services: Vec<_> = (0..10).map(|n| format!(r#""service-{n}""#)).collect();
    let pause = |n: u64| pause(n % 10 + 1, &services[n as usize % 10], n * 36 * MS, length(n));
    let dir = scratch();
    let page = page_of(&dir, (0..1_000_000).map(pause));
    assert!(page.metadata().unwrap().len() < 5_000_000);
    let mut browser = Browser::open(&page);
    assert_eq!(browser.texts(".overview td:nth-child(4)"), ["100,000"; 10]);
    assert_eq!(browser.texts(".worst td b")[..3], ["33 ms", "30 ms", "3 ms"]);

    let section = browser.evaluate("page.worst[0].section");
    let timeline = TIMELINE.replace(".service", &format!("#service-{section}"));
    browser.scroll_to(&timeline);
    let tooltip_at = |browser: &mut Browser, across| {
        let place = browser.place_in(&timeline, across, 0.1);
        browser.hover(place);
        tooltip(browser)
    };
    let is_the_worst = |tooltip: String| {
        tooltip.starts_with("33 ms") && tooltip.contains("2026-03-01 19:00:00.000")
    };
    assert!(is_the_worst(tooltip_at(&mut browser, 0.5)));
    assert!(!is_the_worst(tooltip_at(&mut browser, 0.25)));

    let [from, to] = [0.4, 0.8].map(|across| browser.place_in(&timeline, across, 0.5));
    browser.drag(from, to);
    assert!(is_the_worst(tooltip_at(&mut browser, 0.25)));
    browser.click("button + button");
    browser.scroll_to(&timeline);
    assert!(is_the_worst(tooltip_at(&mut browser, 0.5)));
}

#[test]
fn text_from_a_target_stays_text() {
    let text = r#"</script><!--<img src=x onerror="console.log(1)">&amp;{data}'"#;
    let dir = scratch();
    let pause = pause(1, &json!(text).to_string(), 0, 900 * MS);
    let mut browser = Browser::open(&page_of(&dir, [pause].into_iter()));
    let middle = browser.place_in(TIMELINE, 0.5, 0.1);
    browser.hover(middle);
    for selector in [".findings a", ".service h2", ".columns td", ".worst tbody", "#tooltip"] {
        assert!(browser.texts(selector)[0].contains(text), "{selector}");
    }
    assert_eq!(browser.evaluate("document.images.length"), 0);
}

#[test]
fn times_follow_a_step_of_the_clock() {
    let step = json!({"type": "clock", "time_ns": 2000 * MS, "time": "2026-03-01T18:00:00Z"});
    let [before, after] =
        [(1000, 9), (3000, 5)].map(|(at, ms)| pause(1, "\"a\"", at * MS, ms * MS));
    let dir = scratch();
    let mut browser = Browser::open(&page_of(&dir, [before, step.to_string(), after].into_iter()));
    assert_eq!(browser.texts(".when"), ["2026-03-01 14:00:01.000", "2026-03-01 18:00:01.000"]);
}
