//! Measures how long a team's change takes to reach its sidecars, with one team and in a whole company.

use std::time::{Duration, Instant};

use picket_e2e::{Client, Fixture, RUNTIME, Registry, Value, json, merged, resource};

use crate::changes;
use crate::fleet::Fleet;
use crate::rig::median;

const OWN_SERVERS: usize = 5;
const SIDECARS_PER_TEAM: usize = 50;
const CHANGES: usize = 21;

/// Each team owns five servers and a profile. Every profile also has the five of `team-0`.
struct Company {
    fleet: Fleet,
    http: reqwest::Client,
    spec: Value,
}

fn servers_of(team: usize) -> impl Iterator<Item = String> {
    (0..OWN_SERVERS).map(move |number| format!("s-{}", team * OWN_SERVERS + number))
}

impl Company {
    fn new(teams: usize, server: &Fixture) -> Self {
        let spec = merged(json!({"publisher": "tests", "purpose": "a test"}), server.spec());
        let mut documents = Vec::new();
        for number in 0..teams {
            let team = format!("team-{number}");
            let owned = merged(spec.clone(), json!({"owner": team}));
            let shared = servers_of(0).filter(|_| number > 0);
            let servers: Vec<_> = servers_of(number).chain(shared).collect();
            documents.push(resource("Team", &team, &json!({"groups": {&team: ["submitter"]}})));
            documents.extend(servers_of(number).map(|name| resource("McpServer", &name, &owned)));
            documents.push(resource("Profile", &team, &json!({"owner": team, "servers": servers})));
        }
        let picket = Registry::default().up();
        picket.administrator().apply(documents.join("\n---\n")).success();
        (0..teams).for_each(|team| changes::approve_alike(&picket, servers_of(team)));
        let mut fleet = Fleet::of(picket);
        for team in 0..teams {
            fleet.enrol(&format!("team-{team}"), SIDECARS_PER_TEAM);
        }
        fleet.settle(teams * SIDECARS_PER_TEAM);
        fleet.picket.psql("VACUUM ANALYZE").success();
        Self {
            fleet,
            http: Client::builder().build().unwrap(),
            spec,
        }
    }

    fn send(&self, request: reqwest::RequestBuilder, token: &str) -> Value {
        RUNTIME
            .block_on(async {
                request
                    .bearer_auth(token)
                    .send()
                    .await?
                    .error_for_status()?
                    .json()
                    .await
            })
            .unwrap()
    }

    /// The median time from a submitter's `apply` until every sidecar that it reaches has acknowledged.
    fn change(&self, team: usize) -> f64 {
        let api = self.fleet.picket.text("api_url");
        let token = self.fleet.picket.member(&format!("team-{team}"), "submitter").token;
        let name = servers_of(team).next().unwrap();
        let time = |number: usize| {
            let window = json!({"deprecation": {"sunset": format!("{}-01-01", 2900 - number)}});
            let text = resource("McpServer", &name, &merged(self.spec.clone(), window));
            let files = json!({"files": [{"name": "change", "text": text}]});
            std::thread::sleep(Duration::from_millis(500));
            let started = Instant::now();
            let applied = self.send(self.http.post(format!("{api}/v1/apply")).json(&files), &token);
            assert_eq!(applied["resources"][0]["effect"], "changed");
            let rollout = format!("{api}/v1/rollout?revision={}", applied["revision"]);
            while self.send(self.http.get(&rollout), &token)["behind"] != 0 {
                std::thread::sleep(started.elapsed() / 20);
            }
            started.elapsed().as_secs_f64() * 1000.0
        };
        median((0..CHANGES).map(time).collect())
    }
}

pub fn run() {
    let server = changes::server();
    println!("| Teams | Servers | Sidecars | The change reaches | Median | × the first |\n|---|---|---|---|---|---|");
    let mut first = None;
    for teams in [2, 200] {
        let company = Company::new(teams, &server);
        let [servers, sidecars] = [OWN_SERVERS, SIDECARS_PER_TEAM].map(|each| each * teams);
        for (team, reached) in [(1, SIDECARS_PER_TEAM), (0, sidecars)] {
            let time = company.change(team);
            let ratio = time / *first.get_or_insert(time);
            println!("| {teams} | {servers} | {sidecars} | {reached} | {time:.0} ms | {ratio:.1} |");
        }
    }
}
