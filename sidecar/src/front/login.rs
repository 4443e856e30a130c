//! `/servers/NAME/sign-in`, for `picket login` and `picket logout`.

use std::collections::HashMap;
use std::sync::Arc;

use http::request::Parts;
use http::{Method, StatusCode};
use picket_guard::Refusal;
use picket_proto::names::{Caller, Identity, ServerName};
use picket_proto::policy::Defence;
use serde_json::{Value, json};

use super::response::{self, Response};
use crate::gateway::{Gateway, Visitor};
use crate::tokens::Outcome;
use crate::upstream::Fault;

pub fn server(path: &str) -> Option<ServerName> {
    path.strip_prefix("/servers/")?.strip_suffix("/sign-in")?.parse().ok()
}

/// Only the profile's login client may act for a person's other agents. They still have to sign in themselves.
fn acting_for(gateway: &Gateway, visitor: Visitor, agent: Option<&str>) -> Result<Visitor, Refusal> {
    let (own, policy) = (visitor.identity.agent.as_deref(), gateway.policy()?);
    let (Some(user), Some(agent)) = (&visitor.identity.user, agent.filter(|agent| Some(*agent) != own)) else {
        return Ok(visitor);
    };
    let is_login =
        policy.settings.oidc.as_ref().and_then(|oidc| oidc.login_client.as_deref()).is_some_and(|it| Some(it) == own);
    if !is_login || agent.len() > 256 || agent.contains(char::is_control) {
        let why = "only the profile's `oidc.loginClient` may sign in or out for another agent";
        gateway.record_turned_away(Some(&visitor.identity.name), "picket/sign-in", Defence::Authentication, why);
        return Err(Refusal::new(Defence::Authentication, why));
    }
    let name = Caller::of(user, Some(agent), visitor.identity.tenant.as_deref());
    let identity = Arc::new(Identity { name, agent: Some(agent.into()), ..Identity::clone(&visitor.identity) });
    let shadowed = own.iter().map(|own| format!("done through agent {own}")).collect();
    Ok(Visitor { identity, shadowed, ..visitor.clone() })
}

/// `POST` starts one, `PUT` waits for its end or gives its code, and `DELETE` signs out.
async fn act(gateway: &Gateway, request: &Parts, visitor: Visitor, server: &ServerName) -> Result<Value, Refusal> {
    let query: HashMap<_, _> =
        url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).collect();
    let visitor = acting_for(gateway, visitor, query.get("agent").map(|agent| &**agent))?;
    let failed = |fault: Fault| Refusal::new(Defence::Authentication, format!("for server {server}, {fault}"));
    match request.method {
        Method::POST => {
            let attempt = gateway.begin_sign_in(&visitor, server).await?.map_err(failed)?;
            return Ok(json!({"url": attempt.link, "needs_code": attempt.needs_code}));
        }
        Method::PUT => {
            let attempt = gateway.sign_in_of(&visitor, server)?;
            match attempt.returned().await {
                Outcome::Done(done) => done,
                _ => attempt.confirm(query.get("code").map_or("", |code| code)),
            }
            .map_err(failed)?;
            gateway.signed(&visitor, server, "picket/sign-in")?;
        }
        Method::DELETE => {
            let is_revoked = gateway.sign_out(&visitor, server).await?;
            return Ok(json!({"caller": visitor.identity.name, "revoked": is_revoked}));
        }
        _ => return Err(Refusal::new(Defence::Protocol, "use `picket login`")),
    }
    Ok(json!({"caller": visitor.identity.name}))
}

pub async fn handle(gateway: &Gateway, request: &Parts, visitor: Visitor, server: &ServerName) -> Response {
    match act(gateway, request, visitor, server).await {
        Ok(answer) => response::json(StatusCode::OK, answer.to_string()),
        Err(refusal) => response::json(StatusCode::CONFLICT, json!({"error": {"message": refusal.reason}}).to_string()),
    }
}
