//! Measures how long one change takes to reach a sidecar, in registries of different sizes.

use std::time::Instant;

use picket_e2e::{Client, Fixture, Picket, RUNTIME, Registry, STATELESS, Value, json, merged, resource, until};

const TOOLS: usize = 30;
const CHANGES: usize = 40;

struct Setting {
    servers: usize,
    listed: usize,
    picket: Picket,
    agent: Client,
    http: reqwest::Client,
    spec: Value,
    times: Vec<f64>,
}

fn post(picket: &Picket, http: &reqwest::Client, route: &str, body: Value) {
    let request = http
        .post(format!("{}/v1/{route}", picket.text("api_url")))
        .bearer_auth(picket.read("home/admin.token"));
    RUNTIME
        .block_on(async { request.json(&body).send().await?.error_for_status() })
        .unwrap();
}

pub fn server() -> Fixture {
    let server = Fixture::http(STATELESS);
    for number in 1..TOOLS {
        let schema = json!({"type": "object", "properties": {"query": {"type": "string", "description": "What to look for. ".repeat(10)}}});
        let more = json!({"description": "Finds the records that match a query. ".repeat(10), "inputSchema": schema});
        server.define("tools", Fixture::definition(&format!("find_{number}"), more));
    }
    server
}

/// Approves servers that have one spec and the same tools, and reads only the first.
pub fn approve_alike(picket: &Picket, names: impl Iterator<Item = String>) {
    let names: Vec<_> = names.collect();
    let read = picket.rows(&format!("server review {}", names[0]));
    let seen: Vec<_> = read
        .iter()
        .filter(|it| it["kind"].is_string())
        .map(|it| json!({"kind": it["kind"], "text": it["definition"]}))
        .collect();
    let digest = &picket.rows(&format!("server show {}", names[0]))[0]["spec_digest"];
    let http = Client::builder().build().unwrap();
    for name in names {
        let body = json!({"spec_digest": digest, "definitions": seen});
        post(picket, &http, &format!("servers/{name}/approve"), body);
    }
}

/// So many approved servers, of which the profile has the first `listed`.
pub fn registry(servers: usize, listed: usize, server: &Fixture) -> Picket {
    let names: Vec<_> = (0..servers).map(|number| format!("s-{number}")).collect();
    let registry = names
        .iter()
        .fold(Registry::default(), |registry, name| registry.untrusted(name, server));
    let picket = registry
        .profile(json!({"servers": names[..listed], "recheck": "1h"}))
        .up();
    approve_alike(&picket, names.into_iter());
    let agent = picket.client(STATELESS);
    until("the sidecar has read every server", || {
        agent.names().len() == listed * TOOLS
    });
    picket.psql("VACUUM ANALYZE").success();
    picket
}

impl Setting {
    fn new(servers: usize, listed: usize, server: &Fixture) -> Self {
        let (picket, spec) = (
            registry(servers, listed, server),
            merged(json!({"publisher": "tests", "purpose": "a test"}), server.spec()),
        );
        let (agent, http) = (picket.client(STATELESS), Client::builder().build().unwrap());
        Self {
            servers,
            listed,
            agent,
            spec,
            http,
            times: Vec::new(),
            picket,
        }
    }

    /// From sending an `apply` until an agent's call shows it.
    fn change(&mut self, number: usize) {
        let sunset = format!("{}-01-01", 2900 - number);
        let text = resource(
            "McpServer",
            "s-0",
            &merged(self.spec.clone(), json!({"deprecation": {"sunset": sunset}})),
        );
        let started = Instant::now();
        post(
            &self.picket,
            &self.http,
            "apply",
            json!({"files": [{"name": "change", "text": text}]}),
        );
        while !self.agent.call("s-0__echo", json!({})).raw.contains(&sunset) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        self.times.push(started.elapsed().as_secs_f64() * 1000.0);
    }
}

pub fn run() {
    let server = server();
    let mut settings =
        [(10, 10), (1000, 10), (1000, 1000)].map(|(servers, listed)| Setting::new(servers, listed, &server));
    for number in 0..CHANGES {
        for setting in &mut settings {
            std::thread::sleep(std::time::Duration::from_millis(200));
            setting.change(number);
        }
    }
    settings
        .iter_mut()
        .for_each(|setting| setting.times.sort_by(f64::total_cmp));
    println!(
        "| Servers | Pinned tools | In the sidecar's profile | Median | × the first | Slowest |\n|---|---|---|---|---|---|"
    );
    for Setting {
        servers, listed, times, ..
    } in &settings
    {
        let (median, base) = (times[CHANGES / 2], settings[0].times[CHANGES / 2]);
        println!(
            "| {servers} | {} | {listed} | {median:.1} ms | {:.1} | {:.1} ms |",
            servers * TOOLS,
            median / base,
            times[CHANGES - 1]
        );
    }
}
