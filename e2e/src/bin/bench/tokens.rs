//! Measures what a caller's JWT adds to a call, beside a profile with Picket's own tokens.

use std::time::Duration;

use picket_e2e::{Provider, Registry, STATELESS, json, process};

use crate::load::Load;
use crate::{LOAD_CORE, Options, PROXY_CORE, drain, median, pin, upstream};

pub fn run(options: &Options) {
    let (provider, upstream) = (Provider::start(3600), upstream::start(STATELESS, &[1]));
    let oidc = json!({"issuer": provider.issuer, "audience": "urn:sidecar", "scopes": {"read": ["*/@read"], "write": ["*/*"]}});
    let jwt = provider.token("alice", "urn:sidecar", "read");
    let paths = [
        ("Picket's token", json!({}), None),
        ("A JWT, with scopes", json!({"auth": "oidc", "oidc": oidc}), Some(&*jwt)),
    ];
    let paths = paths.map(|(name, profile, token)| {
        let picket = Registry::default()
            .entry("s", json!({"url": format!("http://{upstream}/mcp")}))
            .profile(profile)
            .approved();
        let sidecar = picket.sidecar("measured", "", &[]);
        let client = sidecar.client(STATELESS).token(token.or(picket.info["mcp_token"].as_str()));
        pin(sidecar.process.pid(), PROXY_CORE);
        process::descendants(picket.up.pid()).into_iter().for_each(|pid| pin(pid, LOAD_CORE));
        (name, client, sidecar, picket)
    });
    pin(std::process::id(), LOAD_CORE);
    println!("| Connections | Caller's token | CPU per call | × the first |\n|---|---|---|---|");
    for connections in &options.connections {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..options.rounds {
            for ((_, client, sidecar, picket), samples) in paths.iter().zip(&mut samples) {
                let call = json!({"name": "s__records_1", "arguments": {"query": "open incidents", "limit": 20}});
                let load =
                    Load::new(sidecar.url.split('/').nth(2).unwrap(), client.prepare("tools/call", call), 1 << 10);
                samples.push(load.run(
                    *connections,
                    Duration::from_millis(options.milliseconds),
                    Some(sidecar.process.pid()),
                ));
                drain(picket, client);
            }
        }
        let costs = samples.map(|samples| median(&samples, |it| it.cpu));
        for ((name, ..), cpu) in paths.iter().zip(costs) {
            println!("| {connections} | {name} | {cpu:.1} µs | {:.2} |", cpu / costs[0]);
        }
    }
}
