//! The audit trail at rest: verifying, searching, expiring and forwarding it.

use std::collections::BTreeSet;

use picket_e2e::process::{Running, Signal};
use picket_e2e::records::{DAY, Scribe, call, now};

use crate::*;

/// One call a day, for the last 60.
fn two_months(picket: &Picket) -> Scribe {
    let mut scribe = Scribe::enrol(picket);
    scribe.write((0..60).flat_map(|day| {
        call(
            &format!("day-{day}"),
            now() - (60 - day) * DAY,
            json!({"arguments": {"day": day}}),
        )
    }));
    scribe
}

#[test]
fn verify_finds_what_someone_with_the_database_has_done() {
    let picket = Registry::default().up();
    let mut scribe = two_months(&picket);
    let tables = ["audit_records", "audit_spans", "audit_chains"];
    let copy = |name: &str| {
        tables
            .map(|table| format!("CREATE TABLE {name}_{table} AS TABLE {table};"))
            .concat()
    };
    let put_back = |name: &str| {
        tables
            .map(|it| format!("TRUNCATE {it}; INSERT INTO {it} OVERRIDING SYSTEM VALUE TABLE {name}_{it};"))
            .concat()
    };
    picket.psql(&copy("early")).success();
    scribe.write(call("last", now(), json!({})));
    picket.psql(&copy("good")).success();
    picket.write("checkpoint.json", picket.cli("audit checkpoint"));
    assert_has!(
        picket.cli("audit verify --checkpoint checkpoint.json"),
        "The trail is whole",
        "122"
    );

    let rehash = "UPDATE audit_records r SET hash = sha256((SELECT hash FROM audit_records WHERE seq = 121) || int8send(seq) || convert_to(body, 'UTF8')) WHERE seq = 122";
    for (sql, finding) in [
        (
            "UPDATE audit_records SET body = replace(body, 'ana', 'bob') WHERE seq = 41",
            "record 41: altered",
        ),
        (
            "UPDATE audit_records SET server = 'another' WHERE seq = 41",
            "record 41: altered",
        ),
        (
            "UPDATE audit_records SET terms = '{}' WHERE seq = 41",
            "record 41: altered",
        ),
        (
            "UPDATE audit_records SET at = at - interval '1 hour' WHERE seq = 41",
            "rewritten",
        ),
        ("DELETE FROM audit_records WHERE seq = 41", "record 41: removed"),
        (
            "UPDATE audit_records SET seq = 83 - seq WHERE seq IN (41, 42)",
            "out of order",
        ),
        (
            "DELETE FROM audit_records WHERE seq > 120; UPDATE audit_chains SET seq = 120",
            "121 to 122: the tail has been cut",
        ),
        (
            "DELETE FROM audit_records WHERE seq > 120; UPDATE audit_chains SET statement = NULL",
            "the tail has been cut",
        ),
        (
            &format!("UPDATE audit_records SET body = replace(body, '1200', '1') WHERE seq = 122; {rehash}"),
            "rewritten",
        ),
        (
            "INSERT INTO audit_records SELECT * FROM audit_records WHERE seq = 41",
            "record 41: added",
        ),
        (
            "DELETE FROM audit_spans WHERE last_at < now() - interval '30 days'; DELETE FROM audit_records WHERE seq < 40",
            "removed",
        ),
        ("UPDATE audit_chains SET sidecar = 'sc-another'", "not this registry's"),
        (
            "SELECT audit_open_week('1969-12-22Z'); INSERT INTO audit_records SELECT chain, seq, '1969-12-23Z', now(), hash, body FROM audit_records WHERE seq = 41",
            "record 41: ",
        ),
        ("DELETE FROM audit_chains", "a seal is missing"),
        (
            r#"INSERT INTO audit_horizon VALUES (true, '{"before":9999999999999}', ''); DELETE FROM audit_records"#,
            "removed",
        ),
    ] {
        picket.psql(sql).success();
        let ran = picket.run("audit verify");
        assert!(!ran.ok && ran.stdout.contains(finding), "{sql}: {ran:?}");
        picket.psql(&put_back("good")).success();
    }
    for sql in [put_back("early"), format!("TRUNCATE {}", tables.join(", "))] {
        picket.psql(&sql).success();
        picket.cli("audit verify");
        let ran = picket.run("audit verify --checkpoint checkpoint.json");
        assert!(
            !ran.ok && ran.stdout.contains("to 122: the tail has been cut"),
            "{ran:?}"
        );
    }
    picket.write("edited.json", picket.read("checkpoint.json").replace(":122", ":120"));
    assert_has!(
        picket.run("audit verify --checkpoint edited.json").failure(),
        "edited.json",
        "has been altered"
    );

    picket
        .psql(&(put_back("good") + "UPDATE audit_chains SET signature = ''"))
        .success();
    scribe.write(call("later", now(), json!({})));
    picket.psql("DELETE FROM audit_spans WHERE signature = ''").success();
    assert_has!(picket.run("audit verify").stdout, "not this registry's");
}

#[test]
fn records_that_both_sides_have_lost_are_a_named_gap_and_a_long_trail_is_checked_in_parts() {
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).approved();
    let mut scribe = Scribe::enrol(&picket);
    (0..7).for_each(|_| scribe.write((0..10_000).map(|_| "{}".into())));
    scribe.batch(call("lost", now(), json!({})));
    scribe.write(call("kept", now(), json!({})));
    let ran = picket.run("audit verify");
    assert!(
        !ran.ok && ran.stdout.contains("records 70001 to 70002: a gap") && ran.stdout.contains("checked: 70002"),
        "{ran:?}"
    );
    assert_eq!(
        picket.rows("audit verify --allow-gaps")[0]["flaws"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_has!(picket.cli("incident report s --since 1h"), "2 records were lost");
}

#[test]
fn every_gap_and_every_loss_that_a_sidecar_tells_of_fails_the_check_and_is_in_the_report() {
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).approved();
    let mut scribe = Scribe::enrol(&picket);
    let state = |id: &str, defence: &str, is_lost: bool| {
        let more = json!({"method": "picket/state", "decision": "refused", "defence": defence, "arguments": {"recordsLost": is_lost}});
        call(id, now(), more)
    };
    scribe.write(
        [
            state("harmless", "audit", false),
            state("a-client-sent-it", "protocol", true),
        ]
        .concat(),
    );
    assert_has!(picket.cli("audit verify"), "The trail is whole");
    scribe.write(state("lost", "audit", true));
    let ran = picket.run("audit verify");
    assert!(
        !ran.ok
            && ran
                .stdout
                .contains("record 3: the sidecar says that it may have lost records"),
        "{ran:?}"
    );

    for id in ["first", "second"] {
        scribe.batch(call("damaged", now(), json!({})));
        scribe.write(call(id, now(), json!({})));
    }
    let named = [
        "record 3: the sidecar says",
        "records 4 to 5: a gap",
        "records 8 to 9: a gap",
    ];
    for text in [
        picket.cli("audit verify --allow-gaps"),
        picket.cli("incident report s --since 1h"),
    ] {
        named.iter().for_each(|flaw| assert_has!(text, flaw));
        assert_lacks!(text, "is whole");
    }
    // More losses than one span's list holds must not hide what cannot be allowed.
    scribe.write((0..30).flat_map(|n| [state("lost", "audit", true), call(&n.to_string(), now(), json!({}))].concat()));
    picket
        .psql("UPDATE audit_records SET caller = 'bob' WHERE call_id = '29'")
        .success();
    picket.run("audit verify --allow-gaps").failure();
}

#[test]
fn what_was_reported_of_an_abandoned_chain_is_a_gap_and_no_backlog() {
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).approved();
    let mut sidecar = picket.sidecar("own", "", &[]);
    let backlog = || {
        picket
            .rows("fleet list")
            .iter()
            .map(|row| row["backlog"].as_u64().unwrap())
            .sum::<u64>()
    };
    sidecar.client(STATELESS).call("s__echo", json!({})).result();
    picket.audit("", 1);
    picket
        .psql("ALTER TABLE audit_chains ADD CONSTRAINT stop CHECK (seq <= 2)")
        .success();
    sidecar.client(STATELESS).call("s__echo", json!({})).result();
    until("it has reported the second call", || {
        picket.cli("caller token someone");
        backlog() == 2
    });
    sidecar.process.stop(Signal::SIGKILL);
    std::fs::remove_dir_all(picket.path("own/spool")).unwrap();
    picket.psql("ALTER TABLE audit_chains DROP CONSTRAINT stop").success();

    let _sidecar = picket.sidecar("own", "", &[]);
    until("nothing is awaited", || backlog() == 0);
    let ran = picket.run("audit verify");
    assert!(!ran.ok && ran.stdout.contains("records 3 to 4: a gap"), "{ran:?}");
    picket.cli("audit verify --allow-gaps");
    assert_has!(
        picket.cli("incident report s --since 1h"),
        "records 3 to 4: a gap",
        "2 records were lost"
    );
}

#[test]
fn a_replica_with_a_shorter_retention_or_none_drops_nothing_that_another_keeps() {
    let picket = Registry::default().env("PICKET_AUDIT_RETENTION_DAYS", 1000).up();
    Scribe::enrol(&picket).write(
        [900, 500, 30]
            .into_iter()
            .flat_map(|age| call(&age.to_string(), now() - age * DAY, json!({}))),
    );
    // A sweep that removes this week has also passed the records over.
    let swept = |picket: &Picket, name: &str, arguments: &[&str]| {
        picket.psql("SELECT audit_open_week('2001-01-01Z')").success();
        let mut replica = picket.replica(name, arguments);
        replica.process.wait_for("it has swept", |it| {
            it.log().contains("removed the audit records").then_some(())
        });
        assert_eq!(picket.rows("audit search --until 1d").len(), 3, "{name}");
    };
    let mut picket = picket;
    picket.registry = Registry::default();
    swept(&picket, "shorter", &["--audit-retention-days", "7"]);
    swept(&picket, "none", &[]);
}

#[test]
fn retention_drops_whole_weeks_and_the_rest_still_verifies() {
    let picket = Registry::default().up();
    two_months(&picket);
    picket.write("checkpoint.json", picket.cli("audit checkpoint"));
    let mut stale = Scribe::enrol(&picket);
    stale.write(call("stale", now() - 50 * DAY, json!({})));
    let _replica = picket.replica("second", &["--audit-retention-days", "21"]);
    until("old weeks are gone", || {
        picket.rows("audit search --id day-0").is_empty()
    });
    assert!((20..=28).contains(&picket.rows("audit search").len()));
    stale.write(call("fresh", now(), json!({})));
    assert_has!(
        picket.cli("audit verify --checkpoint checkpoint.json"),
        "The trail is whole",
        "removed for their age"
    );
    picket
        .psql("DELETE FROM audit_records WHERE at = (SELECT min(at) FROM audit_records)")
        .success();
    assert_has!(picket.run("audit verify").stdout, ": removed");
}

#[test]
fn calls_are_found_by_time_and_argument_counted_and_followed() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().untrusted("s", &server).approved();
    let mut scribe = two_months(&picket);
    let refused = json!({"server": "t", "caller": "bob", "decision": "refused", "defence": "egress", "arguments": {"to": "Zoë@web-01.example.com"}});
    scribe.write(
        call("rare", now() - 5000, refused)
            .into_iter()
            .map(|body| body.replace("web", r"\u0077eb")),
    );
    scribe.write(call(
        "asked",
        now() - 4000,
        json!({"decision": "refused", "defence": "approvals"}),
    ));
    scribe.write(call("asked", now() - 3000, json!({})));
    scribe.write((0..2500).flat_map(|n| {
        call(
            &format!("n-{n}"),
            now(),
            json!({"arguments": {"to": "example.com.01-web"}}),
        )
    }));
    let ids = |filters: &str| {
        picket
            .rows(&format!("audit search {filters}"))
            .iter()
            .map(|row| row["id"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };

    for filters in [
        "--argument WEB-01.example.com",
        "--containing ë@we",
        "--containing eb-0",
        "--caller bob",
        "--defence egress",
        "--decision refused",
    ] {
        assert_eq!(ids(filters), ["rare"], "{filters}");
    }
    assert_eq!(ids("--argument 17"), ["day-17"]);
    assert_eq!(ids("--since 60h --until 1h"), ["day-59", "day-58"]);
    assert_eq!(
        ids("--tool echo --limit 9999")
            .into_iter()
            .collect::<BTreeSet<_>>()
            .len(),
        2562
    );
    assert_has!(
        picket.run("audit search --since 01/02/2026").failure(),
        "not one clear time",
        "how long ago"
    );
    assert_has!(picket.run("audit search --defence egres").failure(), "expected one of");
    assert_eq!(
        picket.rows("audit count --since 1h"),
        [
            json!({"server": "s", "defence": null, "calls": 2501}),
            json!({"server": "t", "defence": "egress", "calls": 1})
        ]
    );

    let mut following = Running::start(
        picket
            .command()
            .args("audit search --follow --limit 1 --json --server s".split(' ')),
        picket.path("follow.log"),
    );
    following.wait_for("it shows the newest", |it| it.log().contains("n-2499").then_some(()));
    picket
        .client(STATELESS)
        .call("s__echo", json!({"text": "live"}))
        .result();
    Scribe::enrol(&picket).write(call("backlog", now() - DAY, json!({})));
    following.wait_for("it shows both", |it| {
        (it.log().contains("live") && it.log().contains("backlog")).then_some(())
    });
    picket.kill_control_plane();
    picket
        .client(STATELESS)
        .call("s__echo", json!({"text": "meanwhile"}))
        .result();
    let _serving = picket.serve(&[]);
    following.wait_for("it goes on", |it| it.log().contains("meanwhile").then_some(()));
    assert_eq!(following.log().lines().filter(|line| line.starts_with('{')).count(), 4);
}

#[test]
fn forwarding_resumes_from_its_cursor_after_an_outage_and_on_another_replica() {
    let (picket, collector) = (Registry::default().up(), Collector::start());
    let (mut scribe, cable) = (two_months(&picket), Cable::to(&collector.url));
    let ids = || {
        let logs = collector.kept.logs.lock();
        logs.iter()
            .filter(|log| log.event_name != "picket.action")
            .map(|log| {
                attribute(&log.attributes, "log.record.uid")
                    .unwrap()
                    .rsplit('/')
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap()
            })
            .collect::<Vec<u64>>()
    };
    let mut first = picket.replica("first", &["--siem-endpoint", &cable.url]);
    until("the past has gone", || {
        ids().len() == 120 && picket.psql("SELECT max(forwarded) FROM audit_chains").success() == "120\n"
    });
    cable.cut();
    scribe.write(
        (0..1500)
            .flat_map(|n| {
                call(
                    &format!("n-{n}"),
                    now(),
                    json!({"arguments": {"text": "x ".repeat(1000)}}),
                )
            })
            .take(1500),
    );
    first.process.wait_for("it has failed", |it| {
        it.log().contains("waiting for the SIEM").then_some(())
    });
    first.process.stop(Signal::SIGKILL);

    let _both = ["second", "third"].map(|name| picket.replica(name, &["--siem-endpoint", &collector.url]));
    scribe.write(call("last", now(), json!({"decision": "refused", "defence": "egress"})));
    until("the rest has gone", || ids().len() >= 1621);
    let mut ids = ids();
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(1..=1621));
    assert!(
        collector
            .kept
            .logs
            .lock()
            .iter()
            .any(|log| attribute(&log.attributes, "picket.defence") == Some("egress"))
    );
}
