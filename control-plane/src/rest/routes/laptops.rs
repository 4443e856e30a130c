//! The routes for joining a machine, for the people who have, and for what goes round Picket.

use picket_domain::model::{DirectQuery, Join};

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::Nothing;
use crate::service::can;

pub fn add(table: &mut Table) {
    table.post(
        "/v1/join",
        "Trade a sign-in for a token that enrols the person's machine",
        async |request: ApiRequest<can::Anyone, Join>| request.service.join(request.input).await,
    );

    table.list(
        "/v1/people",
        "List the people who have joined machines",
        async |request: ApiRequest<_, Nothing>| request.service.people(&request.paging, &request.actor).await,
    );

    table.post(
        "/v1/people/{name}/revoke",
        "Disconnect a person and shut their machines out; needs a reason",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .revoke_person(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.list(
        "/v1/direct-servers",
        "List what each joined machine's clients reach without Picket",
        async |request: ApiRequest<_, DirectQuery>| {
            request
                .service
                .direct_servers(&request.input, &request.paging, &request.actor)
                .await
        },
    );
}
