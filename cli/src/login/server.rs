//! A person's sign-in to one server. The sidecar does the work and keeps the tokens.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use picket_oauth::{Authorization, Metadata, Web};
use picket_proto::identity::LOGIN_CLIENT;
use picket_proto::text_at;
use picket_proto::token::Secret;
use picket_sidecar::files;
use reqwest::{Client, Method, Url};
use serde_json::Value;

use super::Options;
use crate::home::{Home, RUNNING};
use crate::up::Running;
use crate::{api, input, output};

/// Longer than the sidecar waits for a browser.
const PATIENCE: Duration = Duration::from_secs(660);

pub struct Account<'a> {
    client: Client,
    url: Url,
    token: Option<Secret>,
    server: &'a str,
}

/// Signs the person in with the sidecar's identity provider, if its profile has a client for that.
async fn at_provider(client: &Client, sidecar: &Url, options: &Options) -> anyhow::Result<Option<Secret>> {
    let read = async {
        client.get(sidecar.join("/.well-known/oauth-protected-resource").ok()?).send().await.ok()?.json().await.ok()
    };
    let about: Value = read.await.unwrap_or_default();
    let Some(id) = about.get(LOGIN_CLIENT).and_then(Value::as_str) else { return Ok(None) };
    let resource = text_at(&about, "/resource");
    ensure!(
        Url::parse(resource).is_ok_and(|it| it.origin() == sidecar.origin()),
        "the sidecar's OAuth metadata is about another address"
    );
    let issuer = Metadata::of_openid(&Web, text_at(&about, "/authorization_servers/0")).await?;
    let scopes =
        about.get("scopes_supported").and_then(|it| serde_json::from_value(it.clone()).ok()).unwrap_or_default();
    let callback = super::callback(options.callback).await?;
    let authorization =
        Authorization::begin(issuer, picket_oauth::Client::public(id), &callback.redirect_uri(), resource, scopes)?;
    Ok(Some(authorization.finish(&Web, &super::visit(&callback, &authorization).await?).await?.access_token))
}

impl<'a> Account<'a> {
    pub async fn find(home: &Home, server: &'a str, options: &Options) -> anyhow::Result<Self> {
        let (url, own) = match &options.sidecar_url {
            Some(url) => (url.clone(), None),
            None => {
                let running = files::load(&home.join(RUNNING))?;
                let Running { mcp_url, mcp_token, .. } =
                    running.context("`picket up` is not running here; give --sidecar-url")?;
                (mcp_url, mcp_token)
            }
        };
        let (client, mut url) = api::client(&url, "the sidecar's address", "PICKET_SIDECAR_CA", PATIENCE)?;
        url.path_segments_mut()
            .into_iter()
            .for_each(|mut path| _ = path.clear().extend(["servers", server, "sign-in"]));
        url.query_pairs_mut().clear().extend_pairs(options.agent.iter().map(|agent| ("agent", agent)));
        let token = match options.token_file.as_deref().map(input::token).transpose()? {
            Some(given) => Some(given),
            None => at_provider(&client, &url, options).await?.or(own),
        };
        Ok(Self { client, url, token, server })
    }

    async fn ask(&self, method: Method, code: Option<&str>) -> anyhow::Result<Value> {
        let request = self.client.request(method, self.url.clone()).query(&[("code", code)]);
        let sent = self.token.iter().fold(request, |request, token| request.bearer_auth(token.expose())).send().await;
        let response = sent
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("cannot reach the sidecar at {}", self.url.authority()))?;
        let (status, answer) =
            (response.status(), response.json().await.context("the sidecar's answer cannot be read")?);
        match status.as_u16() {
            200 => Ok(answer),
            401 => bail!(
                "{} Give yours with --token-file, or under `auth: oidc` set the profile's `oidc.loginClient`.",
                text_at(&answer, "/error/message").trim_end_matches('.').to_owned() + "."
            ),
            404 => bail!("{:?} is not a server's name", self.server),
            _ => bail!("{}", text_at(&answer, "/error/message")),
        }
    }

    pub async fn login(&self) -> anyhow::Result<()> {
        let (begun, mut code) = (self.ask(Method::POST, None).await?, None);
        super::open(
            picket_oauth::safe_url(text_at(&begun, "/url"))
                .context("the sidecar gave no HTTPS link; see its --public-url")?
                .as_str(),
        );
        if begun.get("needs_code").is_some_and(|needs| *needs == true) {
            eprint!("The code that your browser shows: ");
            std::io::stdin().read_line(code.insert(String::new()))?;
        }
        let done = self.ask(Method::PUT, code.as_deref().map(str::trim)).await?;
        Ok(output::line(format!("{} is signed in to {}.", text_at(&done, "/caller"), self.server))?)
    }

    pub async fn logout(&self) -> anyhow::Result<()> {
        let done = self.ask(Method::DELETE, None).await?;
        if done.get("revoked").is_some_and(|revoked| *revoked == false) {
            output::note("The provider did not revoke the tokens; end that grant there.");
        }
        Ok(output::line(format!("{} is signed out of {}.", text_at(&done, "/caller"), self.server))?)
    }
}
