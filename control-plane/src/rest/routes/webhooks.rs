//! The routes for webhooks.

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::Nothing;

pub fn add(table: &mut Table) {
    table.list(
        "/v1/webhooks",
        "List webhooks, and how each is doing",
        async |request: ApiRequest<_, Nothing>| request.service.webhooks(&request.paging, &request.actor).await,
    );
    table.post(
        "/v1/webhooks/{name}/test",
        "Send it a test event",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .test_webhook(request.params.get("name"), &request.actor)
                .await?;
            Ok(Nothing {})
        },
    );
}
