//! Who may come in: `Host`, `Origin` and the caller's token, checked before any body is read.

use std::net::SocketAddr;

use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderName};
use picket_mcp::uri::{self, is_loopback};
use picket_proto::names::Caller;
use picket_proto::policy::{Auth, Policy};
use picket_proto::token;

#[derive(Clone)]
pub struct Door {
    pub address: SocketAddr,
    pub is_tls: bool,
    pub hosts: Vec<String>,
}

/// A header's text, if it was sent exactly once.
pub fn single(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

impl Door {
    pub fn scheme(&self) -> &'static str {
        if self.is_tls { "https" } else { "http" }
    }

    /// A page that rebinds its own name to this address still sends that name.
    fn knows(&self, authority: &Authority) -> bool {
        let (host, is_routable) = (authority.host(), !self.address.ip().is_loopback());
        let is_known = is_loopback(host)
            || is_routable && uri::address(host).is_some()
            || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host));
        is_known && !authority.as_str().contains('@')
    }

    pub fn check_place(&self, headers: &HeaderMap, policy: Option<&Policy>) -> Result<(), &'static str> {
        let authority =
            |name: HeaderName, prefix: &str| single(headers, name)?.strip_prefix(prefix)?.parse::<Authority>().ok();
        let host = authority(HOST, "").filter(|host| self.knows(host));
        let host = host.ok_or("this `Host` is not the sidecar's; add it with --allow-host if it should be")?;
        if !headers.contains_key(ORIGIN) {
            return Ok(());
        }
        let is_own = authority(ORIGIN, &format!("{}://", self.scheme())).is_some_and(|origin| {
            origin == host || is_loopback(origin.host()) && is_loopback(host.host()) && origin.port() == host.port()
        });
        let is_listed =
            |origin: &str| policy.is_some_and(|policy| policy.settings.origins.iter().any(|it| it == origin));
        if is_own || single(headers, ORIGIN).is_some_and(is_listed) {
            return Ok(());
        }
        Err("this `Origin` is not among the profile's `origins`")
    }

    pub fn authenticate(&self, headers: &HeaderMap, policy: &Policy) -> Result<Caller, &'static str> {
        match policy.settings.auth {
            Auth::None if self.address.ip().is_loopback() => Ok(Caller::local()),
            Auth::None => Err("the profile has `auth: none`, which is for loopback only"),
            Auth::Token => {
                let sent = single(headers, AUTHORIZATION).and_then(token::bearer);
                let sent = sent.ok_or("this sidecar needs a caller's token, as `Authorization: Bearer TOKEN`")?;
                policy
                    .callers
                    .get(&token::digest(sent))
                    .cloned()
                    .ok_or("this token is not one of the profile's callers'")
            }
        }
    }
}
