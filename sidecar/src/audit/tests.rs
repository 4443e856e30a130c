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
                    let last = files.filter(|path| path.extension().unwrap() == "log").max().unwrap();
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
