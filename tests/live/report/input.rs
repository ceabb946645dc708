//! Pointing at the charts, with a mouse, a finger and the keyboard.

use ugc_tests::{browser::Browser, scratch, wait_until};

use super::{HOUR, MS, SECOND, TIMELINE, address, open, process, tile, tooltip};

/// The lengths of the ten worst pauses, of which one comes each five minutes.
const WORST_MS: [u64; 10] = [150, 151, 152, 153, 190, 154, 155, 156, 157, 158];

/// An hour in which the worst stand among many that are about half as long.
fn crowded_hour(pid: u64, service: &str) -> Vec<String> {
    let length = |second: u64| match WORST_MS.get((second / 300) as usize - 1) {
        Some(&worst) if second.is_multiple_of(300) => worst,
        _ => 60 + second * 7 % 40,
    };
    process(pid, service, HOUR, (300..3500).map(|second| (second * SECOND, length(second) * MS)))
}

/// The middle of the bar of one of the worst.
fn middle_of(browser: &mut Browser, index: usize) -> [f64; 2] {
    let half = WORST_MS[index] as f64 / 2.0 / (190.0 * 1.05);
    browser.place_in(TIMELINE, (index + 1) as f64 / 12.0, 1.0 - half)
}

#[test]
fn the_middle_of_a_tall_bar_is_that_pause_and_all_services_share_the_cursor() {
    let dir = scratch();
    let mut browser = open(&dir, [crowded_hour(1, "shop"), crowded_hour(2, "cart")].concat());
    for (index, length) in WORST_MS.into_iter().enumerate() {
        let place = middle_of(&mut browser, index);
        browser.hover(place);
        let said = tooltip(&mut browser);
        assert!(said.starts_with(&format!("{length} ms")), "{length}: {said}");
    }

    assert_eq!(browser.texts(".cursor").len(), 4);
    let [[pointer, _], [cursor, _]] =
        [middle_of(&mut browser, 9), browser.place_in("#service-1 .cursor", 0.0, 0.0)];
    assert!((pointer - cursor).abs() < 1.5, "{pointer} {cursor}");
    browser.hover([1.0, 1.0]);
    assert!(browser.texts("#tooltip, .cursor").is_empty());
}

#[test]
fn a_finger_points_zooms_and_scrolls() {
    let dir = scratch();
    let mut browser = open(&dir, crowded_hour(1, "shop"));
    browser.become_phone();
    browser.scroll_to(TIMELINE);
    let (bar, elsewhere) = (middle_of(&mut browser, 4), browser.place_in(".tile", 0.5, 0.5));
    browser.swipe(bar, bar);
    assert!(tooltip(&mut browser).starts_with("190 ms"));
    let [[left, _], [right, _]] = [0.0, 1.0].map(|it| browser.place_in("#tooltip", it, 0.0));
    assert!(left >= 0.0 && right <= 390.0, "{left} {right}");
    browser.swipe(elsewhere, elsewhere);
    assert_eq!(tooltip(&mut browser), "");

    let [from, to] = [0.45, 0.95].map(|across| browser.place_in(TIMELINE, across, 0.5));
    browser.swipe(from, to);
    assert_eq!(tile(&mut browser, "Worst stop")[0], "158 ms");
    let whole = browser.place_in("button + button", 0.5, 0.5);
    browser.swipe(whole, whole);
    wait_until("the tap has zoomed out", || address(&mut browser).is_empty().then_some(()));

    let (bar, before) = (middle_of(&mut browser, 4), browser.evaluate("scrollY"));
    browser.swipe(bar, [bar[0] + 20.0, bar[1] - 200.0]);
    wait_until("it has scrolled", || (browser.evaluate("scrollY") != before).then_some(()));
    assert_eq!([address(&mut browser), tooltip(&mut browser)], ["", ""]);
}

#[test]
fn the_keyboard_reaches_each_chart_and_points_and_zooms() {
    let pauses = [(10, 5), (20, 9), (21, 7), (50, 3)].map(|(at, ms)| (at * SECOND, ms * MS));
    let dir = scratch();
    let mut browser = open(&dir, process(1, "shop", 60 * SECOND, pauses));
    let mut after = |keys: &[&str]| {
        keys.iter().for_each(|key| browser.press(key));
        let said = tooltip(&mut browser);
        (said.split(" ·").next().unwrap().to_owned(), address(&mut browser))
    };
    // The first stop is the link in the findings.
    assert_eq!(after(&["Tab", "Tab"]).0, "9 ms");
    assert_eq!(after(&["ArrowLeft"]).0, "5 ms");
    assert_eq!(after(&["ArrowRight", "ArrowRight"]).0, "7 ms");
    let (said, zoomed) = after(&["+"]);
    assert!(said == "7 ms" && zoomed.starts_with("#since=2026-03-01T14:00:13.5"), "{zoomed}");
    assert_eq!(after(&["Shift+ArrowLeft", "Shift+ArrowLeft"]).0, "5 ms");
    assert_eq!(after(&["0"]).1, "");
    assert_eq!(after(&["+", "-"]).1, "");
    assert_eq!(after(&["Escape"]).0, "");
    assert!(after(&["Tab"]).0.ends_with("MiB"));
    assert!(after(&["Tab"]).0.starts_with("2\nfrom 4.1 ms to 8.19 ms"));
}
