//! The routes for reviews of changes.

use picket_domain::model::{ReplayQuery, ReviewDecision, ReviewQuery};

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::Nothing;

pub fn add(table: &mut Table) {
    table.list(
        "/v1/reviews",
        "List reviews, newest first",
        async |request: ApiRequest<_, ReviewQuery>| {
            request
                .service
                .reviews(&request.input, &request.paging, &request.actor)
                .await
        },
    );

    table.get(
        "/v1/reviews/{id}",
        "Show what changed",
        async |request: ApiRequest<_, Nothing>| request.service.review(request.params.get("id"), &request.actor).await,
    );

    table.get(
        "/v1/reviews/{id}/replay",
        "Say what its approval would have done to the calls on record",
        async |request: ApiRequest<_, ReplayQuery>| {
            request
                .service
                .replay_review(request.params.get("id"), request.input, &request.actor)
                .await
        },
    );
    table.post(
        "/v1/reviews/{id}/decide",
        "Approve or reject",
        async |request: ApiRequest<_, ReviewDecision>| {
            request
                .service
                .decide_review(request.params.get("id"), request.input, &request.actor)
                .await
        },
    );

    table.post(
        "/v1/reviews/{id}/rollback",
        "Undo an approval",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .roll_back(request.params.get("id"), &request.actor)
                .await
        },
    );
}
