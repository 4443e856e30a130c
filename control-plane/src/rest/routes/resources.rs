//! The routes for applying, deleting, exporting and scoring the registry.

use picket_domain::model::{Apply, Delete, LogQuery};
use picket_domain::registry::Kind;

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::Nothing;

pub fn add(table: &mut Table) {
    table.post(
        "/v1/apply",
        "Add or update resources, and prune others if asked",
        async |request: ApiRequest<_, Apply>| request.service.apply(request.input, &request.actor).await,
    );

    for (path, kind) in [
        ("/v1/teams/{name}/delete", Kind::Team),
        ("/v1/publishers/{name}/delete", Kind::Publisher),
        ("/v1/servers/{name}/delete", Kind::Server),
        ("/v1/profiles/{name}/delete", Kind::Profile),
        ("/v1/webhooks/{name}/delete", Kind::Webhook),
    ] {
        table.post(
            path,
            "Delete it, unless something depends on it",
            move |request: ApiRequest<_, Delete>| async move {
                request
                    .service
                    .delete(kind, request.params.get("name"), request.input, &request.actor)
                    .await
            },
        );
    }
    table.list(
        "/v1/teams",
        "List teams, and what each owns",
        async |request: ApiRequest<_, Nothing>| request.service.teams(&request.paging, &request.actor).await,
    );
    table.list(
        "/v1/resources",
        "Export every resource",
        async |request: ApiRequest<_, Nothing>| request.service.export(&request.paging, &request.actor).await,
    );

    table.list(
        "/v1/profiles",
        "List profiles",
        async |request: ApiRequest<_, Nothing>| request.service.profiles(&request.paging, &request.actor).await,
    );

    table.get(
        "/v1/profiles/{name}",
        "Show a profile",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .profile(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.list(
        "/v1/changes",
        "Read the log of changes, newest first",
        async |request: ApiRequest<_, LogQuery>| {
            request
                .service
                .changes(&request.input, &request.paging, &request.actor)
                .await
        },
    );

    table.get(
        "/v1/posture",
        "Score the controls",
        async |request: ApiRequest<_, Nothing>| request.service.posture(&request.actor).await,
    );
}
