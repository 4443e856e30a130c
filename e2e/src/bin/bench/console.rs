//! Measures each page of the console with the examples, and in a large organisation.

use std::time::Duration;

use picket_e2e::records::{DAY, now};
use picket_e2e::{Client, Picket, RUNTIME, STATELESS, json, until};

use crate::changes;
use crate::fleet::Fleet;
use crate::rig::median;
use crate::trail::{WRITERS, flood, seconds};

const SIDECARS: usize = 10_000;
const ROUNDS: usize = 21;
const PAGES: [(&str, &str); 20] = [
    ("Overview", ""),
    ("Posture", "/posture"),
    ("Profiles", "/profiles"),
    ("A profile", "/profiles/default"),
    ("Its flow", "/profiles/default?tab=flow"),
    ("Servers", "/servers"),
    ("Servers, searched", "/servers?text=ON"),
    ("A server", "/servers/ON"),
    ("Its tools", "/servers/ON?tab=tools"),
    ("Its history", "/servers/ON?tab=history"),
    ("Reviews", "/reviews"),
    ("A review", "/reviews/1"),
    ("Approvals", "/approvals"),
    ("Fleet", "/fleet"),
    ("Incident", "/incident"),
    ("Acknowledgements", "/incident/OFF"),
    ("Blast radius", "/incident/ON/radius"),
    ("Audit", "/audit"),
    ("Audit, searched", "/audit?server=ON&decision=allowed"),
    ("Lab: the screen", "/lab/screen"),
];

/// Gives a way to time a page. `on` and `off` are two servers.
fn reader(picket: &Picket, [on, off]: [&'static str; 2]) -> impl Fn(&str) -> f64 + use<> {
    let review = "INSERT INTO reviews (server, kind, name, fingerprint, definition, previous, reported_by)
        SELECT DISTINCT ON (server) server, kind, name, 'changed', replace(definition, ' a ', ' any '), definition, '{one}' FROM pins WHERE kind = 'tool'";
    picket.cli(&format!("disconnect {off} --reason benchmark --wait"));
    let uncounted = "SELECT count(*) FROM audit_chains c WHERE seq > (SELECT coalesce(max(seq), 0) FROM audit_counted WHERE chain = id)";
    until("the totals have caught up", || {
        picket.psql(uncounted).success().trim() == "0"
    });
    [review, "VACUUM ANALYZE", "CHECKPOINT"]
        .iter()
        .for_each(|sql| _ = picket.psql(sql).success());
    let (http, api) = (
        Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap(),
        picket.text("api_url").to_owned(),
    );
    let response = RUNTIME
        .block_on(async { http.get(picket.text("console_url")).send().await })
        .unwrap();
    let cookie = response.headers()["set-cookie"]
        .to_str()
        .unwrap()
        .split(';')
        .next()
        .unwrap()
        .to_owned();
    let home = response.headers()["location"].to_str().unwrap().to_owned();
    move |path| {
        let url = format!("{api}{home}{}", path.replace("ON", on).replace("OFF", off));
        let load = || {
            let response = RUNTIME
                .block_on(async { http.get(&url).header("cookie", &cookie).send().await })
                .unwrap();
            assert_eq!(response.status(), 200, "{url}");
            RUNTIME.block_on(response.text()).unwrap()
        };
        1000.0 * seconds(|| until("the page has all its figures", || !load().contains("Counting.")))
    }
}

pub fn run() {
    let examples = Picket::start(tempfile::tempdir().unwrap(), |_| {});
    let agent = examples.client(STATELESS);
    (0..30).for_each(|_| _ = agent.call("cmdb__health_check", json!({})).result());
    examples.audit("", 30);

    let server = changes::server();
    let mut fleet = Fleet::of(changes::registry(1000, 10, &server));
    let (calls, start) = (1_000_000 * 100 / 198 / WRITERS, now() - 30 * DAY);
    flood(&fleet.picket, 0, |call| {
        (call < calls).then(|| start + 30 * DAY * call as i64 / calls as i64)
    });
    fleet.add_simulated_sidecars(SIDECARS);
    // Simulated sidecars reach no server, so their reports are written for them.
    let reports = "INSERT INTO server_health SELECT server, id, entry_fingerprint FROM sidecars, parts, policies WHERE server = ANY (servers) ON CONFLICT DO NOTHING";
    fleet.picket.psql(reports).success();
    let readers = [
        reader(&examples, ["cmdb", "reputation"]),
        reader(&fleet.picket, ["s-1", "s-2"]),
    ];
    fleet.settle(SIDECARS);

    println!("| Page | Examples | Large | Ratio | Large, first visit |\n|---|---|---|---|---|");
    for (name, path) in PAGES {
        let round = |_| {
            std::thread::sleep(Duration::from_millis(100));
            readers.each_ref().map(|time| time(path))
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let [small, large] = [0, 1].map(|side| median(rounds.iter().map(|it| it[side]).collect()));
        println!(
            "| {name} | {small:.1} ms | {large:.1} ms | {:.1} | {:.0} ms |",
            large / small,
            rounds[0][1]
        );
    }
}
