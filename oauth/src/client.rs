//! A client's requests to the token, registration and revocation endpoints.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use picket_proto::token::{self, Secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::{Error, Fetch, Metadata, Response};

const MAX_TOKEN_BYTES: usize = 32 << 10;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Client {
    pub client_id: String,
    pub client_secret: Option<Secret>,
    /// As the server said when it registered the client.
    pub token_endpoint_auth_method: Option<String>,
    /// In PEM, for `private_key_jwt`.
    #[serde(skip)]
    pub key: Option<Secret>,
}

#[derive(Debug, Deserialize)]
pub struct Tokens {
    pub access_token: Secret,
    pub refresh_token: Option<Secret>,
    pub id_token: Option<Secret>,
    pub scope: Option<String>,
    token_type: Option<String>,
    #[serde(default)]
    expires_in: Value,
}

impl Tokens {
    /// Some servers give it as text.
    pub fn seconds(&self) -> Option<u32> {
        self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok()).map(|seconds| seconds as u32)
    }
}

fn endpoint<'a>(url: Option<&'a String>, name: &str) -> Result<&'a str, Error> {
    url.map(String::as_str).ok_or_else(|| Error::other(format!("the authorization server has no {name} endpoint")))
}

fn answer<T: DeserializeOwned>(response: &Response) -> Result<T, Error> {
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    match (body.get("error"), response.status()) {
        (None, status) if status.is_success() => {
            T::deserialize(body).map_err(|_| Error::other("the authorization server's answer cannot be read"))
        }
        (code, status) => {
            Err(Error::of_code(code.and_then(Value::as_str), &format!("with HTTP status {}", status.as_u16())))
        }
    }
}

impl Client {
    pub fn public(id: &str) -> Self {
        Self { client_id: id.into(), ..Self::default() }
    }

    /// RFC 7591.
    pub async fn register(web: &dyn Fetch, server: &Metadata, redirect: &str) -> Result<Self, Error> {
        let methods = server.token_endpoint_auth_methods_supported.clone().unwrap_or_default();
        let method = ["none", "client_secret_basic", "client_secret_post"]
            .into_iter()
            .find(|it| methods.iter().any(|own| own == it));
        let about = json!({
            "client_name": "Picket", "redirect_uris": [redirect], "response_types": ["code"],
            "grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": method.unwrap_or("none"),
            "application_type": if redirect.starts_with("http:") { "native" } else { "web" },
        });
        let request = http::Request::builder().method("POST").header(CONTENT_TYPE, "application/json");
        answer(
            &crate::send(
                web,
                request,
                endpoint(server.registration_endpoint.as_ref(), "registration")?,
                about.to_string(),
            )
            .await?,
        )
    }

    /// RFC 7523. Its audience is the issuer, so that it is no good at a token endpoint that another has named as its own.
    fn assertion(&self, pem: &Secret, server: &Metadata) -> Result<String, Error> {
        let (pem, now) = (pem.expose().as_bytes(), jsonwebtoken::get_current_timestamp());
        let key = EncodingKey::from_ec_pem(pem)
            .map(|key| (Algorithm::ES256, key))
            .or_else(|_| EncodingKey::from_rsa_pem(pem).map(|key| (Algorithm::RS256, key)));
        let claims = json!({"iss": self.client_id, "sub": self.client_id, "aud": server.issuer, "iat": now, "exp": now + 60, "jti": token::random_id::<16>()});
        let signed = key.and_then(|(algorithm, key)| jsonwebtoken::encode(&Header::new(algorithm), &claims, &key));
        signed.map_err(|_| Error::other("the client's key must be a P-256 or RSA key in PKCS #8 PEM"))
    }

    async fn post(
        &self,
        web: &dyn Fetch,
        server: &Metadata,
        url: &str,
        form: &[(&str, &str)],
    ) -> Result<Response, Error> {
        let mut request =
            http::Request::builder().method("POST").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let offers =
            |method: &str| server.token_endpoint_auth_methods_supported.iter().flatten().any(|it| it == method);
        let usual = if offers("client_secret_post") && !offers("client_secret_basic") {
            "client_secret_post"
        } else {
            "client_secret_basic"
        };
        let id = ("client_id", self.client_id.clone());
        let own = match (&self.key, &self.client_secret, self.token_endpoint_auth_method.as_deref().unwrap_or(usual)) {
            (Some(key), ..) => {
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                vec![id, ("client_assertion_type", kind.into()), ("client_assertion", self.assertion(key, server)?)]
            }
            (_, Some(secret), "client_secret_post") => vec![id, ("client_secret", secret.expose().into())],
            (_, None, _) | (.., "none") => vec![id],
            (_, Some(secret), _) => {
                let pair = [&self.client_id, secret.expose()]
                    .map(|part| byte_serialize(part.as_bytes()).collect::<String>())
                    .join(":");
                request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
                Vec::new()
            }
        };
        let body = Serializer::new(String::new())
            .extend_pairs(form.iter().filter(|(_, value)| !value.is_empty()))
            .extend_pairs(own)
            .finish();
        crate::send(web, request, url, body).await
    }

    /// A member of `form` that is empty is left out.
    pub async fn request(&self, web: &dyn Fetch, server: &Metadata, form: &[(&str, &str)]) -> Result<Tokens, Error> {
        let tokens: Tokens =
            answer(&self.post(web, server, endpoint(server.token_endpoint.as_ref(), "token")?, form).await?)?;
        let text = tokens.access_token.expose();
        let is_usable = (1..=MAX_TOKEN_BYTES).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_usable || tokens.token_type.as_ref().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            return Err(Error::other("the authorization server gave no bearer token"));
        }
        Ok(tokens)
    }

    /// RFC 7009.
    pub async fn revoke(&self, web: &dyn Fetch, server: &Metadata, token: &Secret) -> Result<(), Error> {
        self.post(
            web,
            server,
            endpoint(server.revocation_endpoint.as_ref(), "revocation")?,
            &[("token", token.expose())],
        )
        .await
        .map(drop)
    }
}
