//! The client of the control plane's REST API.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use picket_control_plane::rest::Problem;
use picket_control_plane::{Addresses, clock};
use picket_domain::model::{Page, Paging};
use picket_platform::files;
use picket_proto::token::Secret;
use reqwest::{Certificate, Client, Method, RequestBuilder, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::home::{self, ADDRESSES, ADMIN_TOKEN, Home, RUNNING, SESSION, Session};
use crate::reason::Reason;

const TIMEOUT: Duration = Duration::from_secs(30);
const REPLAY_TIMEOUT: Duration = Duration::from_secs(200);

/// An authenticated client of one control plane.
pub struct Api {
    client: Client,
    url: Url,
    token: Secret,
    pub home: Home,
}

/// The API's address: from the environment, or else of the control plane that runs from `home`, or else of the last
/// sign-in, or else the one that this machine has joined.
pub fn url(home: &Home) -> anyhow::Result<String> {
    let running = files::load::<Addresses>(&home.join(ADDRESSES))?.map(|addresses| addresses.api_url);
    let signed_in = files::load::<Session>(&home.join(SESSION))?.map(|session| session.api_url);
    std::env::var("PICKET_API_URL")
        .ok()
        .or(running)
        .or(signed_in)
        .or(home.joined_url()?)
        .with_context(|| {
            format!(
                "Picket has not been started in {}; run `picket up`, or set PICKET_DIR or PICKET_API_URL",
                home.path().display()
            )
        })
}

/// An HTTP client that is safe to send a token with. `name` is what errors call the address, and `ca_variable` is the
/// environment variable that can name the certificates to trust.
pub fn client(url: &str, name: &str, ca_variable: &str, timeout: Duration) -> anyhow::Result<(Client, Url)> {
    let url = Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.with_context(|| format!("{name} must be an http:// or https:// URL"))?;
    let mut client = Client::builder()
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none());
    if picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default()) {
        client = client.no_proxy();
    } else if url.scheme() == "http" {
        bail!("{name} must be https:// beyond loopback, or the token would cross the network in the clear");
    }
    if let Some(path) = std::env::var_os(ca_variable) {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {ca_variable}"))?;
        client = client
            .tls_certs_only(Certificate::from_pem_bundle(&pem).with_context(|| format!("{ca_variable} is not PEM"))?);
    } else if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    Ok((client.build()?, url))
}

/// Sets the registry's time from a response. `None` if the response does not give it.
fn record_registry_time(response: &reqwest::Response) -> Option<()> {
    let header = response.headers().get(clock::TIME_HEADER)?;
    clock::learn(header.to_str().ok()?.parse().ok()?);
    Some(())
}

impl Api {
    /// Finds the address and a token: the environment's, or else a sign-in's, or else the administrator's.
    pub fn find(home: &Home) -> anyhow::Result<Self> {
        let url = url(home)?;
        let session = files::load::<Session>(&home.join(SESSION))?.filter(|session| session.api_url == url);
        let token = match home::token_from_environment().or(session.map(|session| session.token)) {
            Some(token) => token,
            None => home
                .secret(ADMIN_TOKEN)?
                .with_context(|| format!("there is no token for {url}; run `picket login`, or set PICKET_TOKEN"))?,
        };
        Self::new(home, &url, token)
    }

    pub fn new(home: &Home, url: &str, token: Secret) -> anyhow::Result<Self> {
        let (client, url) = client(url, "PICKET_API_URL", "PICKET_API_CA", TIMEOUT)?;
        Ok(Self {
            client,
            url,
            token,
            home: home.clone(),
        })
    }

    /// The same client, for a request that reads much of the trail.
    pub fn patient(&self) -> anyhow::Result<Self> {
        let (client, url) = client(self.url.as_str(), "PICKET_API_URL", "PICKET_API_CA", REPLAY_TIMEOUT)?;
        Ok(Self {
            client,
            url,
            token: self.token.clone(),
            home: self.home.clone(),
        })
    }

    /// Where Picket listens, as far as this program knows.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let running = files::load::<BTreeMap<String, serde_json::Value>>(&self.home.join(RUNNING))
            .ok()
            .flatten()
            .unwrap_or_default();
        let urls = running
            .values()
            .filter_map(|value| Url::parse(value.as_str()?).ok())
            .chain([self.url.clone()]);
        urls.flat_map(|url| url.socket_addrs(|| None)).flatten().collect()
    }

    /// Each part of `path` is escaped, so a name cannot reach another route.
    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        self.client.request(method, url).bearer_auth(self.token.expose())
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let response = request.send().await.map_err(|error| {
            let cause = anyhow::Error::from(error).root_cause().to_string();
            anyhow::anyhow!(
                "cannot reach the control plane at {} ({cause}); check that it is running",
                self.url
            )
        })?;
        record_registry_time(&response);
        let status = response.status();
        if status.is_success() {
            let read = async { anyhow::Ok(picket_proto::verbatim::from_str(&response.text().await?)?) };
            return read.await.context("the control plane's answer cannot be read");
        }
        let text = response.text().await.unwrap_or_default();
        match serde_json::from_str::<Problem>(&text) {
            Ok(problem) => bail!(problem.detail),
            Err(_) if text.trim_start().starts_with('<') => {
                bail!(
                    "the control plane answered {status} with a web page; check that {} is its address",
                    self.url
                )
            }
            Err(_) => bail!("the control plane answered {status} {text:.300}"),
        }
    }

    /// Learns the registry's time. Returns what is wrong with the control plane's clocks, if anything.
    pub async fn sync_time(&self) -> anyhow::Result<Option<String>> {
        let response = self.request(Method::HEAD, &["openapi.json"]).send().await?;
        record_registry_time(&response).context("the control plane did not give its time")?;
        Ok(response
            .headers()
            .get(clock::FAULT_HEADER)
            .map(|fault| String::from_utf8_lossy(fault.as_bytes()).into()))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> anyhow::Result<T> {
        self.send(self.request(Method::GET, path)).await
    }

    pub async fn query<T: DeserializeOwned>(&self, path: &[&str], query: &impl Serialize) -> anyhow::Result<T> {
        self.send(self.request(Method::GET, path).query(query)).await
    }

    pub async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
        cursor: Option<&str>,
        limit: usize,
    ) -> anyhow::Result<Page<T>> {
        let request = self
            .request(Method::GET, path)
            .query(query)
            .query(&[("limit", limit.clamp(1, Paging::MAX as usize))]);
        self.send(request.query(&[("cursor", cursor)])).await
    }

    /// The first `limit` items of a list, from as many pages as that takes.
    pub async fn search<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
        limit: usize,
    ) -> anyhow::Result<Vec<T>> {
        let mut items = Vec::new();
        let mut cursor: Option<String> = None;
        loop {
            let page = self.page(path, query, cursor.as_deref(), limit - items.len()).await?;
            items.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() || items.len() >= limit {
                items.truncate(limit);
                return Ok(items);
            }
        }
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &[&str]) -> anyhow::Result<Vec<T>> {
        self.search(path, &(), usize::MAX).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> anyhow::Result<T> {
        self.change(path, body, &Reason::default()).await
    }

    /// Posts a change, with a reason for the log of changes.
    pub async fn change<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
        reason: &Reason,
    ) -> anyhow::Result<T> {
        #[derive(Serialize)]
        struct WithReason<'a, Body> {
            #[serde(flatten)]
            body: Body,
            reason: Option<&'a str>,
        }
        self.send(self.request(Method::POST, path).json(&WithReason {
            body,
            reason: reason.text.as_deref(),
        }))
        .await
    }
}
