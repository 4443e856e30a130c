//! The HTTP proxy through which a sandbox with `hosts: ["*"]` reaches any public host. On macOS a sandbox reaches
//! its named hosts through it too.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;

use http::header::{CONNECTION, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use picket_proto::policy::ANY_HOST;
use picket_proto::probe::AddressClass;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::limits;

/// Where a sandbox finds the proxy. No real host has a name under `.invalid`.
pub(super) const ADDRESS: &str = "picket-proxy.invalid:3128";

type Body = Either<Incoming, String>;
/// The rest of an exchange, which goes on after its response has begun.
type Transfer = futures_util::future::BoxFuture<'static, ()>;

/// The variables that point a server at the proxy.
pub(super) fn variables() -> impl Iterator<Item = (String, String)> {
    variables_for(ADDRESS)
}

/// Whether a variable points at [`ADDRESS`], which exists only in a sandbox on Linux.
pub(super) fn names_address(value: &str) -> bool {
    value.strip_prefix("http://") == Some(ADDRESS)
}

pub(super) fn variables_for(address: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let names = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
    let proxies = names.map(|name| (name.to_owned(), format!("http://{address}")));
    proxies.into_iter().chain([("NODE_USE_ENV_PROXY".into(), "1".into())])
}

/// Where one sandbox may connect.
pub(super) struct Reach {
    /// The hosts that its grant names, each as `HOST:PORT`.
    pub named: BTreeSet<String>,
    pub own_addresses: Vec<SocketAddr>,
}

pub(super) fn is_this_machine(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}

impl Reach {
    /// Whether a connection for `host` may go to `target`, which is one of its addresses.
    fn allows(&self, host: &str, target: SocketAddr, is_this_machine: impl Fn(IpAddr) -> bool) -> bool {
        let ip = target.ip().to_canonical();
        let is_same_host = |own: IpAddr| own == ip || (is_this_machine(own) && is_this_machine(ip));
        let mut own_addresses = self.own_addresses.iter();
        if own_addresses.any(|own| own.port() == target.port() && is_same_host(own.ip())) {
            return false;
        }
        self.named.contains(host) || AddressClass::of(ip) == AddressClass::Public && !is_this_machine(ip)
    }

    /// The name is looked up once, so the address that was checked is the one that is used.
    pub async fn connect(&self, host: &str) -> io::Result<TcpStream> {
        if !self.named.contains(host) && !self.named.contains(ANY_HOST) {
            let why = "the sandbox's `hosts` does not grant it";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        let found = lookup_host(host).await?;
        let allowed: Vec<_> = found
            .filter(|target| self.allows(host, *target, is_this_machine))
            .collect();
        if allowed.is_empty() {
            let why = "it is not public, and the sandbox's `hosts` cannot or does not grant it";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        let stream = TcpStream::connect(&*allowed).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// Answers one request on a connection from a sandbox. Dropping this future ends the connection.
pub(super) async fn serve(inner: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, reach: Arc<Reach>) {
    let (sender, mut transfers) = mpsc::channel(1);
    let service = service_fn(move |request| {
        let answering = answer(request, reach.clone(), sender.clone());
        async { Ok::<_, Infallible>(answering.await) }
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(inner), service)
        .with_upgrades();
    let transferring = async {
        if let Some(transfer) = transfers.recv().await {
            transfer.await;
        }
    };
    _ = tokio::join!(connection, transferring);
}

/// The `HOST:PORT` that a request is for.
fn target_of(request: &Request<Incoming>) -> Option<String> {
    let uri = request.uri();
    let port = match (request.method(), uri.scheme_str()) {
        (&Method::CONNECT, _) => uri.port_u16()?,
        (_, Some("http")) => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    Some(format!("{}:{port}", uri.host()?.to_ascii_lowercase()))
}

fn refusal(status: StatusCode, why: &str) -> Response<Body> {
    let mut response = Response::new(Either::Right(format!("Picket: {why}\n")));
    *response.status_mut() = status;
    closing(response)
}

fn closing(mut response: Response<Body>) -> Response<Body> {
    response
        .headers_mut()
        .insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

async fn answer(request: Request<Incoming>, reach: Arc<Reach>, transfers: mpsc::Sender<Transfer>) -> Response<Body> {
    let Some(host) = target_of(&request) else {
        return refusal(StatusCode::BAD_REQUEST, "this proxy takes CONNECT, or an http:// URL");
    };
    let connected = timeout(limits::SOCKET_CONNECT_TIMEOUT, reach.connect(&host)).await;
    let mut outer = match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(outer) => outer,
        Err(error) => {
            let status = match error.kind() {
                io::ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
                _ => StatusCode::BAD_GATEWAY,
            };
            return refusal(status, &format!("cannot reach {host}: {error}"));
        }
    };
    if request.method() != Method::CONNECT {
        return match forward(request, outer, transfers).await {
            Ok(response) => closing(response.map(Either::Left)),
            Err(error) => refusal(StatusCode::BAD_GATEWAY, &format!("{host} did not answer: {error}")),
        };
    }
    _ = transfers.try_send(Box::pin(async move {
        if let Ok(inner) = hyper::upgrade::on(request).await {
            _ = tokio::io::copy_bidirectional(&mut TokioIo::new(inner), &mut outer).await;
        }
    }));
    Response::new(Either::Right(String::new()))
}

async fn forward(
    mut request: Request<Incoming>,
    outer: TcpStream,
    transfers: mpsc::Sender<Transfer>,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(outer)).await?;
    _ = transfers.try_send(Box::pin(async { _ = connection.await }));
    *request.uri_mut() = request
        .uri()
        .path_and_query()
        .cloned()
        .map(Uri::from)
        .unwrap_or_default();
    let headers = request.headers_mut();
    headers.remove(PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    sender.send_request(request).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_host_means_a_public_one_or_one_that_is_named_and_never_pickets_own() {
        let reach = Reach {
            named: ["db.example:5432".into(), "localhost:7000".into()].into(),
            own_addresses: vec!["127.0.0.1:7000".parse().unwrap(), "203.0.113.7:443".parse().unwrap()],
        };
        let is_this_machine = |ip: IpAddr| ip.is_loopback() || ip == IpAddr::from([203, 0, 113, 1]);
        for (host, target, is_allowed) in [
            ("a.example:443", "203.0.113.9:443", true),
            ("a.example:443", "[2001:db8::9]:443", true),
            ("db.example:5432", "10.0.0.9:5432", true),
            ("db.example:22", "10.0.0.9:22", false),
            ("a.example:80", "127.0.0.1:80", false),
            ("a.example:80", "0.0.0.0:80", false),
            ("a.example:80", "169.254.0.9:80", false),
            ("a.example:80", "[::ffff:192.168.0.9]:80", false),
            ("a.example:80", "[fe80::9]:80", false),
            ("a.example:80", "203.0.113.1:80", false),
            ("a.example:443", "203.0.113.7:443", false),
            ("localhost:7000", "[::1]:7000", false),
        ] {
            assert_eq!(
                reach.allows(host, target.parse().unwrap(), is_this_machine),
                is_allowed,
                "{host} at {target}"
            );
        }
    }
}
