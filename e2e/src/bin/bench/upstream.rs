//! A server that costs next to nothing, so that the proxy is what is measured.

use std::collections::HashMap;
use std::sync::Arc;

use axum::serve::ListenerExt;
use picket_e2e::{Fixture, STATELESS, Value, json};

/// Records as JSON inside text, so that the result is full of escapes, as real ones are.
pub fn records(bytes: usize) -> String {
    let record = |n: usize| {
        json!({
            "id": format!("INC-{}", 104_200 + n), "host": format!("pay-api-{n:03}.example.com"), "severity": n % 5,
            "owner": "Dana Okafor", "summary": "Repeated failed sign-ins from one address, then a success.",
        })
    };
    let result = |count: usize| {
        let text = serde_json::to_string_pretty(&(0..count).map(record).collect::<Value>()).unwrap();
        json!({"content": [{"type": "text", "text": text}], "resultType": "complete"}).to_string()
    };
    (1..).map(result).find(|result| result.len() >= bytes).unwrap()
}

/// Serves a tool `records_N` for each size, and returns the address.
pub fn start(revision: &'static str, sizes: &[usize]) -> String {
    let mut results: HashMap<_, _> = sizes.iter().map(|kib| (format!("records_{kib}"), records(kib << 10))).collect();
    let tools: Value = results.keys().map(|name| Fixture::definition(name, json!({}))).collect();
    let greeting = json!({"protocolVersion": revision, "supportedVersions": [revision], "capabilities": {"tools": {}}});
    results.insert("tools/list".into(), json!({"tools": tools}).to_string());
    results.insert(if revision == STATELESS { "server/discover" } else { "initialize" }.into(), greeting.to_string());

    let results = Arc::new(results);
    let answer = async move |body: bytes::Bytes| {
        let request: Value = serde_json::from_slice(&body).unwrap();
        let name = request["params"]["name"].as_str().or(request["method"].as_str()).unwrap();
        let result = results.get(name).map_or("{}", String::as_str);
        (
            [("content-type", "application/json")],
            format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, request["id"]),
        )
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (listener, routes) = (
        listener.tap_io(|socket| _ = socket.set_nodelay(true)),
        axum::Router::new().route("/mcp", axum::routing::post(answer)),
    );
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, routes).await }));
    address
}
