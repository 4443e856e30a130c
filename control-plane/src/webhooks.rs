//! Posts one event to one webhook, signed by the Standard Webhooks scheme. An address is a secret, so no message has it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use picket_domain::events;
use picket_domain::registry::{SecretFile, WebhookFormat, WebhookSpec};
use picket_mcp::uri;
use picket_proto::token::Secret;
use reqwest::Url;
use serde_json::Value;

use crate::options::Webhooks;
use crate::{clock, outbound};

const TIMEOUT: Duration = Duration::from_secs(5);
const SAFE_URL: &str = "must be https://, or http:// on loopback";
/// The scheme asks for a key of at least this size.
const MIN_KEY_BYTES: usize = 24;

pub struct Sender {
    flag_url: Option<Url>,
    secrets_dir: Option<PathBuf>,
}

/// The value of the header `webhook-signature`.
fn signature(secret: &Secret, id: &str, timestamp: i64, body: &str) -> Result<String, String> {
    let encoded = secret.expose().strip_prefix("whsec_");
    let key = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let key = key.filter(|key| key.len() >= MIN_KEY_BYTES);
    let key = key.ok_or(format!(
        "its secret must be whsec_ and the base64 of {MIN_KEY_BYTES} random bytes or more"
    ))?;
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, &key),
        format!("{id}.{timestamp}.{body}").as_bytes(),
    );
    Ok(format!("v1,{}", BASE64_STANDARD.encode(tag)))
}

impl Sender {
    pub fn new(options: &Webhooks) -> anyhow::Result<Self> {
        let parse = |url: &Secret| uri::safe_url(url.expose()).with_context(|| format!("--webhook-url {SAFE_URL}"));
        Ok(Self {
            flag_url: options.webhook_url.as_ref().map(parse).transpose()?,
            secrets_dir: options.webhook_secrets_dir.clone(),
        })
    }

    pub fn has_flag(&self) -> bool {
        self.flag_url.is_some()
    }

    /// It is read each time, so a renewed secret needs no restart.
    async fn read(&self, SecretFile { file }: &SecretFile) -> Result<Secret, String> {
        let dir = self
            .secrets_dir
            .as_ref()
            .ok_or("the control plane has no --webhook-secrets-dir")?;
        let text = tokio::fs::read_to_string(dir.join(file)).await;
        let text = text.map_err(|error| format!("cannot read {file} in --webhook-secrets-dir: {error}"))?;
        if text.trim().contains(char::is_whitespace) {
            return Err(format!(
                "{file} in --webhook-secrets-dir must hold one line, with no spaces"
            ));
        }
        Ok(Secret::from(text.as_str()))
    }

    /// With no spec, it goes to --webhook-url. `id` is the same at each try.
    pub async fn send(&self, spec: Option<&WebhookSpec>, id: &str, event: Value) -> Result<(), String> {
        let url = match spec {
            Some(spec) => uri::safe_url(self.read(&spec.url).await?.expose()),
            None => self.flag_url.clone(),
        };
        let url = url.ok_or(format!("its address {SAFE_URL}"))?;
        let body = events::shaped(event, spec.map_or(WebhookFormat::Json, |spec| spec.format)).to_string();
        let timestamp = clock::now().millis() / 1000;
        let unreachable = |error: reqwest::Error| {
            format!(
                "it cannot be reached ({})",
                anyhow::Error::from(error.without_url()).root_cause()
            )
        };
        let mut request = outbound::client_for(&url, TIMEOUT)
            .map_err(unreachable)?
            .post(url)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp);
        if let Some(secret) = spec.and_then(|spec| spec.secret.as_ref()) {
            request = request.header(
                "webhook-signature",
                signature(&self.read(secret).await?, id, timestamp, &body)?,
            );
        }
        match request.body(body).send().await.map_err(unreachable)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}")),
        }
    }
}
