//! Closed-loop load over kept-alive connections.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use nix::time::ClockId;
use nix::unistd::Pid;
use picket_e2e::Value;

/// Long enough for the sidecar to ship the turn's last records, so that they count as its cost.
const SHIPPING: Duration = Duration::from_millis(150);

/// Times are in microseconds.
pub struct Sample {
    pub cpu: f64,
    pub p50: f64,
    pub p99: f64,
    pub rate: f64,
}

pub struct Load {
    address: String,
    request: hyper::Request<Full<Bytes>>,
    /// A shorter answer is a refusal or an error, and stops the run.
    least_bytes: usize,
}

/// Nothing for a process that has ended.
pub fn cpu(pid: Option<u32>) -> Duration {
    let read = |pid: u32| ClockId::pid_cpu_clock_id(Pid::from_raw(pid.cast_signed())).and_then(ClockId::now).ok();
    pid.and_then(read).map(Into::into).unwrap_or_default()
}

impl Load {
    pub fn new(address: &str, (headers, body): (reqwest::RequestBuilder, Value), least_bytes: usize) -> Self {
        let mut request = hyper::Request::post("/mcp").body(body.to_string().into()).unwrap();
        *request.headers_mut() = headers.header("host", address).build().unwrap().headers().clone();
        Self { address: address.into(), request, least_bytes }
    }

    /// `pid` is the proxy, all of whose threads are counted.
    pub fn run(&self, connections: usize, length: Duration, pid: Option<u32>) -> Sample {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (before, end) = (cpu(pid), Instant::now() + length);
        let mut times = runtime.block_on(join_all((0..connections).map(|_| self.converse(end)))).concat();
        std::thread::sleep(SHIPPING);
        times.sort_by(f64::total_cmp);
        let calls = times.len() as f64;
        Sample {
            cpu: (cpu(pid) - before).as_secs_f64() * 1e6 / calls,
            p50: times[times.len() / 2],
            p99: times[times.len() * 99 / 100],
            rate: calls / length.as_secs_f64(),
        }
    }

    async fn converse(&self, end: Instant) -> Vec<f64> {
        let socket = tokio::net::TcpStream::connect(&self.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);
        let mut times = Vec::new();
        while Instant::now() < end {
            sender.ready().await.unwrap();
            let started = Instant::now();
            let body = sender.send_request(self.request.clone()).await.unwrap().collect().await.unwrap().to_bytes();
            times.push(started.elapsed().as_secs_f64() * 1e6);
            assert!(body.len() >= self.least_bytes, "{body:?}");
        }
        times
    }
}
