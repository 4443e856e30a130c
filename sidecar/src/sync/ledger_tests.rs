use picket_proto::signing::SigningKey;

use super::*;

const HOUR: Millis = 3_600_000;
const NOW: Moment = Moment { wall: 100 * HOUR, uptime: 5 * HOUR };

fn key(seed: u8) -> SigningKey {
    SigningKey::from_seed(&[seed; 32]).unwrap()
}

fn ledger() -> Ledger {
    Ledger::new(key(1).public(), "default".parse().unwrap())
}

fn update(key: &SigningKey, profile: &str, number: u64, disconnects: &[u8], reconnects: &[u8]) -> Update {
    let profile: ProfileName = profile.parse().unwrap();
    let server = "s".parse::<picket_proto::names::ServerName>().unwrap();
    let disconnect =
        |id: &u8| Disconnect { id: id.to_string(), server: server.clone(), reason: "r".into(), by: "b".into(), at: 0 };
    let policy = Manifest {
        profile: profile.clone(),
        number,
        settings: Arc::default(),
        callers: [].into(),
        servers: vec![],
        disconnects: disconnects.iter().map(|id| key.sign(&disconnect(id))).collect(),
    };
    Update {
        token_key: None,
        rulings: vec![],
        parts: vec![],
        policy: Some(key.sign(&policy)),
        lease: Some(key.sign(&Lease {
            profile,
            policy_number: number,
            issued_at: NOW.wall,
            expires_at: NOW.wall + HOUR,
            sidecars: 1,
        })),
        reconnects: reconnects
            .iter()
            .map(|id| key.sign(&Reconnect { disconnect: id.to_string(), by: "b".into(), at: 0 }))
            .collect(),
    }
}

#[test]
fn an_unsigned_older_or_foreign_policy_is_refused_whole() {
    let (ours, mut ledger) = (key(1), ledger());
    ledger.apply(update(&ours, "default", 5, &[1], &[]), &[], NOW).unwrap();
    let mut altered = update(&ours, "default", 6, &[], &[1]);
    altered.policy.as_mut().unwrap().statement.push(' ');
    let forged_lift = Update {
        reconnects: update(&key(2), "default", 6, &[], &[1]).reconnects,
        ..update(&ours, "default", 6, &[], &[])
    };
    for (bad, why) in [
        (altered, "not signed"),
        (forged_lift, "not signed"),
        (update(&key(2), "default", 6, &[], &[1]), "not signed"),
        (update(&ours, "default", 4, &[], &[1]), "no newer"),
        (update(&ours, "default", 5, &[], &[1]), "no newer"),
        (update(&ours, "other", 6, &[], &[1]), "not this sidecar's"),
        (Update { policy: None, ..update(&ours, "default", 6, &[], &[1]) }, "another policy"),
    ] {
        let error = ledger.apply(bad, &[], NOW).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
        assert_eq!((ledger.number(), ledger.disconnects().count()), (5, 1));
    }
}

#[test]
fn a_disconnect_stands_until_a_reconnect_names_it() {
    let ours = key(1);
    for seed in 0..20 {
        let (mut rng, mut held, mut expected) =
            (fastrand::Rng::with_seed(seed), ledger(), std::collections::BTreeSet::new());
        for _ in 0..20 {
            let mut some = || (0..rng.u8(..3)).map(|_| rng.u8(..5)).collect::<Vec<_>>();
            let (cut, lifted) = (some(), some());
            let number = (held.number() + rng.u64(..4)).saturating_sub(1);
            if number > held.number() {
                held.apply(update(&ours, "default", number, &cut, &lifted), &[], NOW).unwrap();
                expected.retain(|id| !lifted.contains(id));
                expected.extend(cut);
            } else {
                let statements = held.statements();
                held = ledger();
                held.restore(statements, &[], None, NOW, None).unwrap();
            }
            assert!(held.disconnects().map(|it| it.id.clone()).eq(expected.iter().map(u8::to_string)), "seed {seed}");
        }
    }
}

#[test]
fn neither_a_restart_nor_a_clock_set_back_extends_a_lease() {
    let mut first = ledger();
    first.apply(update(&key(1), "default", 1, &[], &[]), &[], NOW).unwrap();
    let term = first.term.unwrap();
    assert!(!term.holds(Moment { wall: NOW.wall - HOUR, uptime: NOW.uptime + HOUR }));
    assert_eq!(term.time(Moment { wall: NOW.wall - HOUR, uptime: NOW.uptime + 5 }), NOW.wall + 5);

    let saved = SavedTerm { term, boot_id: Some("a".into()), saved_at: NOW.wall, saved_at_uptime: NOW.uptime };
    let resumed = |wall: Millis, uptime: Millis, boot_id: &str| {
        let mut second = ledger();
        second.restore(first.statements(), &[], Some(saved.clone()), Moment { wall, uptime }, Some(boot_id)).unwrap();
        second.term
    };
    assert_eq!(resumed(NOW.wall + 1, NOW.uptime + 1, "a"), Some(term));
    assert_eq!(resumed(NOW.wall, NOW.uptime + HOUR, "a"), None);
    assert_eq!(resumed(NOW.wall + HOUR / 4, 0, "b").unwrap().uptime, HOUR * 3 / 4);
    assert_eq!(resumed(NOW.wall - 1, 0, "b"), None);
}

#[test]
fn a_policy_is_put_together_from_the_parts_held_and_sent_and_an_altered_part_is_refused() {
    let entry =
        r#"{"destination":{"remote":{"url":""}},"trust":"untrusted","remember":false,"mayReceive":[],"requests":[]}"#;
    let part = |n: u8| {
        format!(r#"{{"name":"s{n}","standing":"approved","listed":true,"entry":{entry},"timeoutSeconds":1,"pins":[]}}"#)
    };
    for seed in 0..20 {
        let (mut rng, mut ledger, mut held) = (fastrand::Rng::with_seed(seed), ledger(), Vec::new());
        for number in 1..10 {
            let wanted: Vec<_> =
                (0..6).filter(|_| rng.bool()).collect::<Vec<u8>>().into_iter().map(|n| (n, rng.bool())).collect();
            let mut offer = update(&key(1), "default", number, &[], &[]);
            let mut manifest: Manifest = key(1).public().open(offer.policy.as_ref().unwrap()).unwrap();
            let member =
                |(n, unlisted): &(u8, bool)| Member { part: token::digest(part(*n)), unlisted: *unlisted, tools: None };
            manifest.servers = wanted.iter().map(member).collect();
            offer.policy = Some(key(1).sign(&manifest));
            let sent: Vec<_> = wanted.iter().filter(|(n, _)| !held.contains(n)).map(|(n, _)| part(*n)).collect();
            if !sent.is_empty() {
                let altered: Vec<_> = sent.iter().map(|part| part.replace("untrusted", "trusted")).collect();
                assert!(matches!(ledger.apply(offer.clone(), &altered, NOW), Err(Rejection::MissingPart)));
            }
            ledger.apply(offer, &sent, NOW).unwrap();
            let got = ledger.policy().unwrap().servers.iter().map(|server| (server.name.to_string(), server.listed));
            assert!(got.eq(wanted.iter().map(|(n, unlisted)| (format!("s{n}"), !unlisted))), "seed {seed}");
            held = wanted.iter().map(|(n, _)| *n).collect();
        }
    }
}
