//! Measures a call made directly, through nginx as a plain proxy, and through the sidecar with every
//! defence on, in turns within one run. `docs/performance.md` explains the table.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a benchmark that cannot run should stop")]

mod changes;
mod console;
mod fleet;
mod load;
mod scanners;
mod tokens;
mod trail;
mod upstream;

use std::process::Command;
use std::time::Duration;

use clap::Parser;
use load::{Load, Sample};
use picket_e2e::process::{self, Running};
use picket_e2e::{Client, ERAS, Picket, Ran, Registry, free_address, json, until};

/// The proxy has one core; the load and the server share the other.
const PROXY_CORE: &str = "1";
const LOAD_CORE: &str = "0";

#[derive(Parser)]
struct Options {
    /// Turns for each path; the table gives medians
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// The length of one turn
    #[arg(long, default_value_t = 500)]
    milliseconds: u64,
    #[arg(long, default_values_t = [1, 16])]
    connections: Vec<usize>,
    /// The sizes of result, in KiB
    #[arg(long, default_values_t = [1, 64])]
    kib: Vec<usize>,
    /// Measure how the scanners grow with their input, in place of calls
    #[arg(long)]
    scanners: bool,
    /// Measure how long a change takes to reach a sidecar, in place of calls
    #[arg(long)]
    changes: bool,
    /// Measure what a caller's JWT adds to a call
    #[arg(long)]
    tokens: bool,
    /// Measure a disconnect across fleets of these sizes
    #[arg(long, num_args = 0.., default_missing_values = ["100", "1000", "10000"], value_name = "SIDECARS")]
    fleet: Vec<usize>,
    /// Measure a disconnect across this many real sidecar processes
    #[arg(long, value_name = "SIDECARS")]
    processes: Option<usize>,
    /// Measure audit intake beside COPY, and a disconnect while intake is saturated
    #[arg(long)]
    intake: bool,
    /// Measure searches and the incident report over a million records, and then this many millions
    #[arg(long, value_name = "MILLIONS")]
    search: Option<usize>,
    /// Measure the console's pages with the examples, and with 1,000 servers, 10,000 sidecars and a million records
    #[arg(long)]
    console: bool,
}

fn pin(pid: u32, core: &str) {
    Ran::of(Command::new("taskset").args(["-apc", core, &pid.to_string()])).success();
}

fn nginx(picket: &Picket, upstream: &str) -> (Running, String) {
    let address = free_address();
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;")).join(" ");
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
           access_log off; keepalive_requests 100000000; {temporary}
           upstream mcp {{ server {upstream}; keepalive 64; keepalive_requests 100000000; }}
           server {{
             listen {address};
             location / {{
               proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection '';
               proxy_buffer_size 128k; proxy_buffers 4 128k;
             }}
           }}
         }}"
    );
    std::fs::write(picket.path("nginx.conf"), config).unwrap();
    let mut command = Command::new("nginx");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(picket.path(""));
    let mut nginx = Running::start(&mut command, picket.path("nginx.log"));
    nginx.wait_for("nginx listens", |_| std::net::TcpStream::connect(&address).ok());
    (nginx, address)
}

fn median(samples: &[Sample], figure: fn(&Sample) -> f64) -> f64 {
    let mut figures: Vec<_> = samples.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Waits until the control plane has everything, so that no turn pays for another's records.
fn drain(picket: &Picket, client: &Client) {
    let id = client.call("none__none", json!({})).json["error"]["data"]["auditId"].clone();
    until("the audit trail has caught up", || {
        !picket.rows(&format!("audit search --id {}", id.as_str().unwrap())).is_empty()
    });
}

fn main() {
    let options = Options::parse();
    if !options.fleet.is_empty() || options.processes.is_some() {
        return fleet::run(&options.fleet, options.processes);
    }
    if options.console {
        return console::run();
    }
    if options.intake {
        return trail::intake();
    }
    if let Some(millions) = options.search {
        return trail::search(millions);
    }
    if options.scanners {
        return scanners::run();
    }
    if options.changes {
        return changes::run();
    }
    if options.tokens {
        return tokens::run(&options);
    }
    let examples = Picket::start(tempfile::tempdir().unwrap(), |_| {});
    examples.client(ERAS[0]).call("cmdb__health_check", json!({})).result();
    std::thread::sleep(Duration::from_secs(2));
    println!(
        "Idle with the example servers: {:.1} MiB resident\n",
        process::memory_mib(examples.pid("sidecar"), "VmRSS")
    );
    drop(examples);

    println!("| Revision | Result | Connections | Path | CPU per call | × nginx | Median | p99 | Calls a second |");
    println!("|---|---|---|---|---|---|---|---|---|");
    for revision in ERAS {
        let upstream = upstream::start(revision, &options.kib);
        let entry = |trust: &str| json!({"url": format!("http://{upstream}/mcp"), "trust": trust});
        let picket =
            Registry::default().entry("untrusted", entry("untrusted")).entry("trusted", entry("trusted")).approved();
        let ((nginx, proxy), sidecar) = (nginx(&picket, &upstream), picket.sidecar("measured", "", &[]));
        let (own, client) = (sidecar.url.split('/').nth(2).unwrap(), sidecar.client(revision));
        let paths = [
            ("direct", &*upstream, "", None),
            ("nginx", &*proxy, "", Some(nginx.pid())),
            ("sidecar", own, "untrusted__", Some(sidecar.process.pid())),
            ("sidecar, trusted server", own, "trusted__", Some(sidecar.process.pid())),
        ];
        paths.iter().filter_map(|path| path.3).for_each(|pid| pin(pid, PROXY_CORE));
        [vec![std::process::id()], process::descendants(picket.up.pid())]
            .concat()
            .into_iter()
            .for_each(|pid| pin(pid, LOAD_CORE));

        for (kib, connections) in
            options.kib.iter().flat_map(|kib| options.connections.iter().map(move |it| (*kib, *it)))
        {
            let mut samples = paths.map(|_| Vec::new());
            for _ in 0..options.rounds {
                for ((_, address, prefix, pid), samples) in paths.iter().zip(&mut samples) {
                    let call = json!({"name": format!("{prefix}records_{kib}"), "arguments": {"query": "open incidents", "limit": 20}});
                    let load = Load::new(address, client.prepare("tools/call", call), kib << 10);
                    samples.push(load.run(connections, Duration::from_millis(options.milliseconds), *pid));
                    if !prefix.is_empty() {
                        drain(&picket, &client);
                    }
                }
            }
            for ((name, _, _, pid), own) in paths.iter().zip(&samples) {
                let (cpu, nginx) = (median(own, |it| it.cpu), median(&samples[1], |it| it.cpu));
                let cpu = pid.map_or(" | ".into(), |_| format!("{cpu:.0} µs | {:.1}", cpu / nginx));
                let (p50, p99, rate) = (median(own, |it| it.p50), median(own, |it| it.p99), median(own, |it| it.rate));
                println!(
                    "| {revision} | {kib} KiB | {connections} | {name} | {cpu} | {p50:.0} µs | {p99:.0} µs | {rate:.0} |"
                );
            }
        }
        eprintln!("The sidecar's peak: {:.1} MiB", process::memory_mib(sidecar.process.pid(), "VmHWM"));
    }
}
