//! Measures the time and the memory of a replay.

use std::time::Duration;

use picket_e2e::records::{DAY, now};
use picket_e2e::{Fixture, Picket, Registry, STATELESS, Value, json, parse, process};

use crate::trail::{WRITERS, flood, seconds};

const PERMIT: &str = "permit (principal, action, resource);";
const FORBID: &str = r#"forbid (principal, action, resource) when { context.arguments has ticket && context.arguments.ticket like "INC-7*" };"#;

/// The replay of this change, its seconds, and the most memory that the control plane had meanwhile.
fn replay(picket: &Picket, profile: &Value) -> (Value, f64, f64) {
    let text = picket.registry.clone().profile(profile.clone()).text();
    let mut printed = String::new();
    let mut most: f64 = 0.0;
    let time = std::thread::scope(|threads| {
        let apply = || {
            printed = picket
                .administrator()
                .apply_with("--dry-run --json --replay", text)
                .success()
        };
        let running = threads.spawn(|| seconds(apply));
        while !running.is_finished() {
            most = most.max(process::memory_mib(picket.pid("control_plane"), "RssAnon"));
            std::thread::sleep(Duration::from_millis(50));
        }
        running.join().unwrap()
    });
    (parse(printed.lines().last().unwrap())["replay"].clone(), time, most)
}

pub fn run() {
    let server = Fixture::http(STATELESS);
    for number in 0..30 {
        server.define("tools", Fixture::definition(&format!("tool_{number}"), json!({})));
    }
    let add = |registry: Registry, number| registry.untrusted(&format!("s-{number}"), &server);
    let picket = (0..40).fold(Registry::default(), add).approved();
    let changes = [
        ("A server loses tools", json!({"tools": {"s-0": ["tool_0"]}})),
        (
            "A rule reads each call's arguments",
            json!({"rules": format!("{PERMIT}\n{FORBID}")}),
        ),
    ];
    println!("| Records | Change | Calls | Now refused | Time | The replica's memory |\n|---|---|---|---|---|---|");
    let start = now() - 6 * DAY;
    let mut stored = 0;
    for records in [100_000, 900_000] {
        // Nearly every call has two records.
        let calls = records * 100 / 198 / WRITERS;
        let time = |call: usize| (call < calls).then(|| start + 6 * DAY * call as i64 / calls as i64);
        stored += flood(&picket, stored as usize, time).0;
        picket.psql("VACUUM ANALYZE").success();
        for (name, change) in &changes {
            let (replay, time, memory) = replay(&picket, change);
            assert_eq!(replay["unjudged"], json!({}));
            assert!(!replay["caveats"].to_string().contains("left calls out"));
            let (calls, refused) = (&replay["calls"], &replay["refused"]);
            println!("| {stored} | {name} | {calls} | {refused} | {time:.1} s | {memory:.0} MiB |");
        }
    }
}
