//! The REST API. Every route demands an operator's token, which is checked before any body is read.

mod types;

use axum::extract::{DefaultBodyLimit, Extension, Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use picket_guard::explain::Explanation;
use picket_proto::token;
use serde::Deserialize;

pub use types::*;

use crate::error::{Error, Result};
use crate::store::Store;

const MAX_BODY_BYTES: usize = 64 << 20;

#[derive(Clone)]
struct Operator(String);

type By = Extension<Operator>;
type Answer<T> = Result<Json<T>>;

pub(crate) fn router(store: Store) -> Router {
    Router::new()
        .route("/v1/apply", post(apply))
        .route("/v1/servers", get(servers))
        .route("/v1/servers/{name}", get(server))
        .route("/v1/servers/{name}/approve", post(approve_server))
        .route("/v1/servers/{name}/impact", post(impact))
        .route("/v1/servers/{name}/disconnect", post(disconnect))
        .route("/v1/servers/{name}/reconnect", post(reconnect))
        .route("/v1/reviews", get(reviews))
        .route("/v1/reviews/{id}", get(review))
        .route("/v1/reviews/{id}/decide", post(decide_review))
        .route("/v1/approvals", get(approvals))
        .route("/v1/approvals/{id}", get(approval))
        .route("/v1/approvals/{id}/decide", post(decide_approval))
        .route("/v1/profiles", get(profiles))
        .route("/v1/profiles/{name}/explain", post(explain))
        .route("/v1/profiles/{name}/join-tokens", post(new_join_token))
        .route("/v1/profiles/{name}/reset-egress", post(reset_egress))
        .route("/v1/profiles/{name}/callers/{caller}", put(new_caller_token).delete(revoke_caller))
        .route("/v1/callers", get(callers))
        .route("/v1/sidecars", get(sidecars))
        .route("/v1/audit", get(audit))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(store.clone(), authenticate))
        .with_state(store)
}

async fn authenticate(State(store): State<Store>, mut request: Request, next: Next) -> Result<Response> {
    let header = request.headers().get(header::AUTHORIZATION).and_then(|header| header.to_str().ok());
    let denied = || Error::Denied("this API needs an operator's token, as `Authorization: Bearer TOKEN`".into());
    let name = store.operator(header.and_then(token::bearer).ok_or_else(denied)?).await?.ok_or_else(denied)?;
    request.extensions_mut().insert(Operator(name));
    Ok(next.run(request).await)
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Denied(_) => StatusCode::UNAUTHORIZED,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Database(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            tracing::error!("{self}");
        }
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let problem = Json(Problem { status: status.as_u16(), detail: self.to_string() });
        (status, challenge, [(header::CONTENT_TYPE, "application/problem+json")], problem).into_response()
    }
}

async fn apply(store: State<Store>, Json(body): Json<Apply>) -> Answer<Applied> {
    store.apply(body.files).await.map(Json)
}

async fn servers(store: State<Store>) -> Answer<Vec<Server>> {
    store.servers().await.map(Json)
}

async fn server(store: State<Store>, name: Path<String>) -> Answer<ServerDetail> {
    store.server(&name).await.map(Json)
}

async fn approve_server(
    store: State<Store>,
    by: By,
    name: Path<String>,
    Json(body): Json<Approval>,
) -> Answer<Revision> {
    store.approve_server(&name, body, &by.0.0).await.map(Json)
}

async fn disconnect(store: State<Store>, by: By, name: Path<String>, Json(body): Json<Reason>) -> Answer<Revision> {
    store.disconnect(&name, body.reason, &by.0.0).await.map(Json)
}

async fn reconnect(store: State<Store>, by: By, name: Path<String>) -> Answer<Revision> {
    store.reconnect(&name, &by.0.0).await.map(Json)
}

#[derive(Deserialize)]
struct ListQuery {
    #[serde(default)]
    all: bool,
}

async fn reviews(store: State<Store>, query: Query<ListQuery>) -> Answer<Vec<Review>> {
    store.reviews(query.all).await.map(Json)
}

async fn review(store: State<Store>, id: Path<i64>) -> Answer<ReviewDetail> {
    store.review(*id).await.map(Json)
}

async fn decide_review(
    store: State<Store>,
    by: By,
    id: Path<i64>,
    Json(body): Json<ReviewDecision>,
) -> Answer<Revision> {
    store.decide_review(*id, body, &by.0.0).await.map(Json)
}

async fn impact(store: State<Store>, name: Path<String>, Json(body): Json<Approval>) -> Answer<Vec<Impact>> {
    store.impact(&name, body).await.map(Json)
}

async fn approvals(store: State<Store>, query: Query<ListQuery>) -> Answer<Vec<CallApproval>> {
    store.approvals(query.all).await.map(Json)
}

async fn approval(store: State<Store>, id: Path<String>) -> Answer<CallApproval> {
    store.approval(&id).await.map(Json)
}

async fn decide_approval(
    store: State<Store>,
    by: By,
    id: Path<String>,
    body: Json<CallDecision>,
) -> Answer<CallApproval> {
    store.decide_approval(&id, body.approve, &by.0.0).await.map(Json)
}

async fn explain(store: State<Store>, name: Path<String>, Json(body): Json<Question>) -> Answer<Explanation> {
    store.explain(&name, body).await.map(Json)
}

async fn profiles(store: State<Store>) -> Answer<Vec<Profile>> {
    store.profiles().await.map(Json)
}

async fn new_join_token(store: State<Store>, by: By, name: Path<String>, body: Json<NewJoinToken>) -> Answer<Token> {
    Ok(Json(Token { token: store.new_join_token(&name, body.lifetime, &by.0.0).await?.to_secret() }))
}

async fn reset_egress(store: State<Store>, by: By, name: Path<String>) -> Answer<Revision> {
    store.reset_egress(&name, &by.0.0).await.map(Json)
}

async fn new_caller_token(
    store: State<Store>,
    by: By,
    Path((profile, name)): Path<(String, String)>,
    traits: Option<Json<CallerTraits>>,
) -> Answer<CallerToken> {
    store.new_caller_token(&profile, &name, traits.map(|it| it.0).unwrap_or_default(), &by.0.0).await.map(Json)
}

async fn revoke_caller(store: State<Store>, Path((profile, name)): Path<(String, String)>) -> Answer<Revision> {
    store.revoke_caller(&profile, &name).await.map(Json)
}

async fn callers(store: State<Store>) -> Answer<Vec<CallerView>> {
    store.callers().await.map(Json)
}

#[derive(Deserialize)]
struct SidecarQuery {
    behind: Option<i64>,
}

async fn sidecars(store: State<Store>, query: Query<SidecarQuery>) -> Answer<Vec<SidecarView>> {
    store.sidecars(query.behind).await.map(Json)
}

async fn audit(store: State<Store>, query: Query<AuditQuery>) -> Answer<Vec<AuditRow>> {
    store.search_audit(&query).await.map(Json)
}
