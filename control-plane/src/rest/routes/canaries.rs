//! The routes for canaries.

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::Nothing;

pub fn add(table: &mut Table) {
    table.list(
        "/v1/canaries",
        "List canaries",
        async |request: ApiRequest<_, Nothing>| request.service.canaries(&request.paging, &request.actor).await,
    );
    table.get(
        "/v1/profiles/{name}/canary",
        "Compare a canary's calls with the rest",
        async |request: ApiRequest<_, Nothing>| {
            request.service.canary(request.params.get("name"), &request.actor).await
        },
    );
    table.post(
        "/v1/profiles/{name}/canary/promote",
        "Give the change to every sidecar",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .promote_canary(request.params.get("name"), &request.actor)
                .await
        },
    );
    table.post(
        "/v1/profiles/{name}/canary/rollback",
        "Drop the change",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .roll_back_canary(request.params.get("name"), &request.actor)
                .await
        },
    );
}
