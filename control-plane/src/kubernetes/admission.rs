//! The admission webhooks: one adds the sidecar to pods, and one refuses objects that cannot be read.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use picket_domain::registry::Document;
use serde_json::{Value, json};

use super::accounts;
use super::inject::{self, Config};
use crate::service::Service;

/// An object can be 3 MiB, and an update brings two.
const MAX_BODY_BYTES: usize = 7 << 20;
/// The lookup mostly gives a warning, which is not worth delaying a pod for.
const PROFILE_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

type Review = Json<AdmissionReview<DynamicObject>>;
type Shared = State<(Service, Arc<Config>)>;

/// What a namespace's label says. In a locked one, no pod can opt out of the sidecar or the lock.
#[derive(PartialEq)]
enum Namespace {
    Unlocked,
    Locked,
}

pub fn router(service: Service, config: Config) -> Router {
    Router::new()
        .route(
            "/inject",
            post(async |shared: Shared, review: Review| inject_pod(shared, review, Namespace::Unlocked).await),
        )
        .route(
            "/inject-locked",
            post(async |shared: Shared, review: Review| inject_pod(shared, review, Namespace::Locked).await),
        )
        .route("/mislabelled", post(async |review: Review| refuse_mislabelled(review)))
        .route("/validate", post(async |review: Review| validate_object(review)))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state((service, config.into()))
}

fn unreadable() -> Review {
    Json(AdmissionResponse::invalid("the review holds no request").into_review())
}

async fn inject_pod(State((service, config)): Shared, Json(review): Review, namespace: Namespace) -> Review {
    let Ok::<AdmissionRequest<_>, _>(request) = review.try_into() else {
        return unreadable();
    };
    let before = json!(request.object);
    let mut response = AdmissionResponse::from(&request);
    let mut after = before.clone();
    let authority = service.authority();
    let is_locked = namespace == Namespace::Locked;
    match inject::pod(&mut after, &config, Some(&authority.ca_digest), is_locked) {
        Ok(true) => {}
        Ok(false) => return Json(response.into_review()),
        Err(why) => return Json(response.deny(why).into_review()),
    }
    let name = before
        .pointer("/spec/serviceAccountName")
        .and_then(Value::as_str)
        .unwrap_or("default");
    if let Ok(account) = format!("{}/{name}", request.namespace.unwrap_or_default()).parse() {
        let wanted = after
            .pointer("/metadata/annotations/picket.dev~1profile")
            .and_then(Value::as_str);
        match (
            tokio::time::timeout(PROFILE_LOOKUP_TIMEOUT, service.profile_of(&account)).await,
            wanted,
        ) {
            // Only a warning, since the profile may be about to be applied, as when both are in one commit.
            (Ok(Ok(None)), _) => {
                response.warnings = Some(vec![format!(
                    "this pod will not start while {}",
                    accounts::unbound_message(&account)
                )])
            }
            (Ok(Ok(Some(profile))), Some(wanted)) if profile.as_str() != wanted => {
                let why = format!("picket.dev/profile: service account {account} is not bound to profile {wanted}");
                return Json(response.deny(why).into_review());
            }
            _ => {}
        }
    }
    let patched = response.clone().with_patch(json_patch::diff(&before, &after));
    Json(patched.unwrap_or_else(|error| response.deny(error)).into_review())
}

/// Refuses every pod, so that a typo in the label does not leave a namespace unguarded.
fn refuse_mislabelled(Json(review): Review) -> Review {
    let Ok::<AdmissionRequest<_>, _>(request) = review.try_into() else {
        return unreadable();
    };
    let why = "this namespace's label picket.dev/inject must be enabled, locked or disabled";
    Json(AdmissionResponse::from(&request).deny(why).into_review())
}

/// Checks only what the object shows by itself. A problem that depends on other objects goes in its status.
fn validate_object(Json(review): Review) -> Review {
    let Ok::<AdmissionRequest<_>, _>(request) = review.try_into() else {
        return unreadable();
    };
    let spec = |object: &Option<DynamicObject>| {
        object
            .as_ref()
            .and_then(|object| object.data.get("spec"))
            .cloned()
            .unwrap_or_default()
    };
    let response = AdmissionResponse::from(&request);
    let new = spec(&request.object);
    // An invalid object that is already stored must still be able to gain a label, or lose a finalizer.
    let is_same = request.old_object.is_some() && spec(&request.old_object) == new;
    let name = request
        .object
        .as_ref()
        .and_then(|object| object.metadata.name.as_deref())
        .unwrap_or(&request.name);
    let annotations = |object: &Option<DynamicObject>| {
        object
            .as_ref()
            .map(|object| object.annotations().clone())
            .unwrap_or_default()
    };
    let kind = serde_json::from_value(request.kind.kind.as_str().into()).map_err(|error| error.to_string());
    let was_invalid = |kind| Document::of_object(kind, name, &annotations(&request.old_object), &new).is_err();
    let is_same = is_same && kind.clone().is_ok_and(was_invalid);
    match kind.and_then(|kind| Document::of_object(kind, name, &annotations(&request.object), &new)) {
        Err(why) if !is_same => Json(response.deny(why).into_review()),
        _ => Json(response.into_review()),
    }
}
