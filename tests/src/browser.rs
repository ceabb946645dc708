//! Chromium, driven through the DevTools protocol. It runs in a network namespace that has no
//! network, so a page that works here works offline.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{self, ChildStdout, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{command, patience, scratch};

/// Chromium reads commands from descriptor 3, and answers on 4.
const CHROMIUM: &str = "exec chromium --headless --no-sandbox --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --remote-debugging-pipe \
    --window-size=1280,4000 --user-data-dir=\"$0\" 3<&0 4>&1 </dev/null >/dev/null 2>&1";

pub struct Browser {
    process: process::Child,
    messages: BufReader<ChildStdout>,
    session: Option<Value>,
    /// What the page has thrown or logged, and each request that it has made.
    pub complaints: Vec<Value>,
    _profile: TempDir,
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
        let mut this =
            Self { process, messages, session: None, complaints: Vec::new(), _profile: profile };

        let mut target = this.call("Target.createTarget", json!({"url": "about:blank"}));
        target["flatten"] = true.into();
        this.session = Some(this.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            this.call(&format!("{domain}.enable"), json!({}));
        }
        this.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        while this.evaluate("location.protocol + document.readyState") != "file:complete" {}
        this
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut call = json!({"id": 1, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.messages.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium ended during {method}");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            let is_complaint = match message["method"].as_str().unwrap_or_default() {
                "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
                "Network.requestWillBeSent" => message["params"]["type"] != "Document",
                _ => false,
            };
            self.complaints.extend(is_complaint.then_some(message));
        }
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

    fn mouse(&mut self, kind: &str, [x, y]: [f64; 2], button: &str) {
        let event = json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium exits at the end of its commands, and its namespace with it.
        self.process.stdin = None;
        let _ = self.process.wait();
    }
}
