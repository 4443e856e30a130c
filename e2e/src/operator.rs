//! The people who run a registry: their commands, their requests, and the webhook that tells them of things.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::HeaderMap;

use crate::{Client, Picket, RUNTIME, Ran, Stream, Value, wait_for};

pub struct Operator<'a> {
    picket: &'a Picket,
    pub token: String,
}

impl Picket {
    /// `roles` have commas between them.
    pub fn operator(&self, name: &str, roles: &str) -> Operator<'_> {
        self.bearing(self.cli(&format!("operator token {name} --role {roles}")).trim())
    }

    /// An operator named `ROLE-of-TEAM`.
    pub fn member(&self, team: &str, role: &str) -> Operator<'_> {
        self.operator(&format!("{role}-of-{team}"), &format!("{role} --team {team}"))
    }

    pub fn bearing(&self, token: &str) -> Operator<'_> {
        Operator {
            picket: self,
            token: token.into(),
        }
    }

    pub fn administrator(&self) -> Operator<'_> {
        self.bearing(&self.read("home/admin.token"))
    }
}

impl Operator<'_> {
    pub fn run(&self, words: &str) -> Ran {
        Ran::of(
            self.picket
                .command()
                .env("PICKET_TOKEN", &self.token)
                .args(words.split_whitespace()),
        )
    }

    #[track_caller]
    pub fn cli(&self, words: &str) -> String {
        self.run(words).success()
    }

    pub fn apply(&self, text: impl ToString) -> Ran {
        self.picket.write("edit.yaml", text);
        self.run("apply -f edit.yaml --reason tests")
    }

    /// Applies this with more flags.
    pub fn apply_with(&self, flags: &str, text: impl ToString) -> Ran {
        self.picket.write("edit.yaml", text);
        self.run(&format!("apply -f edit.yaml {flags}"))
    }

    /// Reviews a server, excuses whatever is open until `until`, and approves it.
    pub fn admit(&self, server: &str, until: &str) {
        let report = crate::parse(
            self.cli(&format!("server review {server} --yes --json"))
                .lines()
                .last()
                .unwrap(),
        );
        let open = report["answers"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|answer| answer["status"] == "open");
        let checks: Vec<_> = open.map(|answer| answer["check"].as_str().unwrap()).collect();
        self.cli(&format!(
            "server except {server} {} --until {until} --reason trial",
            checks.join(" ")
        ));
        self.cli(&format!("server approve {server} --yes"));
    }

    pub fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Stream {
        let request = Client::builder()
            .build()
            .unwrap()
            .request(method, format!("{}{path}", self.picket.text("api_url")));
        Stream::of(
            body.into_iter()
                .fold(request.bearer_auth(&self.token), |request, body| request.json(body)),
        )
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let response = self.request(Method::GET, path, None);
        let (status, body) = (response.status(), response.last().unwrap().json);
        assert_eq!(status, 200, "{body}");
        body
    }
}

pub struct Hook {
    pub url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, String)>>>,
}

impl Hook {
    pub fn start() -> Self {
        let (heard, listener) = (
            Arc::<Mutex<Vec<_>>>::default(),
            RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap(),
        );
        let hook = Self {
            url: format!("http://{}/", listener.local_addr().unwrap()),
            requests: heard.clone(),
        };
        let keep =
            axum::routing::post(async move |headers: HeaderMap, body: String| heard.lock().push((headers, body)));
        RUNTIME.spawn(axum::serve(listener, axum::Router::new().route("/", keep)).into_future());
        hook
    }

    pub fn requests(&self) -> Vec<(HeaderMap, String)> {
        self.requests.lock().clone()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests().iter().map(|(_, body)| crate::parse(body)).collect()
    }

    /// Every event of this kind, once there is one.
    pub fn heard(&self, event: &str) -> Vec<Value> {
        let all = || Vec::from_iter(self.bodies().into_iter().filter(|it| it["event"] == event));
        wait_for(&format!("the webhook hears of {event}"), || {
            Some(all()).filter(|all| !all.is_empty())
        })
    }
}
