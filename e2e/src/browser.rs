//! A real Chromium, driven by `peers/browser.mjs`.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use crate::{Picket, Value, json, peers};

pub struct Browser {
    origin: String,
    driver: RefCell<(Child, BufReader<ChildStdout>)>,
}

impl Browser {
    /// Signed in to nothing.
    pub fn start(picket: &Picket) -> Self {
        Self::with(picket, &json!({}))
    }

    /// A narrow touch screen, signed in as the administrator.
    pub fn phone(picket: &Picket, has_javascript: bool) -> Self {
        let screen = json!({"width": 360, "height": 740});
        let browser = Self::with(
            picket,
            &json!({"viewport": screen, "hasTouch": true, "isMobile": true, "javaScriptEnabled": has_javascript}),
        );
        browser.step(json!(["open", picket.text("console_url")]));
        browser
    }

    fn with(picket: &Picket, settings: &Value) -> Self {
        let mut command = peers::command(&peers::node("browser.mjs"));
        let mut child = command
            .arg(peers::installed("target/peers/chromium"))
            .arg(settings.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self {
            origin: picket.text("api_url").into(),
            driver: (child, output).into(),
        }
    }

    pub fn of_administrator(picket: &Picket) -> Self {
        let browser = Self::start(picket);
        browser.step(json!(["open", picket.text("console_url")]));
        browser
    }

    #[track_caller]
    pub fn step(&self, step: Value) -> Value {
        let (mut driver, mut line) = (self.driver.borrow_mut(), String::new());
        writeln!(driver.0.stdin.as_ref().unwrap(), "{step}").unwrap();
        driver.1.read_line(&mut line).unwrap();
        let mut result = crate::parse(&line);
        assert!(
            result["error"].is_null(),
            "{step}: {}",
            result["error"].as_str().unwrap()
        );
        result["value"].take()
    }

    #[track_caller]
    fn then(&self, step: Value) -> &Self {
        self.step(step);
        self
    }

    /// The path that the session's pages lie under.
    pub fn home(&self) -> String {
        self.step(json!(["home"])).as_str().unwrap().into()
    }

    /// `path` is within the console.
    #[track_caller]
    pub fn open(&self, path: &str) -> &Self {
        let home = if path.starts_with("/sign-in") {
            "/console".into()
        } else {
            self.home()
        };
        self.then(json!(["open", format!("{}{home}{path}", self.origin)]))
    }

    #[track_caller]
    pub fn sign_in(&self, token: &str) -> &Self {
        self.open("/sign-in")
            .fill("An operator's token", token)
            .click("Sign in")
    }

    /// A link or a button that leads to a page.
    #[track_caller]
    pub fn click(&self, name: &str) -> &Self {
        self.then(json!(["click", name]))
    }

    #[track_caller]
    pub fn fill(&self, label: &str, text: &str) -> &Self {
        self.then(json!(["fill", label, text]))
    }

    #[track_caller]
    pub fn tick(&self, label: &str) -> &Self {
        self.then(json!(["tick", label]))
    }

    #[track_caller]
    pub fn choose(&self, label: &str, value: &str) -> &Self {
        self.then(json!(["choose", label, value]))
    }

    /// Unfolds the part whose summary has this text.
    #[track_caller]
    pub fn expand(&self, text: &str) -> &Self {
        self.then(json!(["expand", text]))
    }

    /// Waits for it, without loading the page again.
    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        self.then(json!(["sees", text]))
    }

    pub fn text(&self, selector: &str) -> String {
        self.step(json!(["texts", selector]))
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Sends a form that the page need not have, with the page's own CSRF token unless it gives another. Returns the status.
    pub fn post(&self, path: &str, fields: Value) -> Value {
        let body = format!("new URLSearchParams({{csrf: document.querySelector('[name=csrf]').value, ...{fields}}})");
        self.step(json!([
            "script",
            format!(
                "fetch('{}{path}', {{method: 'POST', body: {body}}}).then((it) => it.status)",
                self.home()
            )
        ]))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // That closes its input, which ends it.
        _ = self.driver.get_mut().0.wait();
    }
}
