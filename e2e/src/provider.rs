//! A real OpenID provider, and a person's browser.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use reqwest::Url;
use tempfile::TempDir;

use crate::process::{Running, Signal};
use crate::{Client, RUNTIME, Ran, Value, json, peers, wait_for};

pub const CLIENT_SECRET: &str = "made-up-client-secret";
const BACK: &str = "http://127.0.0.1:1/sign-in/callback";

pub struct Provider {
    pub issuer: String,
    seconds: u32,
    process: Running,
    _dir: TempDir,
}

impl Provider {
    /// Its access tokens last `seconds`.
    pub fn start(seconds: u32) -> Self {
        Self::at("0", seconds, "S256")
    }

    /// One that offers only the weak kind of PKCE.
    pub fn with_plain_pkce() -> Self {
        Self::at("0", 600, "plain")
    }

    fn at(port: &str, seconds: u32, pkce: &str) -> Self {
        let (dir, mut command) = (TempDir::new().unwrap(), peers::command(&peers::node("provider.mjs")));
        let mut process = Running::start(
            command.args([port, &seconds.to_string(), pkce]),
            dir.path().join("provider.log"),
        );
        let issuer = process.wait_for("the provider listens", |it| {
            lines(it).first()?["issuer"].as_str().map(Into::into)
        });
        Self {
            issuer,
            seconds,
            process,
            _dir: dir,
        }
    }

    pub fn stop(&mut self) {
        self.process.stop(Signal::SIGKILL);
    }

    /// It comes back with another key, and no memory.
    pub fn restart(&mut self) {
        self.stop();
        *self = Self::at(self.issuer.rsplit(':').next().unwrap(), self.seconds, "S256");
    }

    /// What it was `asked` at this path, with its `answer`.
    pub fn requests(&self, path: &str) -> Vec<Value> {
        lines(&self.process)
            .into_iter()
            .filter(|line| line["path"] == path)
            .collect()
    }

    pub fn grants(&self, kind: &str) -> Vec<Value> {
        self.requests("/token")
            .into_iter()
            .filter(|it| it["asked"]["grant_type"].as_str().unwrap().ends_with(kind))
            .collect()
    }

    /// Signs a person in as `client`, and gives the provider's answer and the PKCE verifier.
    pub fn sign_in(&self, person: &str, client: &str, resource: &str, scope: &str) -> (Value, &'static str) {
        // The example in RFC 7636.
        let (verifier, challenge) = (
            "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk",
            "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM",
        );
        let nonce = if scope.contains("openid") { challenge } else { "" };
        let encoded = |more: &[(&str, &str)]| {
            let common = [("client_id", client), ("redirect_uri", BACK), ("resource", resource)];
            let given = common.iter().chain(more).filter(|(_, value)| !value.is_empty());
            Url::parse_with_params(BACK, given).unwrap().query().unwrap().to_owned()
        };
        let pkce = [("code_challenge", challenge), ("code_challenge_method", "S256")];
        let query = encoded(&[
            pkce[0],
            pkce[1],
            ("response_type", "code"),
            ("scope", scope),
            ("nonce", nonce),
        ]);
        let back = Url::parse(&browse_until(&format!("{}/auth?{query}", self.issuer), person, BACK)).unwrap();
        let code = back
            .query_pairs()
            .find(|(name, _)| name == "code")
            .unwrap_or_else(|| panic!("{back}"))
            .1;
        let form = encoded(&[
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", verifier),
        ]);
        let request = Client::builder()
            .build()
            .unwrap()
            .post(format!("{}/token", self.issuer));
        let request = request
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form);
        (
            RUNTIME.block_on(async { request.send().await?.json().await }).unwrap(),
            verifier,
        )
    }

    /// An access token of the agent `desk`.
    pub fn token(&self, person: &str, resource: &str, scope: &str) -> String {
        self.sign_in(person, "desk", resource, scope).0["access_token"]
            .as_str()
            .unwrap()
            .into()
    }

    /// An entry's `auth` with the confidential client, whose secret is to be in the file `client`.
    pub fn auth(&self, flow: &str) -> Value {
        json!({"type": flow, "issuer": self.issuer, "clientId": "picket", "clientSecret": {"file": "client"}})
    }
}

fn lines(process: &Running) -> Vec<Value> {
    process
        .log()
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// Follows redirects as this person, and gives the last page or else the first address that starts with `stop`.
pub fn browse_until(url: &str, person: &str, stop: &str) -> String {
    let http = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let (mut place, mut cookies) = (Url::parse(url).unwrap(), BTreeMap::new());
    while !place.as_str().starts_with(stop) {
        let request = http.get(place.clone()).header("x-person", person);
        let request = request.header("cookie", cookies.values().cloned().collect::<Vec<String>>().join("; "));
        let response = RUNTIME.block_on(async { request.send().await }).unwrap();
        for cookie in response
            .headers()
            .get_all("set-cookie")
            .iter()
            .map(|it| it.to_str().unwrap())
        {
            cookies.insert(
                cookie.split('=').next().unwrap().to_owned(),
                cookie.split(';').next().unwrap().into(),
            );
        }
        let Some(next) = response.headers().get("location") else {
            return RUNTIME.block_on(response.text()).unwrap();
        };
        place = place.join(next.to_str().unwrap()).unwrap();
    }
    place.into()
}

pub fn browse(url: &str, person: &str) -> String {
    browse_until(url, person, "\n")
}

/// Runs a command that may print links to sign in at, and follows them as this person.
pub fn signing_in(command: &mut Command, person: &str) -> Ran {
    let log = tempfile::NamedTempFile::new().unwrap();
    if !command.get_envs().any(|(name, _)| name == "BROWSER") {
        command.env("BROWSER", "true");
    }
    command.stdout(Stdio::piped()).stderr(log.reopen().unwrap());
    let (child, said) = (command.spawn().unwrap(), || {
        std::fs::read_to_string(log.path()).unwrap()
    });
    let ended = std::thread::spawn(move || child.wait_with_output().unwrap());
    let link = |nth: usize| Some(said().split("Sign in at ").nth(nth)?.split_once('\n')?.0.to_owned());
    let next = |nth| {
        wait_for("it gives a link, or ends", || {
            link(nth).map(Some).or(ended.is_finished().then_some(None))
        })
    };
    (1..).map_while(next).for_each(|link| _ = browse(&link, person));
    let output = ended.join().unwrap();
    Ran {
        ok: output.status.success(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: said(),
    }
}
