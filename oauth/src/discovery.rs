//! Finds out who guards a resource (RFC 9728), and where that authorization server's endpoints are (RFC 8414).

use http::HeaderMap;
use serde::Deserialize;
use url::{Position, Url};

use crate::{Error, Fetch, Scopes, document};

/// What a `WWW-Authenticate: Bearer` header says.
#[derive(Debug, Default, PartialEq)]
pub struct Challenge {
    pub metadata: Option<String>,
    pub scopes: Scopes,
    pub lacks_scope: bool,
}

impl Challenge {
    pub fn of(headers: &HeaderMap) -> Self {
        let all = headers.get_all(http::header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let bearer =
            all.flat_map(http_auth::ChallengeParser::new).flatten().find(|it| it.scheme.eq_ignore_ascii_case("bearer"));
        let said = |key: &str| {
            Some(bearer.as_ref()?.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?.1.to_unescaped())
        };
        Self {
            metadata: said("resource_metadata"),
            scopes: crate::scopes(&said("scope").unwrap_or_default()),
            lacks_scope: said("error").is_some_and(|error| error == "insufficient_scope"),
        }
    }
}

/// A server's address as tokens name it.
pub fn canonical(url: &Url) -> String {
    format!(
        "{}{}",
        url.origin().ascii_serialization(),
        Some(url.path()).filter(|path| *path != "/").unwrap_or_default()
    )
}

fn folder(url: &Url) -> String {
    format!("{}/", url.path().trim_end_matches('/'))
}

#[derive(Debug, Deserialize)]
pub struct Resource {
    pub resource: String,
    #[serde(default)]
    pub authorization_servers: Vec<String>,
    #[serde(default)]
    pub scopes_supported: Scopes,
}

impl Resource {
    /// None if the server publishes no metadata. It chooses `challenge`, so that is followed only on its own origin.
    pub async fn discover(web: &dyn Fetch, server: &Url, challenge: &Challenge) -> Result<Option<Self>, Error> {
        let named =
            challenge.metadata.as_ref().map(|url| Url::parse(url).ok().filter(|url| url.origin() == server.origin()));
        let named = named
            .map(|url| url.ok_or_else(|| Error::other("it says that its OAuth metadata is on another origin")))
            .transpose()?;
        let root = format!("{}/.well-known/oauth-protected-resource", &server[..Position::BeforePath]);
        let mut places = named.map_or_else(
            || vec![format!("{root}{}", server.path().trim_end_matches('/')), root],
            |url| vec![url.into()],
        );
        places.dedup();
        for place in places {
            if let Some(found) = document::<Self>(web, &place).await? {
                // Or it could ask for a token that is good at another server.
                return if found.covers(server) {
                    Ok(Some(found))
                } else {
                    Err(Error::other("its OAuth metadata is about another resource"))
                };
            }
        }
        Ok(None)
    }

    pub fn is_wider_than(&self, server: &Url) -> bool {
        !Url::parse(&self.resource).is_ok_and(|own| folder(&own) == folder(server))
    }

    fn covers(&self, server: &Url) -> bool {
        Url::parse(&self.resource)
            .is_ok_and(|own| own.origin() == server.origin() && folder(server).starts_with(&folder(&own)))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub jwks_uri: Option<String>,
    pub scopes_supported: Option<Scopes>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: bool,
    pub authorization_response_iss_parameter_supported: bool,
}

impl Metadata {
    pub async fn discover(web: &dyn Fetch, issuer: &str) -> Result<Self, Error> {
        let url = Url::parse(issuer).map_err(Error::other)?;
        let (origin, path) = (&url[..Position::BeforePath], url.path().trim_end_matches('/'));
        let mut places = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        places.dedup();
        Self::first(web, issuer, places).await
    }

    /// For an OpenID provider, whose OAuth metadata can lack its keys.
    pub async fn of_openid(web: &dyn Fetch, issuer: &str) -> Result<Self, Error> {
        let place = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        match Self::first(web, issuer, vec![place]).await {
            Err(_) => Self::discover(web, issuer).await,
            found => found,
        }
    }

    async fn first(web: &dyn Fetch, issuer: &str, places: Vec<String>) -> Result<Self, Error> {
        for place in places {
            match document::<Self>(web, &place).await?.filter(|found| !found.issuer.is_empty()) {
                Some(found) if found.issuer == issuer => return Ok(found),
                Some(_) => return Err(Error::other(format!("the metadata of {issuer} names another issuer"))),
                None => {}
            }
        }
        Err(Error::other(format!("{issuer} publishes no authorization server metadata")))
    }

    pub fn has_pkce(&self) -> bool {
        self.code_challenge_methods_supported.iter().flatten().any(|method| method == "S256")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_challenge_is_found_among_others() {
        let value = r#"Basic realm="a, scope=\"no\"", bearer error=insufficient_scope, SCOPE="b a  b", resource_metadata="https://h/m""#;
        let headers = HeaderMap::from_iter([(http::header::WWW_AUTHENTICATE, value.parse().unwrap())]);
        let expected =
            Challenge { metadata: Some("https://h/m".into()), scopes: crate::scopes("a b"), lacks_scope: true };
        assert_eq!((Challenge::of(&headers), Challenge::of(&HeaderMap::new())), (expected, Challenge::default()));
    }

    #[test]
    fn a_resource_covers_only_addresses_under_it() {
        let server = Url::parse("https://h.example/team/mcp?x=1").unwrap();
        let covers = |resource: &&str| {
            Resource {
                resource: (*resource).into(),
                authorization_servers: Vec::new(),
                scopes_supported: Scopes::new(),
            }
            .covers(&server)
        };
        assert!(["https://h.example", "https://H.example:443/team/", "https://h.example/team/mcp"].iter().all(covers));
        assert!(
            ![
                "http://h.example",
                "https://h.example:8443",
                "https://h.example/te",
                "https://h.example/team/mcp/x",
                "urn:x"
            ]
            .iter()
            .any(covers)
        );
    }
}
