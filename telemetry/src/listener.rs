//! `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;

use http::{HeaderValue, Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus::{Registry, TextEncoder};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

const CONNECTIONS: usize = 64;

fn text(status: StatusCode, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(prometheus::TEXT_FORMAT));
    response
}

/// The answer, if this is the path of a health check.
pub fn health(path: &str, readiness: impl FnOnce() -> Result<(), String>) -> Option<Response<String>> {
    let state = match path {
        "/healthz" => Ok(()),
        "/readyz" => readiness(),
        _ => return None,
    };
    Some(
        state.map_or_else(
            |why| text(StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
            |()| text(StatusCode::OK, "ok\n".into()),
        ),
    )
}

fn metrics(path: &str, registry: &Registry) -> Response<String> {
    if path != "/metrics" {
        return text(StatusCode::NOT_FOUND, "only /metrics, /healthz and /readyz are here\n".into());
    }
    match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(body) => text(StatusCode::OK, body),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

pub async fn serve(
    listener: TcpListener,
    registry: Registry,
    readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
) {
    let room = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(crate::FLUSH).await;
            continue;
        };
        let (registry, readiness) = (registry.clone(), readiness.clone());
        let answer = service_fn(move |request: http::Request<_>| {
            let path = request.uri().path();
            std::future::ready(Ok::<_, Infallible>(
                health(path, &readiness).unwrap_or_else(|| metrics(path, &registry)),
            ))
        });
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), answer);
        tokio::spawn(async move { (tokio::time::timeout(crate::TIMEOUT, connection).await.is_ok(), place) });
    }
}
