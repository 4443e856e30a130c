use std::io::Write;

use picket_proto::audit::Head;

use super::Spool;

const LIMIT: u64 = 4000;

/// Reads everything after `head`, checking the chain as the control plane would.
fn drain(spool: &Spool, head: &mut Head) -> Vec<String> {
    let (mut place, mut bodies) = (None, Vec::new());
    while head.seq < spool.last() {
        let batch = spool.read(&mut place, head.seq, spool.last().min(head.seq + 3)).unwrap();
        assert_eq!(batch.after, *head);
        for (body, hash) in batch.records {
            *head = head.after(body.as_bytes());
            assert_eq!(head.hash, hash);
            bodies.push(body);
        }
    }
    bodies
}

#[test]
fn every_record_is_shipped_once_across_crashes_rotation_and_pruning() {
    for seed in 0..10 {
        let (mut rng, dir) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut spool = Spool::open(dir.path(), LIMIT).unwrap();
        let (mut written, mut shipped, mut head) = (Vec::new(), Vec::new(), Head::default());
        for step in 0..150 {
            match rng.u8(..12) {
                0 => {
                    let files = std::fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path());
                    let last = files.filter(|path| path.extension().is_some_and(|it| it == "log")).max().unwrap();
                    let torn = format!("{} {{\"torn\":1}}\n", "a".repeat(64));
                    let mut file = std::fs::File::options().append(true).open(last).unwrap();
                    file.write_all(&torn.as_bytes()[..rng.usize(..=torn.len())]).unwrap();
                    spool = Spool::open(dir.path(), LIMIT).unwrap();
                }
                1 => {
                    shipped.extend(drain(&spool, &mut head));
                    spool.prune(head.seq).unwrap();
                }
                _ => {
                    let body = format!("{{\"step\":{step}}}");
                    written.extend(spool.append(&body, false).ok().map(|()| body));
                }
            }
        }
        shipped.extend(drain(&spool, &mut head));
        assert_eq!(shipped, written, "seed {seed}");
    }
}

#[test]
fn a_full_spool_takes_only_outcomes_until_its_records_are_stored() {
    let dir = tempfile::tempdir().unwrap();
    let spool = Spool::open(dir.path(), LIMIT).unwrap();
    assert!((0..100).any(|_| spool.append("{}", false).is_err()));
    spool.append("{}", true).unwrap();
    spool.prune(0).unwrap();
    assert!(spool.append("{}", false).is_err());
    spool.prune(spool.last()).unwrap();
    spool.append("{}", false).unwrap();
    let resent = spool.read(&mut None, 0, spool.last()).unwrap();
    assert!(resent.oldest > 1 && resent.after.seq + 1 == resent.oldest && !resent.records.is_empty());
}

/// Batches and their answers are lost, the sidecar crashes, and the store is restored from backups.
#[test]
fn under_simulation_each_record_is_stored_once_or_falls_in_a_gap_that_a_restore_explains() {
    let (mut gaps, mut resent) = (0, 0);
    for seed in 0..20 {
        let (mut rng, dir) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let (mut spool, mut place) = (Spool::open(dir.path(), LIMIT).unwrap(), None);
        let (mut written, mut told, mut furthest) = (0, 0, 0);
        let (mut store, mut backup) = (Vec::<(Head, String)>::new(), Vec::new());
        let head = |store: &[(Head, String)]| store.last().map(|(head, _)| *head).unwrap_or_default();
        for step in 0.. {
            let is_calm = step >= 300;
            match if is_calm { 10 } else { rng.u8(..40) } {
                0 => (spool, place) = (Spool::open(dir.path(), LIMIT).unwrap(), None),
                1 => backup = store.clone(),
                2 if seed % 2 == 0 => store = backup.clone(),
                3..12 => {
                    spool.prune(told).unwrap();
                    let batch =
                        spool.read(&mut place, told, spool.last() - rng.u64(..=(spool.last() - told).min(12))).unwrap();
                    if is_calm || rng.u8(..4) > 0 {
                        let fresh = batch.beyond(head(&store)).unwrap();
                        if !fresh.records.is_empty() && fresh.after != head(&store) {
                            assert!(seed % 2 == 0 && fresh.after.seq <= furthest, "seed {seed}");
                            gaps += 1;
                        }
                        resent += batch.records.len() - fresh.records.len();
                        store.extend(fresh.records.into_iter().map(|(head, body)| (head, body.to_owned())));
                        furthest = furthest.max(head(&store).seq);
                        told = if is_calm || rng.u8(..4) > 0 { head(&store).seq } else { told };
                    }
                }
                _ => written += u64::from(spool.append(&(written + 1).to_string(), false).is_ok()),
            }
            if is_calm && head(&store).seq == written {
                break;
            }
            assert!(step < 2000, "seed {seed} never caught up");
        }
        assert!(
            store.iter().all(|(head, body)| head.seq.to_string() == *body)
                && store.is_sorted_by(|a, b| a.0.seq < b.0.seq)
        );
        assert!(seed % 2 == 0 || store.len() as u64 == written, "seed {seed}");
    }
    assert!(gaps > 0 && resent > 0);
}
