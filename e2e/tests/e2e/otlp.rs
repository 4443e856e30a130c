//! OTLP over HTTP: the standard variables, and what is sent again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use crate::*;

#[test]
fn the_standard_variables_send_over_http_and_a_bad_one_stops_nothing() {
    let (collector, server) = (Collector::start(), Fixture::http(STATELESS));
    let picket = Registry::default()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.http_url)
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        .env("OTEL_METRIC_EXPORT_INTERVAL", 500)
        .env("OTEL_BSP_SCHEDULE_DELAY", 200)
        .env("PICKET_SIEM_ENDPOINT", &collector.http_url)
        .env("PICKET_SIEM_PROTOCOL", "http/protobuf")
        .untrusted("s", &server)
        .approved();
    picket.client(STATELESS).call("s__echo", json!({})).result();
    let kept = &collector.kept;
    until("each signal has come", || {
        let has_call = kept
            .logs
            .lock()
            .iter()
            .any(|log| log.event_name == "picket.decision" || format!("{log:?}").contains("echo"));
        let has_metric = kept
            .metrics
            .lock()
            .iter()
            .any(|metric| metric.name == "picket.audit.records.stored");
        has_call && has_metric && kept.spans.lock().iter().any(|span| span.name.contains("echo"))
    });

    let sidecar = picket.sidecar("inherits", "export OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:4318", &[]);
    sidecar.client(STATELESS).call("s__echo", json!({})).result();
    assert_has!(sidecar.process.log(), "no traces are sent");
}

#[test]
fn a_throttled_batch_is_sent_again_after_its_delay_and_a_bad_one_is_not() {
    let requests = Arc::<Mutex<Vec<(Instant, Bytes, StatusCode)>>>::default();
    let kept = requests.clone();
    let receive = axum::routing::post(async move |headers: HeaderMap, body: Bytes| {
        let mut kept = kept.lock();
        let status = match &*String::from_utf8_lossy(&body) {
            _ if headers["authorization"] != "Bearer made-up" => StatusCode::UNAUTHORIZED,
            _ if kept.is_empty() => StatusCode::TOO_MANY_REQUESTS,
            text if text.contains("BAD-MARKER") => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        kept.push((Instant::now(), body, status));
        (status, [("retry-after", "3")])
    });
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, axum::Router::new().route("/v1/logs", receive)).into_future());
    let picket = Registry::default()
        .env("PICKET_SIEM_ENDPOINT", url)
        .env("PICKET_SIEM_PROTOCOL", "http/protobuf")
        .env("PICKET_SIEM_AUTHORIZATION", "Bearer made-up")
        .up();
    picket.cli("operator token a --role viewer --reason BAD-MARKER");
    picket.cli("operator token b --role viewer --reason GOOD-MARKER");
    let is_taken = |marker: &str| {
        let requests = requests.lock();
        requests
            .iter()
            .any(|(_, body, status)| status.is_success() && String::from_utf8_lossy(body).contains(marker))
    };
    until("the rest has been taken", || {
        ["GOOD-MARKER", "picket.undelivered", "startup"]
            .into_iter()
            .all(is_taken)
    });

    let requests = requests.lock();
    assert!(requests[1].0 - requests[0].0 >= Duration::from_secs(3));
    let alone = |(_, body, _): &&(Instant, Bytes, StatusCode)| {
        let text = String::from_utf8_lossy(body);
        text.contains("BAD-MARKER") && text.matches("log.record.uid").count() == 1
    };
    assert_eq!(requests.iter().filter(alone).count(), 1);
}
