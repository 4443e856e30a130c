//! Postgres fails over or cannot hold a record, and a SIEM refuses one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{LogsService, LogsServiceServer};
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use parking_lot::Mutex;
use picket_e2e::process::{Running, Signal};
use picket_e2e::records::{Scribe, call, now};
use tonic::{Request, Response, Status};

use crate::*;

/// What the manual promises.
const RECOVERY: Duration = Duration::from_secs(15);

fn readiness(picket: &Picket) -> (u16, String) {
    let response = Stream::of(
        Client::builder()
            .build()
            .unwrap()
            .get(format!("{}/readyz", picket.text("api_url"))),
    );
    (response.status(), RUNTIME.block_on(response.response.text()).unwrap())
}

fn behind(cable: &Cable, server: &Fixture) -> Picket {
    Registry::default()
        .untrusted("s", server)
        .env("PICKET_DATABASE_URL", Postgres::url_at(&cable.url))
        .approved()
}

/// Holds a lock until it is dropped.
fn lock(postgres: &Postgres, picket: &Picket, tables: &str) -> impl Drop {
    struct Lock<'a>(&'a Postgres, #[expect(dead_code, reason = "it ends psql")] Running);
    impl Drop for Lock<'_> {
        fn drop(&mut self) {
            self.0
                .sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
        }
    }
    let sql = format!("BEGIN; LOCK {tables}; SELECT pg_sleep(60)");
    let psql = Running::start(
        std::process::Command::new("psql").args([&postgres.url(), "-Xc", &sql]),
        picket.path("lock.log"),
    );
    until("it is locked", || {
        postgres.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1\n"
    });
    Lock(postgres, psql)
}

fn waiting_for_locks(postgres: &Postgres) -> String {
    postgres.sql("SELECT string_agg(application_name, ',') FROM pg_stat_activity WHERE wait_event_type = 'Lock'")
}

#[test]
fn connections_that_go_silent_inside_transactions_are_replaced_and_their_locks_freed() {
    let (postgres, server) = (Postgres::on(None), Fixture::http(STATELESS));
    let cable = Cable::to(&postgres.origin);
    let picket = behind(&cable, &server);
    let client = picket.client(STATELESS);
    let locked = lock(&postgres, &picket, "audit_records, changes");
    client.call("s__echo", json!({})).result();
    std::thread::scope(|threads| {
        let disconnect = threads.spawn(|| picket.run("disconnect s --reason test --wait"));
        until("both are in the middle of a transaction", || {
            ["intake", "api"]
                .iter()
                .all(|job| waiting_for_locks(&postgres).contains(job))
        });
        // A slow query is not taken for a silent one.
        std::thread::sleep(Duration::from_secs(5));
        assert_lacks!(picket.up.log(), "gone silent");

        cable.freeze();
        let started = Instant::now();
        drop(locked);
        until("it says that it is not ready", || readiness(&picket).0 == 503);
        disconnect.join().unwrap().success();
        picket.audit("--decision allowed", 1);
        until("it is ready again", || readiness(&picket).0 == 200);
        assert!(started.elapsed() < RECOVERY, "{:?}", started.elapsed());
    });
    assert_has!(picket.up.log(), "gone silent");
    client.call("s__echo", json!({})).refused_by("disconnect");
    assert_eq!(server.calls().len(), 1);
}

#[test]
fn connections_that_are_left_on_a_read_only_server_move_to_the_new_primary() {
    let (old, server) = (Postgres::on(None), Fixture::http(STATELESS));
    let cable = Cable::to(&old.origin);
    let picket = behind(&cable, &server);
    let new = old.copy();
    old.sql("ALTER SYSTEM SET default_transaction_read_only = on");
    old.sql("SELECT pg_reload_conf()");
    until("it says why it is not ready", || {
        readiness(&picket).1.contains("read-only")
    });
    picket.client(STATELESS).call("s__echo", json!({})).result();
    picket.cli("server list");

    cable.redirect(&new.origin);
    let started = Instant::now();
    picket.cli("disconnect s --reason test --wait");
    picket.audit("--decision allowed", 1);
    until("it is ready again", || readiness(&picket).0 == 200);
    until("it listens there", || {
        new.sql("SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name LIKE 'picket hub %'") == "t\n"
    });
    assert!(started.elapsed() < RECOVERY, "{:?}", started.elapsed());
    picket
        .client(STATELESS)
        .call("s__echo", json!({}))
        .refused_by("disconnect");
}

#[test]
fn a_replica_that_is_cut_off_while_it_holds_the_registrys_lock_holds_up_no_disconnect() {
    let (postgres, server) = (Postgres::on(None), Fixture::http(STATELESS));
    let picket = Registry::default()
        .untrusted("s", &server)
        .env("PICKET_DATABASE_URL", postgres.url())
        .approved();
    let cable = Cable::to(&postgres.origin);
    let _replica = picket.replica("lost", &["--database-url", &Postgres::url_at(&cable.url)]);
    let locked = lock(&postgres, &picket, "changes");
    let _change = Running::start(
        picket.command().args("--dir lost caller token ana".split(' ')),
        picket.path("change.log"),
    );
    until("it has the registry's lock", || {
        waiting_for_locks(&postgres).contains("api")
    });
    cable.cut();
    let started = Instant::now();
    drop(locked);
    picket.cli("disconnect s --reason test --wait");
    assert!(started.elapsed() < RECOVERY, "{:?}", started.elapsed());
}

#[test]
fn a_database_that_is_not_utf8_is_refused_before_anything_is_written() {
    let (postgres, dir) = (Postgres::on(None), tempfile::tempdir().unwrap());
    for encoding in ["latin1", "sql_ascii"] {
        postgres.sql(&format!(
            "CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0"
        ));
        let url = postgres.url().replace("/postgres?", &format!("/{encoding}?"));
        for command in ["serve", "doctor"] {
            let words = [
                command,
                "--database-url",
                &url,
                "--api",
                "127.0.0.1:0",
                "--grpc",
                "127.0.0.1:0",
            ];
            let ran = Ran::of(Picket::command_in(dir.path()).args(words));
            assert!(!ran.ok);
            assert_has!(
                ran.stdout + &ran.stderr,
                encoding.to_uppercase(),
                "createdb --encoding UTF8"
            );
        }
        assert_lacks!(
            Ran::of(std::process::Command::new("pg_dump").arg(url)).success(),
            "CREATE TABLE"
        );
    }
}

/// Arguments as text, since serde_json cannot hold some of them.
fn odd_arguments() -> Vec<String> {
    let deep = format!(r#"{{"deep":{}"needle"{}}}"#, "[".repeat(3000), "]".repeat(3000));
    let others = [
        r#"{"$serde_json::private::RawValue":1,"also":"needle"}"#,
        r#"{"$serde_json::private::Number":"needle"}"#,
        r#"{"nul":"needle\u0000"}"#,
        r#"{"half":"needle\ud800"}"#,
        r#"{"needle":1e400,"long":123456789012345678901234567890}"#,
        r#"{"emoji":"needle 🚀"}"#,
    ];
    others.map(String::from).into_iter().chain([deep]).collect()
}

#[test]
fn no_record_blocks_its_chain_and_odd_arguments_are_shown_as_they_were_sent() {
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).approved();
    let mut scribe = Scribe::enrol(&picket);
    for (n, arguments) in odd_arguments().iter().enumerate() {
        let records = call(&format!("odd-{n}"), now(), json!({"arguments": "HERE"}));
        let kept = format!(r#""bytes":1200,"result":{arguments}"#);
        scribe.write(
            records
                .iter()
                .map(|it| it.replace(r#""HERE""#, arguments).replace(r#""bytes":1200"#, &kept)),
        );
    }
    // Each is spelled out in six bytes, which do not compress.
    let hidden = |n: u32| char::from_u32(1 + (n.wrapping_mul(n).wrapping_mul(2_654_435_761) >> 8) % 31).unwrap();
    let long: String = (0..1000).map(hidden).collect();
    scribe.write(call(
        &long,
        now(),
        json!({"caller": long, "server": long, "decision": "refused", "defence": long}),
    ));
    let nul = json!({"caller": "a\0", "identity": {"name": "a\0", "tenant": null, "groups": ["\0"]}});
    scribe.write(call("nul", now(), nul));
    for (id, time) in [("never", i64::MAX - 3), ("ever", i64::MIN)] {
        scribe.write(call(id, time, json!({})));
    }
    let unreadable = [
        "",
        "\0",
        "{\"decision\":\0}",
        "\u{1}hex:00",
        "a\n\\.\nb",
        "\\.",
        r#"{"decision":{"time":1e99}}"#,
    ];
    scribe.write(unreadable.map(String::from));
    scribe.write(call("last", now(), json!({})));

    assert_eq!(picket.cli("audit search --since 1m --json").lines().count(), 12);
    assert_has!(
        picket.cli("audit verify"),
        "The trail is whole",
        "no search finds them: 7"
    );
    let found = picket.cli("audit search --containing needle --json");
    let report = picket.cli("incident report s --since 1m --json");
    for (n, arguments) in odd_arguments().iter().enumerate() {
        for text in [&found, &report] {
            assert_has!(
                text,
                format!(r#""arguments":{arguments}"#),
                format!(r#""result":{arguments}"#)
            );
        }
        assert_has!(picket.cli(&format!("audit search --id odd-{n}")), arguments);
    }
    assert_has!(report, "cannot be read, and so are not listed: 7");
    for words in [
        "incident report s --since 1m --format csv",
        "audit count",
        "report scopes",
        "posture",
    ] {
        picket.cli(words);
    }
    let signed_in = Stream::of(
        Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap()
            .get(picket.text("console_url")),
    );
    let cookies = signed_in.response.headers().get_all("set-cookie").iter();
    let cookies: Vec<_> = cookies
        .map(|it| it.to_str().unwrap().split(';').next().unwrap())
        .collect();
    let home = [
        picket.text("api_url"),
        signed_in.response.headers()["location"].to_str().unwrap(),
    ]
    .concat();
    for path in ["audit".into(), "audit?export=json".into()]
        .into_iter()
        .chain((0..7).map(|n| format!("audit/odd-{n}")))
    {
        let request = Client::builder().build().unwrap().get(format!("{home}/{path}"));
        let page = Stream::of(request.header("cookie", cookies.join("; ")));
        assert_has!(RUNTIME.block_on(page.response.text()).unwrap(), "needle");
    }
}

/// Refuses whatever holds a marker, while it is picky.
#[derive(Default)]
struct PickySiem {
    is_lenient: Mutex<bool>,
    uids: Mutex<Vec<String>>,
    /// What came of the log of changes.
    actions: Mutex<Vec<LogRecord>>,
}

#[tonic::async_trait]
impl LogsService for PickySiem {
    async fn export(
        &self,
        request: Request<ExportLogsServiceRequest>,
    ) -> Result<Response<ExportLogsServiceResponse>, Status> {
        let scopes = request
            .into_inner()
            .resource_logs
            .into_iter()
            .flat_map(|it| it.scope_logs);
        let logs: Vec<_> = scopes.flat_map(|it| it.log_records).collect();
        for (marker, refusal) in [
            ("INVALID", Status::invalid_argument("no")),
            ("CRASHES", Status::unavailable("no")),
        ] {
            if !*self.is_lenient.lock() && format!("{logs:?}").contains(marker) {
                return Err(refusal);
            }
        }
        let is_action = |log: &LogRecord| {
            attribute(&log.attributes, "log.record.uid")
                .unwrap()
                .starts_with("log/")
        };
        let (actions, logs): (Vec<_>, Vec<_>) = logs.into_iter().partition(is_action);
        self.actions.lock().extend(actions);
        let uids = logs.iter().map(|log| {
            attribute(&log.attributes, "log.record.uid")
                .unwrap()
                .split_once("made-up/")
                .unwrap()
                .1
                .into()
        });
        self.uids.lock().extend(uids);
        Ok(Response::new(ExportLogsServiceResponse::default()))
    }
}

/// Returns it with its URL.
fn picky_siem() -> (Arc<PickySiem>, String) {
    let siem = Arc::<PickySiem>::default();
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let service = LogsServiceServer::from_arc(siem.clone()).max_decoding_message_size(20_000);
    let server = tonic::transport::Server::builder().add_service(service);
    RUNTIME.spawn(async {
        server
            .serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener))
            .await
    });
    (siem, url)
}

#[test]
fn the_siem_gets_each_action_of_the_operators_once_and_one_that_it_refuses_holds_nothing_up() {
    let (siem, url) = picky_siem();
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).approved();
    picket.cli("disconnect s --reason INVALID");
    let _replicas = ["second", "third"].map(|name| picket.replica(name, &["--siem-endpoint", &url]));
    let token = picket.cli("caller token ana");
    picket.cli("reconnect s");

    let of_event = |event: &str| -> Vec<_> {
        let actions = siem.actions.lock();
        actions.iter().filter(|log| log.event_name == event).cloned().collect()
    };
    let values = |key: &str| -> Vec<_> {
        let value = |log: &LogRecord| attribute(&log.attributes, key).unwrap().to_owned();
        of_event("picket.action").iter().map(value).collect()
    };
    until("the last has come", || {
        values("picket.action").contains(&"reconnect".into())
    });
    assert_has!(values("picket.action").join(" "), "approve", "give-token");
    assert_lacks!(format!("{:?}", siem.actions.lock()), "INVALID", token.trim());
    assert_eq!(of_event("picket.undelivered").len(), 1);

    *siem.is_lenient.lock() = true;
    until("nothing waits", || {
        picket
            .psql("UPDATE unforwarded_changes SET try_at = now() - interval '1 minute' WHERE try_at IS NOT NULL")
            .success();
        picket.psql("SELECT count(*) FROM unforwarded_changes").success() == "0\n"
    });
    let id = |uid: &String| uid.rsplit('/').next().unwrap().parse::<i64>().unwrap();
    let mut sent: Vec<_> = values("log.record.uid").iter().map(id).collect();
    sent.sort_unstable();
    let logged = picket.psql("SELECT id FROM changes ORDER BY id").success();
    assert_eq!(
        sent,
        Vec::from_iter(logged.lines().map(|id| id.parse::<i64>().unwrap()))
    );
    assert_has!(format!("{:?}", of_event("picket.action")), "INVALID");
}

#[test]
fn a_record_that_the_siem_always_refuses_is_set_aside_and_announced_and_goes_once_it_is_taken() {
    let ((siem, url), hook, picket) = (picky_siem(), Hook::start(), Registry::default().up());
    let text = |n: u32| match n {
        10 => "INVALID".into(),
        20 => "CRASHES".into(),
        30 => "x".repeat(30_000),
        _ => "x".repeat(500),
    };
    let refusal = |n: u32| json!({"decision": "refused", "defence": "rules", "arguments": {"text": text(n)}});
    Scribe::enrol(&picket).write((1..=100).flat_map(|n| call(&n.to_string(), now(), refusal(n))));
    let mut replica = picket.replica("second", &["--siem-endpoint", &url, "--webhook-url", &hook.url]);
    let expected = (1..=100).map(|n| {
        if [10, 20, 30].contains(&n) {
            format!("{n}/undelivered")
        } else {
            n.to_string()
        }
    });
    until("the last has come", || siem.uids.lock().len() >= 100);
    assert_eq!(*siem.uids.lock(), Vec::from_iter(expected));
    hook.heard("siem.rejected");
    assert_has!(replica.process.log(), "made-up/10, which is set aside");

    *siem.is_lenient.lock() = true;
    picket
        .psql("UPDATE audit_set_aside SET try_at = now() - interval '1 minute'")
        .success();
    until("two have gone after all", || {
        picket.psql("SELECT seq FROM audit_set_aside").success() == "30\n"
    });
    assert!(
        ["10", "20"]
            .iter()
            .all(|uid| siem.uids.lock().contains(&uid.to_string()))
    );
    replica.process.stop(Signal::SIGTERM);
}
