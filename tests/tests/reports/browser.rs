//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);
/// The protocol is on descriptors 3 and 4, and root must do without the sandbox.
const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- "$@" --no-sandbox; exec "$@" 3<&0 4>&1 >/dev/null 2>&1"#;
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --window-size=1220,900";

pub(crate) struct Browser {
    process: Child,
    messages: Receiver<Value>,
    folder: TempDir,
    session: Value,
    sent: u64,
    events: Vec<Value>,
}

impl Browser {
    /// `None`, and a line that says so, where Chromium is not installed.
    pub(crate) fn start() -> Option<Self> {
        let program = std::env::var("CHROMIUM").unwrap_or_else(|_| "chromium".into());
        if Command::new(&program).arg("--version").output().is_err() {
            assert!(std::env::var_os("CI").is_none(), "{program} is not on the PATH");
            // The test runner would swallow `eprintln!`.
            let _ =
                writeln!(std::io::stderr(), "skipped: {program} is not on the PATH; CHROMIUM names another");
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let mut process = Command::new("sh")
            .args(["-c", LAUNCH, "sh", &program])
            .args(FLAGS.split_whitespace())
            .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ((sender, messages), replies) = (channel(), BufReader::new(process.stdout.take().unwrap()));
        std::thread::spawn(move || {
            let mut replies = replies.split(0).map_while(Result::ok);
            replies.all(|reply| sender.send(serde_json::from_slice(&reply).unwrap()).is_ok())
        });

        let mut browser =
            Self { process, messages, folder, session: Value::Null, sent: 0, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = attached["sessionId"].clone();
        for domain in ["Page", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        Some(browser)
    }

    fn send(&mut self, method: &str, parameters: Value) -> std::io::Result<()> {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes())
    }

    pub(crate) fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, parameters).unwrap();
        loop {
            let message = self.messages.recv_timeout(PATIENCE).expect("Chromium answers");
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    /// Loads the page from a file, and gives its address.
    pub(crate) fn open(&mut self, html: &str) -> String {
        let file = self.folder.path().join(format!("{}.html", self.sent));
        std::fs::write(&file, html).unwrap();
        let url = format!("file://{}", file.display());
        self.events.clear();
        self.call("Page.navigate", json!({"url": url}));
        self.wait_until("location.protocol == 'file:' && document.readyState == 'complete'");
        url
    }

    pub(crate) fn evaluate(&mut self, expression: &str) -> Value {
        let result = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(result["exceptionDetails"].is_null(), "{expression}: {result}");
        result["result"]["value"].clone()
    }

    pub(crate) fn wait_until(&mut self, condition: &str) {
        let began = std::time::Instant::now();
        while self.evaluate(condition) != true {
            assert!(began.elapsed() < PATIENCE, "never true: {condition}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn press(&mut self, key: &str, code: u32) {
        let text = if key == "Enter" { "\r" } else { "" };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// The parameters of each such event since the page was opened.
    pub(crate) fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium exits when its pipe closes.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
