//! The routes for the catalog, and for requests for servers.

use picket_domain::model::{CatalogQuery, NewRequest, RequestDecision, RequestQuery};

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::Nothing;

pub fn add(table: &mut Table) {
    table.list(
        "/v1/catalog",
        "List the servers that can be asked for",
        async |request: ApiRequest<_, CatalogQuery>| {
            request
                .service
                .catalog(&request.input, &request.paging, &request.actor)
                .await
        },
    );
    table.list(
        "/v1/requests",
        "List requests for servers, newest first",
        async |request: ApiRequest<_, RequestQuery>| {
            request
                .service
                .requests(&request.input, &request.paging, &request.actor)
                .await
        },
    );
    table.post(
        "/v1/requests",
        "Ask for a server; needs a reason",
        async |request: ApiRequest<_, NewRequest>| request.service.new_request(request.input, &request.actor).await,
    );
    table.get(
        "/v1/requests/{id}",
        "Show a request and its answer",
        async |request: ApiRequest<_, Nothing>| request.service.request(request.params.get("id"), &request.actor).await,
    );
    table.post(
        "/v1/requests/{id}/decide",
        "Add the server to the profile, or deny that with a reason",
        async |request: ApiRequest<_, RequestDecision>| {
            request
                .service
                .decide_request(request.params.get("id"), request.input, &request.actor)
                .await
        },
    );
    table.post(
        "/v1/requests/{id}/withdraw",
        "Withdraw one's own request",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .withdraw_request(request.params.get("id"), &request.actor)
                .await
        },
    );
}
