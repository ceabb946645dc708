//! Chromium, driven through the DevTools protocol. It runs in a network namespace that has no
//! network, so a page that works here works offline.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{self, ChildStdout, Stdio},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{command, patience, run, scratch};

/// Chromium reads commands from descriptor 3, and answers on 4.
const CHROMIUM: &str = "exec chromium --headless --no-sandbox --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --remote-debugging-pipe \
    --window-size=1280,4000 --user-data-dir=\"$0\" 3<&0 4>&1 </dev/null >/dev/null 2>&1";

pub struct Browser {
    process: process::Child,
    messages: BufReader<ChildStdout>,
    session: Option<Value>,
    /// What the page has thrown or logged, and each request that it has made. Any fails the test.
    complaints: Vec<Value>,
    has_loaded: bool,
    profile: TempDir,
}

impl Browser {
    /// Returns when the page has loaded, and its scripts have run.
    pub fn open(page: &Path) -> Self {
        let (profile, limit) = (scratch(), (2 * patience()).as_secs().to_string());
        let mut chromium = command!("unshare", "--net", "--pid", "--fork", "--mount-proc");
        chromium.args(["--kill-child", "timeout", &limit, "sh", "-c", CHROMIUM]);
        chromium.arg(profile.path()).env("HOME", profile.path()).env("TMPDIR", profile.path());
        let mut process = chromium.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let messages = BufReader::new(process.stdout.take().unwrap());
        let (session, complaints) = (None, Vec::new());
        let mut this = Self { process, messages, session, complaints, has_loaded: false, profile };

        let mut target = this.call("Target.createTarget", json!({"url": "about:blank"}));
        target["flatten"] = true.into();
        this.session = Some(this.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network", "Page"] {
            this.call(&format!("{domain}.enable"), json!({}));
        }
        this.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        this.load("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        this
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    fn load(&mut self, method: &str, parameters: Value) {
        self.has_loaded = false;
        self.call(method, parameters);
        while !self.has_loaded {
            self.receive(method);
        }
        // That may have been the blank page that a new tab begins with.
        while self.evaluate("location.protocol + document.readyState") != "file:complete" {}
    }

    /// Presses Back with -1, and Forward with 1, within one page.
    pub fn go(&mut self, steps: i32) {
        let arrival = "(arrive) => addEventListener('popstate', () => arrive(), {once: true})";
        self.evaluate(&format!("[new Promise({arrival}), history.go({steps})][0]"));
    }

    /// From now on the window is that of a phone, 390 pixels wide, and is worked by touch.
    pub fn become_phone(&mut self) {
        let screen = json!({"width": 390, "height": 844, "deviceScaleFactor": 2, "mobile": true});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call("Emulation.setTouchEmulationEnabled", json!({"enabled": true}));
        self.reload();
    }

    /// The text of each page of a print on A4, with one space between its words.
    pub fn print(&mut self) -> Vec<String> {
        let pdf = self.call("Page.printToPDF", json!({"paperWidth": 8.27, "paperHeight": 11.69}));
        let file = self.profile.path().join("pdf.base64");
        fs::write(&file, pdf["data"].as_str().unwrap()).unwrap();
        let text = run(command!("sh", "-c", "base64 -d \"$0\" | pdftotext -raw - -").arg(file));
        let words = |page: &str| Vec::from_iter(page.split_whitespace()).join(" ");
        text.trim_end_matches('\n').split_terminator('\u{c}').map(words).collect()
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut call = json!({"id": 1, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive(method);
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    fn receive(&mut self, awaited: &str) -> Value {
        let mut bytes = Vec::new();
        self.messages.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium ended during {awaited}");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let is_complaint = match message["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Network.requestWillBeSent" => message["params"]["type"] != "Document",
            _ => false,
        };
        self.complaints.extend(is_complaint.then(|| message.clone()));
        self.has_loaded |= message["method"] == "Page.loadEventFired";
        message
    }

    /// The value of a script, once the page has drawn what was due.
    pub fn evaluate(&mut self, script: &str) -> Value {
        let expression = format!("new Promise(requestAnimationFrame).then(() => {script})");
        let call = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", call);
        assert!(answer["exceptionDetails"].is_null(), "{script}: {answer}");
        answer["result"]["value"].take()
    }

    /// The visible text of each element that `selector` finds.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll('{selector}')]");
        let script = format!("{all}.filter((e) => e.checkVisibility()).map((e) => e.innerText)");
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// The place in the window that is so far across and down the first such element.
    pub fn place_in(&mut self, selector: &str, across: f64, down: f64) -> [f64; 2] {
        let area = format!("document.querySelector('{selector}').getBoundingClientRect().toJSON()");
        let area = self.evaluate(&area);
        let [x, y, width, height] =
            ["x", "y", "width", "height"].map(|n| area[n].as_f64().unwrap());
        [x + width * across, y + height * down]
    }

    pub fn hover(&mut self, place: [f64; 2]) {
        self.mouse("mouseMoved", place, "none");
    }

    /// A click, if the two places are the same.
    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        self.hover(from);
        self.mouse("mousePressed", from, "left");
        self.mouse("mouseMoved", to, "left");
        self.mouse("mouseReleased", to, "left");
    }

    pub fn click(&mut self, selector: &str) {
        self.scroll_to(selector);
        let place = self.place_in(selector, 0.5, 0.5);
        self.drag(place, place);
    }

    pub fn scroll_to(&mut self, selector: &str) {
        let element = format!("document.querySelector('{selector}')");
        self.evaluate(&format!("{element}.scrollIntoView({{block: 'center'}})"));
    }

    pub fn mouse(&mut self, kind: &str, [x, y]: [f64; 2], button: &str) {
        let event = json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event);
    }

    /// A tap, if the two places are the same.
    pub fn swipe(&mut self, from: [f64; 2], to: [f64; 2]) {
        let mut touch = |kind: &str, points: Value| {
            self.call("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": points}));
        };
        let at = |share: f64| {
            let [x, y] = [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * share);
            json!([{"x": x, "y": y}])
        };
        touch("touchStart", at(0.0));
        if from != to {
            (1..=4).for_each(|step| touch("touchMove", at(f64::from(step) / 4.0)));
            // A finger that lifts while it moves is a fling, which the next tap only stops.
            thread::sleep(Duration::from_millis(200));
        }
        touch("touchEnd", json!([]));
    }

    /// `key` is a name such as `Tab`, `+` or `Shift+ArrowLeft`.
    pub fn press(&mut self, key: &str) {
        let (key, modifiers) = key.strip_prefix("Shift+").map_or((key, 0), |key| (key, 8));
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "modifiers": modifiers});
            self.call("Input.dispatchKeyEvent", event);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium exits at the end of its commands, and its namespace with it.
        self.process.stdin = None;
        let _ = self.process.wait();
        if !thread::panicking() {
            assert_eq!(self.complaints, [] as [Value; 0]);
        }
    }
}
