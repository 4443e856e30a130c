//! The routes for sidecars, keys and callers.

use picket_domain::model::{CallerTraits, FinishRotation, RolloutQuery, SidecarQuery};

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::{NewJoinToken, Nothing};

pub fn add(table: &mut Table) {
    table.list(
        "/v1/sidecars",
        "List sidecars",
        async |request: ApiRequest<_, SidecarQuery>| {
            request
                .service
                .sidecars(&request.input, &request.paging, &request.actor)
                .await
        },
    );

    table.get(
        "/v1/rollout",
        "Count the sidecars that lack a revision",
        async |request: ApiRequest<_, RolloutQuery>| request.service.rollout(request.input, &request.actor).await,
    );

    table.post(
        "/v1/sidecars/{id}/revoke",
        "Shut a sidecar out for good; needs a reason",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .revoke_sidecar(request.params.get("id"), &request.actor)
                .await
        },
    );

    table.get(
        "/v1/keys",
        "Show how the CA and the signing key stand",
        async |request: ApiRequest<_, Nothing>| request.service.rotation(&request.actor).await,
    );

    table.post(
        "/v1/keys/announce",
        "Make new keys, and send them to sidecars beside the old",
        async |request: ApiRequest<_, Nothing>| request.service.start_rotation(&request.actor).await,
    );

    table.post(
        "/v1/keys/finish",
        "Drop the old keys",
        async |request: ApiRequest<_, FinishRotation>| {
            request.service.finish_rotation(request.input, &request.actor).await
        },
    );

    table.post(
        "/v1/profiles/{name}/join-tokens",
        "Let sidecars enrol",
        async |request: ApiRequest<_, NewJoinToken>| {
            request
                .service
                .new_join_token(
                    request.params.get("name"),
                    request.input.lifetime,
                    request.input.laptops,
                    &request.actor,
                )
                .await
        },
    );

    table.post(
        "/v1/profiles/{name}/reset-egress",
        "Forgive lost values",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .reset_egress(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.list(
        "/v1/callers",
        "List callers",
        async |request: ApiRequest<_, Nothing>| request.service.callers(&request.paging, &request.actor).await,
    );

    table.post(
        "/v1/profiles/{name}/callers/{caller}/token",
        "Give a caller a new token",
        async |request: ApiRequest<_, CallerTraits>| {
            request
                .service
                .new_caller_token(
                    request.params.get("name"),
                    request.params.get("caller"),
                    request.input,
                    &request.actor,
                )
                .await
        },
    );

    table.post(
        "/v1/profiles/{name}/callers/{caller}/revoke",
        "Revoke a caller's token",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .revoke_caller(request.params.get("name"), request.params.get("caller"), &request.actor)
                .await
        },
    );
}
