//! Tests of how updates are verified and applied, and of how long leases last.

use picket_proto::policy::{Millis, Target};
use picket_proto::signing::SigningKey;

use super::*;

const HOUR: Millis = 3_600_000;
const NOW: Moment = Moment {
    wall: 100 * HOUR,
    uptime: 5 * HOUR,
};

fn key(seed: u8) -> SigningKey {
    SigningKey::from_seed(&[seed; 32]).unwrap()
}

fn policy_state() -> PolicyState {
    PolicyState::new(vec![key(1).public()], "default".parse().unwrap())
}

fn update(key: &SigningKey, profile: &str, number: u64, disconnects: &[u8], reconnects: &[u8]) -> Update {
    let profile: ProfileName = profile.parse().unwrap();
    let disconnect = |id: &u8| Disconnect {
        id: id.to_string(),
        target: Target::Canary,
        reason: "r".into(),
        by: "b".into(),
        at: Default::default(),
    };
    let policy = Manifest {
        grants: Default::default(),
        profile: profile.clone(),
        number,
        settings: Arc::default(),
        callers: [].into(),
        servers: vec![],
        disconnects: disconnects.iter().map(|id| key.sign(&disconnect(id))).collect(),
    };
    Update {
        policy: Some(key.sign(&policy)),
        lease: Some(key.sign(&Lease {
            profile,
            policy_number: number,
            policy_digest: key.sign(&policy).digest(),
            issued_at: NOW.wall,
            expires_at: NOW.wall + HOUR,
            clocks: vec![NOW.wall; 2],
            sidecars: 1,
        })),
        reconnects: reconnects
            .iter()
            .map(|id| {
                key.sign(&Reconnect {
                    disconnect: id.to_string(),
                    by: "b".into(),
                    at: Default::default(),
                })
            })
            .collect(),
        ..Update::default()
    }
}

#[test]
fn an_unsigned_older_or_foreign_policy_is_refused_whole() {
    let (ours, mut policy_state) = (key(1), policy_state());
    policy_state
        .apply(
            update(&ours, "default", 5, &[1], &[]),
            &[],
            &mut Timeline::new(NOW),
            NOW,
        )
        .unwrap();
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
        (
            Update {
                policy: None,
                ..update(&ours, "default", 5, &[], &[1])
            },
            "another policy",
        ),
        (
            Update {
                policy: None,
                ..update(&ours, "default", 6, &[], &[1])
            },
            "another policy",
        ),
    ] {
        let error = policy_state
            .apply(bad, &[], &mut Timeline::new(NOW), NOW)
            .unwrap_err()
            .to_string();
        assert!(error.contains(why), "{error}");
        assert_eq!((policy_state.number(), policy_state.disconnects().count()), (5, 1));
    }
}

#[test]
fn a_disconnect_stands_until_a_reconnect_names_it() {
    let ours = key(1);
    for seed in 0..20 {
        let (mut rng, mut held, mut expected) = (
            fastrand::Rng::with_seed(seed),
            policy_state(),
            std::collections::BTreeSet::new(),
        );
        for _ in 0..20 {
            let mut some = || (0..rng.u8(..3)).map(|_| rng.u8(..5)).collect::<Vec<_>>();
            let (disconnected, lifted) = (some(), some());
            let number = (held.number() + rng.u64(..4)).saturating_sub(1);
            if number > held.number() {
                held.apply(
                    update(&ours, "default", number, &disconnected, &lifted),
                    &[],
                    &mut Timeline::new(NOW),
                    NOW,
                )
                .unwrap();
                expected.retain(|id| !lifted.contains(id));
                expected.extend(disconnected);
            } else {
                let statements = held.statements();
                held = policy_state();
                held.restore(statements, &[], None, NOW, None).unwrap();
            }
            assert!(
                held.disconnects()
                    .map(|disconnect| disconnect.id.clone())
                    .eq(expected.iter().map(u8::to_string)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn neither_a_restart_nor_a_clock_set_back_extends_a_lease() {
    let mut first = policy_state();
    first
        .apply(
            update(&key(1), "default", 1, &[], &[]),
            &[],
            &mut Timeline::new(NOW),
            NOW,
        )
        .unwrap();
    let lease_deadline = first.lease_deadline.unwrap();
    assert!(!lease_deadline.holds(Moment {
        wall: NOW.wall - HOUR,
        uptime: NOW.uptime + HOUR
    }));
    assert_eq!(
        lease_deadline.correction.time(Moment {
            wall: NOW.wall - HOUR,
            uptime: NOW.uptime + 5
        }),
        NOW.wall + 5
    );

    let saved = SavedLeaseDeadline {
        lease_deadline,
        boot_id: Some("a".into()),
        serial: 1,
    };
    let resumed = |wall: Millis, uptime: Millis, boot_id: &str| {
        let mut second = policy_state();
        second
            .restore(
                first.statements(),
                &[],
                Some(saved.clone()),
                Moment { wall, uptime },
                Some(boot_id),
            )
            .unwrap();
        second.lease_deadline
    };
    assert_eq!(resumed(NOW.wall + 1, NOW.uptime + 1, "a"), Some(lease_deadline));
    assert_eq!(resumed(NOW.wall, NOW.uptime + HOUR, "a"), None);
    assert_eq!(resumed(NOW.wall + HOUR / 4, 0, "b"), None);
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
        let (mut rng, mut policy_state, mut held) = (fastrand::Rng::with_seed(seed), policy_state(), Vec::new());
        for number in 1..10 {
            let wanted: Vec<_> = (0..6)
                .filter(|_| rng.bool())
                .collect::<Vec<u8>>()
                .into_iter()
                .map(|n| (n, rng.bool()))
                .collect();
            let mut offer = update(&key(1), "default", number, &[], &[]);
            let mut manifest: Manifest = signing::unchecked(offer.policy.as_ref().unwrap()).unwrap();
            let member = |(n, unlisted): &(u8, bool)| Member {
                labels: Default::default(),
                varies: Default::default(),
                part: token::digest(part(*n)),
                unlisted: *unlisted,
                extended: false,
                tools: None,
            };
            manifest.servers = wanted.iter().map(member).collect();
            let (signed, lease) = (
                key(1).sign(&manifest),
                signing::unchecked(offer.lease.as_ref().unwrap()).unwrap(),
            );
            offer.lease = Some(key(1).sign(&Lease {
                policy_digest: signed.digest(),
                ..lease
            }));
            offer.policy = Some(signed);
            let sent: Vec<_> = wanted
                .iter()
                .filter(|(n, _)| !held.contains(n))
                .map(|(n, _)| part(*n))
                .collect();
            if !sent.is_empty() {
                let altered: Vec<_> = sent.iter().map(|part| part.replace("untrusted", "trusted")).collect();
                assert!(matches!(
                    policy_state.apply(offer.clone(), &altered, &mut Timeline::new(NOW), NOW),
                    Err(Rejection::MissingPart)
                ));
            }
            policy_state.apply(offer, &sent, &mut Timeline::new(NOW), NOW).unwrap();
            let got = policy_state
                .policy()
                .unwrap()
                .servers
                .iter()
                .map(|server| (server.name.to_string(), server.listed));
            assert!(
                got.eq(wanted.iter().map(|(n, unlisted)| (format!("s{n}"), !unlisted))),
                "seed {seed}"
            );
            held = wanted.iter().map(|(n, _)| *n).collect();
        }
    }
}

/// The network loses, delays, repeats and reorders a stream's updates. The sidecar crashes, reboots and sleeps, and one
/// clock at a time (its own, the replica's or Postgres's) is set at random, either way. The last two also go back together.
#[test]
fn under_simulation_a_sidecar_never_serves_past_the_last_lease_issued_before_a_disconnect() {
    const LEASE: Millis = 10_000;
    let (ours, mut served, mut stale, mut served_with) = (key(1), 0, 0, [0; 3]);
    for seed in 0..150 {
        let (mut rng, mut held, mut network) = (fastrand::Rng::with_seed(seed), policy_state(), Vec::new());
        // `time` is the true one. The skews are the sidecar's, Postgres's and the replica's.
        let (mut time, mut skews, mut number) = (NOW.wall, [0; 3], 1);
        let (mut booted, mut boot_id, mut timeline) = (time, 0, None);
        let (mut disconnected, mut leased_until, mut acknowledged) = (None, 0, false);
        let (wrong, is_shared) = (rng.usize(..3), rng.bool());
        for _ in 0..120 {
            time += rng.i64(0..1500);
            let event = rng.u8(..40);
            let now = |skews: [Millis; 3], booted: Millis| Moment {
                wall: time + skews[0],
                uptime: time - booted,
            };
            let stream = timeline.get_or_insert_with(|| Timeline::new(now(skews, booted)));
            match event {
                0 if disconnected.is_none() => (disconnected, number) = (Some(number + 1), number + 1),
                1 | 2 => number += 1,
                3 if is_shared && wrong > 0 => skews[1..].fill(rng.i64(-90 * HOUR..0)),
                3 | 4 => skews[wrong] = [0, rng.i64(-LEASE..LEASE), rng.i64(-90 * HOUR..90 * HOUR)][rng.usize(..3)],
                5..8 => {
                    let saved = held.lease_deadline.map(|lease_deadline| SavedLeaseDeadline {
                        lease_deadline,
                        boot_id: Some(boot_id.to_string()),
                        serial: 0,
                    });
                    if event == 5 {
                        (booted, boot_id) = (time, boot_id + 1);
                    }
                    let statements = held.statements();
                    held = policy_state();
                    held.restore(statements, &[], saved, now(skews, booted), Some(&boot_id.to_string()))
                        .unwrap();
                    timeline = None;
                }
                // A paused machine, whose uptime misses the pause.
                8 if wrong != 0 => {
                    let pause = rng.i64(0..2 * LEASE);
                    (time, booted) = (time + pause, booted + pause);
                }
                9..20 => {
                    let disconnects: &[u8] = if disconnected.is_some() { &[1] } else { &[] };
                    let update = update(&ours, "default", number, disconnects, &[]);
                    let lease = Lease {
                        issued_at: time,
                        expires_at: time + LEASE,
                        clocks: vec![time + skews[1], time + skews[2]],
                        ..signing::unchecked(update.lease.as_ref().unwrap()).unwrap()
                    };
                    network.push((
                        time,
                        Update {
                            lease: Some(ours.sign(&lease)),
                            ..update
                        },
                    ));
                    leased_until = if disconnected.is_none() {
                        time + LEASE
                    } else {
                        leased_until
                    };
                }
                20..32 if !network.is_empty() => {
                    let newest = network.len() - 1;
                    let (issued, update) = network[if rng.bool() { newest } else { rng.usize(..=newest) }].clone();
                    let (before, now) = (held.number(), now(skews, booted));
                    let result = held.apply(update, &[], stream, now);
                    assert!(held.number() >= before, "seed {seed}");
                    if let (Ok(_), Some(lease_deadline)) = (&result, held.lease_deadline) {
                        let error = lease_deadline.correction.time(now) - time;
                        assert!((issued - time - 1000..=1000).contains(&error), "seed {seed}: {error}");
                    }
                    if stream.is_late || matches!(result, Err(Rejection::Expired)) {
                        timeline = None;
                    }
                }
                _ => {}
            }
            if timeline.is_none() {
                network.clear();
            }
            let now = Moment {
                wall: time + skews[0],
                uptime: time - booted,
            };
            acknowledged |= disconnected.is_some_and(|disconnected| held.number() >= disconnected);
            let serves = held
                .lease_deadline
                .is_some_and(|lease_deadline| lease_deadline.holds(now))
                && held.disconnects().count() == 0;
            assert!(!serves || !acknowledged && time < leased_until, "seed {seed}");
            served += u32::from(serves);
            stale += u32::from(serves && disconnected.is_some());
            served_with[wrong] += u32::from(serves && skews[wrong].abs() > HOUR);
        }
    }
    assert!(served > 500 && stale > 50, "{served} {stale}");
    assert!(served_with.iter().all(|count| *count > 20), "{served_with:?}");
}
