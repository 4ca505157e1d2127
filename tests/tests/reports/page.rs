//! The HTML report, as a browser shows it.

use ratetwin::{Report, SubjectReport};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::examples;

const TAB: (&str, u32) = ("Tab", 9);
const ENTER: (&str, u32) = ("Enter", 13);
const LEFT: (&str, u32) = ("ArrowLeft", 37);

fn page(report: SubjectReport) -> String {
    Report::new([report]).to_html()
}

/// `expression` for each element that `selector` finds, which it knows as `it`.
fn each(browser: &mut Browser, selector: &str, expression: &str) -> Value {
    browser.evaluate(&format!("[...document.querySelectorAll('{selector}')].map(it => {expression})"))
}

/// The left and right edges of each element, as drawn.
fn edges(browser: &mut Browser, selector: &str) -> Vec<[f64; 2]> {
    let edges =
        each(browser, selector, "[it.getBoundingClientRect().left, it.getBoundingClientRect().right]");
    serde_json::from_value(edges).unwrap()
}

#[test]
fn a_flood_does_not_make_a_large_page() {
    let (flood, plain) = (page(examples::flood()).len(), page(examples::boundary()).len());
    assert!(flood < 2 * plain, "{flood} bytes against {plain}");
}

#[test]
fn it_works_in_a_browser() {
    let Some(browser) = &mut Browser::start() else { return };
    a_boundary_lies_between_its_calls(browser);
    a_race_is_drawn_as_one(browser);
    a_bucket_s_level_falls_with_hits_and_rises_with_time(browser);
    no_label_runs_into_another(browser);
    hostile_text_stays_text_and_nothing_is_fetched(browser);
    the_theme_follows_the_system(browser);
    the_keyboard_reaches_everything(browser);
}

fn a_boundary_lies_between_its_calls(browser: &mut Browser) {
    browser.open(&page(examples::boundary()));
    let (bars, boundaries) = (edges(browser, ".bar rect"), edges(browser, ".boundary path"));
    assert_eq!((bars.len(), boundaries.len()), (4, 1));
    assert!(bars[2][1] < boundaries[0][0] && boundaries[0][1] < bars[3][0], "{bars:?} {boundaries:?}");
    assert_eq!(each(browser, ".answers .wrong text", "it.textContent"), json!(["1", "3"]));
    assert_eq!(
        each(browser, ".misspoke :is(.allows, .said)", "it.textContent"),
        json!(["count 1", "count 3"])
    );
}

fn a_race_is_drawn_as_one(browser: &mut Browser) {
    browser.open(&page(examples::race()));
    let lanes = each(browser, ".names text", "it.textContent");
    assert_eq!(lanes, json!(["time", "client 0", "client 1", "backend", "count"]));
    let bars = edges(browser, ".bar rect");
    assert!(bars[0][1] < bars[1][0] && bars[2][0] < bars[1][1], "only the last two overlap: {bars:?}");
    let requests =
        each(browser, ".sent", "[...it.querySelectorAll('text')].map(text => text.textContent).join('')");
    assert_eq!(requests, json!(["1GetItem", "1PutItem", "2GetItem", "3GetItem", "2PutItem", "3PutItem"]));
    assert_eq!(edges(browser, ".answers .wrong circle").len(), 1);
}

fn a_bucket_s_level_falls_with_hits_and_rises_with_time(browser: &mut Browser) {
    browser.open(&page(examples::bucket()));
    let ticks = each(browser, ".bucket .tick", "it.y.baseVal[0].value - 4");
    let most = each(browser, ".bucket .most", "[...it.points].map(point => point.y)");
    let level = |y: &Value| ticks.as_array().unwrap().iter().position(|tick| tick == y).unwrap();
    let mut levels = Vec::from_iter(most[0].as_array().unwrap().iter().map(level));
    levels.dedup();
    assert_eq!(levels, [3, 2, 1, 0, 1, 0, 1, 2]);
    assert_eq!(each(browser, ".bucket .wrong text", "it.textContent"), json!(["5"]));
}

fn no_label_runs_into_another(browser: &mut Browser) {
    const COLLISIONS: &str = "[...document.querySelectorAll('.drawing')].flatMap(drawing => {
        const labels = [...drawing.querySelectorAll('.scroll text')].filter(label => label.textContent);
        const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
        return labels.flatMap((one, nth) => labels.slice(nth + 1)
            .filter(other => meet(one.getBoundingClientRect(), other.getBoundingClientRect()))
            .map(other => [one.textContent, other.textContent]));
    })";
    browser.open(&Report::new(examples::ALL.iter().map(|(_, example)| example())).to_html());
    assert_eq!(browser.evaluate(COLLISIONS), json!([]));
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
}

fn hostile_text_stays_text_and_nothing_is_fetched(browser: &mut Browser) {
    let url = browser.open(&Report::new([examples::panic(), examples::pass()]).to_html());
    assert_eq!(each(browser, "img, script, h2 b, nav b", "it.outerHTML"), json!([]));
    let keys = each(browser, "td .key", "it.textContent");
    assert_eq!([&keys[0], &keys[1]], ["hit \"<img src=x onerror=f()>\"", "hit \"</title></svg><script>\""]);
    assert_eq!(browser.evaluate("document.querySelector('h2').innerText.includes('<b>store</b>')"), true);

    let requests = browser.events("Network.requestWillBeSent");
    let urls = requests.iter().map(|request| request["request"]["url"].as_str().unwrap());
    assert_eq!(urls.filter(|url| !url.starts_with("data:")).collect::<Vec<_>>(), [url]);
    assert!(browser.events("Log.entryAdded").is_empty(), "a blocked fetch or a bad attribute is logged");
}

fn is_dark(browser: &mut Browser) -> bool {
    browser.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128") == true
}

fn the_theme_follows_the_system(browser: &mut Browser) {
    browser.open(&page(examples::boundary()));
    for scheme in ["dark", "light"] {
        let feature = json!({"name": "prefers-color-scheme", "value": scheme});
        browser.call("Emulation.setEmulatedMedia", json!({"features": [feature]}));
        assert_eq!(is_dark(browser), scheme == "dark");
    }
}

fn the_keyboard_reaches_everything(browser: &mut Browser) {
    fn tab_to(browser: &mut Browser, selector: &str) {
        let is_there = format!("document.activeElement.matches('{selector}')");
        let reaches = (0..20).any(|_| {
            browser.press(TAB.0, TAB.1);
            browser.evaluate(&is_there) == true
        });
        assert!(reaches, "Tab never reaches {selector}");
    }
    browser.open(&page(examples::boundary()));
    tab_to(browser, "#system");
    browser.press(LEFT.0, LEFT.1);
    assert!(is_dark(browser), "the arrow keys choose a theme");

    tab_to(browser, ".bar.wrong");
    browser.press(ENTER.0, ENTER.1);
    browser.wait_until("document.querySelector('tbody.wrong:target') != null");

    tab_to(browser, "section > details > summary");
    assert_eq!(browser.evaluate("document.querySelector('.reached').checkVisibility()"), false);
    browser.press(ENTER.0, ENTER.1);
    browser.wait_until("document.querySelector('.reached').checkVisibility()");
}
