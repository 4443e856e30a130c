//! Measures a disconnect across a fleet on two replicas, what each stream costs, and the death of a replica.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use picket_e2e::process::{self, Signal};
use picket_e2e::{Fixture, Picket, RUNTIME, Registry, Replica, STATELESS, Value, until};
use picket_sidecar::SimulatedSidecar;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::load::cpu;

const DRILLS: usize = 9;
const SERVERS: usize = 10;

pub struct Fleet {
    _simulated: Vec<DropGuard>,
    second: Replica,
    pub picket: Picket,
}

impl Fleet {
    pub fn new() -> Self {
        let server = Fixture::http(STATELESS);
        Self::of(
            (0..SERVERS)
                .fold(Registry::default(), |registry, number| {
                    registry.untrusted(&format!("s-{number}"), &server)
                })
                .approved(),
        )
    }

    pub fn of(picket: Picket) -> Self {
        getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most))
            .unwrap();
        process::signal(picket.pid("sidecar"), Signal::SIGTERM);
        Self {
            _simulated: Vec::new(),
            second: picket.replica("second", &[]),
            picket,
        }
    }

    fn urls(&self) -> [String; 2] {
        [self.picket.text("grpc_url").into(), self.second.grpc_url.clone()]
    }

    fn memory_kib(&self) -> f64 {
        [self.picket.pid("control_plane"), self.second.process.pid()]
            .map(|pid| process::memory_mib(pid, "RssAnon") * 1024.0)
            .iter()
            .sum()
    }

    /// Until so many are up to date, on replicas that have beaten in the last two seconds.
    pub fn settle(&self, sidecars: usize) {
        let sql = "SELECT count(*) FROM sidecars s JOIN replicas r ON r.id = replica JOIN policies p USING (profile)
                   WHERE r.seen_at > now() - interval '2 seconds' AND policy_number = p.number";
        until("the fleet has settled", || {
            self.picket.psql(sql).success().trim() == sidecars.to_string()
        });
    }

    pub fn add_simulated_sidecars(&mut self, count: usize) {
        self.enrol("default", count);
        self.settle(count);
    }

    pub fn enrol(&mut self, profile: &str, count: usize) {
        let (urls, leave) = (self.urls(), CancellationToken::new());
        let token = self.picket.cli(&format!("fleet token --profile {profile}"));
        let token = token.parse().unwrap();
        let join = async |_| {
            let (sidecar, leave) = (
                Arc::new(SimulatedSidecar::enrol(&urls, &token).await.unwrap()),
                leave.clone(),
            );
            tokio::spawn(leave.run_until_cancelled_owned(async move { sidecar.run(&CancellationToken::new()).await }));
        };
        RUNTIME.block_on(stream::iter(0..count).for_each_concurrent(16, join));
        self._simulated.push(leave.drop_guard());
    }

    /// The median and the worst, for 99% and for all, as cells of a table.
    pub fn drills(&self, sidecars: usize) -> String {
        let drill = |_| {
            self.settle(sidecars);
            std::thread::sleep(Duration::from_secs(1));
            let drill: Value =
                serde_json::from_str(&self.picket.run("incident drill --server s-0 --json").stdout).unwrap();
            assert_eq!(drill["sidecars"], sidecars);
            drill
        };
        let drills: Vec<_> = (0..DRILLS).map(drill).collect();
        let cell = |key: &str| {
            let mut times: Vec<_> = drills.iter().map(|drill| drill[key].as_u64().unwrap()).collect();
            times.sort_unstable();
            format!("{} ms ({})", times[DRILLS / 2], times[DRILLS - 1])
        };
        format!("{} | {}", cell("p99_ms"), cell("all_ms"))
    }

    /// What one disconnect costs the replicas, Postgres and the sidecars, in seconds of CPU.
    fn costs(&self, sidecars: usize) -> String {
        let postgres = self
            .picket
            .read("home/postgres/data/postmaster.pid")
            .lines()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        self.settle(sidecars);
        let parties = [
            vec![self.picket.pid("control_plane"), self.second.process.pid()],
            process::descendants(postgres),
            vec![std::process::id()],
        ];
        let read = || {
            parties
                .each_ref()
                .map(|pids| pids.iter().map(|pid| cpu(Some(*pid))).collect::<Vec<_>>())
        };
        let before = read();
        self.picket.cli("disconnect s-2 --reason benchmark --wait");
        let spent = |(after, before): (Vec<Duration>, Vec<Duration>)| {
            after
                .into_iter()
                .zip(before)
                .map(|(after, before)| after.saturating_sub(before))
                .sum::<Duration>()
        };
        read()
            .into_iter()
            .zip(before)
            .map(|pair| format!("{:.2}", spent(pair).as_secs_f64()))
            .collect::<Vec<_>>()
            .join(" / ")
    }

    fn lose_a_replica(&mut self, sidecars: usize) -> f64 {
        self.settle(sidecars);
        let started = Instant::now();
        self.second.process.stop(Signal::SIGKILL);
        until("all are on the other", || {
            self.picket
                .psql("SELECT count(DISTINCT replica) FROM sidecars")
                .success()
                == "1\n"
        });
        self.picket
            .cli("disconnect s-1 --reason benchmark --wait --timeout 60s");
        started.elapsed().as_secs_f64()
    }
}

pub fn run(sizes: &[usize], processes: Option<usize>) {
    println!(
        "| Sidecars | 99% acknowledged | All | CPU seconds: replicas / Postgres / sidecars | Memory for each stream | A replica dies: all are back and disconnected |\n|---|---|---|---|---|---|"
    );
    for &size in sizes {
        let mut fleet = Fleet::new();
        let before = fleet.memory_kib();
        fleet.add_simulated_sidecars(size);
        let (times, memory) = (fleet.drills(size), (fleet.memory_kib() - before) / size as f64);
        println!(
            "| {size} | {times} | {} | {memory:.0} KiB | {:.1} s |",
            fleet.costs(size),
            fleet.lose_a_replica(size)
        );
    }
    if let Some(size) = processes {
        let mut fleet = Fleet::new();
        let _sidecars: Vec<_> = (0..size)
            .map(|number| {
                fleet
                    .picket
                    .sidecar_of(&fleet.urls().join(","), &format!("own-{number}"), "", &[])
            })
            .collect();
        println!(
            "| {size} real processes | {} | | | {:.1} s |",
            fleet.drills(size),
            fleet.lose_a_replica(size)
        );
    }
}
