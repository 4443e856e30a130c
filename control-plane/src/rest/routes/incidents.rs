//! The routes for disconnects, incidents and drills.

use picket_domain::model::{ActivityQuery, IncidentQuery, NewDrill, WhichTool};

use crate::rest::request::ApiRequest;
use crate::rest::table::Table;
use crate::rest::types::Nothing;

pub fn add(table: &mut Table) {
    table.post(
        "/v1/servers/{name}/disconnect",
        "Cut a server or a tool off; needs a reason",
        async |request: ApiRequest<_, WhichTool>| {
            request
                .service
                .disconnect(request.params.get("name"), request.input, &request.actor)
                .await
        },
    );

    table.post(
        "/v1/servers/{name}/reconnect",
        "Lift a disconnect",
        async |request: ApiRequest<_, WhichTool>| {
            request
                .service
                .reconnect(request.params.get("name"), request.input, &request.actor)
                .await
        },
    );

    table.post(
        "/v1/publishers/{name}/disconnect",
        "Cut its servers off; needs a reason",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .disconnect_publisher(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.post(
        "/v1/publishers/{name}/reconnect",
        "Lift its disconnect",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .reconnect_publisher(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.post(
        "/v1/callers/{name}/disconnect",
        "Cut a caller off; needs a reason",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .disconnect_caller(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.post(
        "/v1/callers/{name}/reconnect",
        "Lift their disconnect",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .reconnect_caller(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.post(
        "/v1/profiles/{name}/disconnect",
        "Cut all of a profile off; needs a reason",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .disconnect_profile(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.post(
        "/v1/profiles/{name}/reconnect",
        "Lift its disconnect",
        async |request: ApiRequest<_, Nothing>| {
            request
                .service
                .reconnect_profile(request.params.get("name"), &request.actor)
                .await
        },
    );

    table.get(
        "/v1/activity",
        "Say what one person, agent or caller has read and sent",
        async |request: ApiRequest<_, ActivityQuery>| request.service.activity(request.input, &request.actor).await,
    );

    table.list(
        "/v1/disconnects",
        "List what is off",
        async |request: ApiRequest<_, Nothing>| request.service.disconnects(&request.paging, &request.actor).await,
    );

    table.get(
        "/v1/servers/{name}/incident",
        "Say what a server has touched",
        async |request: ApiRequest<_, IncidentQuery>| {
            request
                .service
                .incident(request.params.get("name"), request.input, &request.actor)
                .await
        },
    );

    table.post(
        "/v1/drills",
        "Time a disconnect across the fleet",
        async |request: ApiRequest<_, NewDrill>| request.service.drill(request.input, &request.actor).await,
    );

    table.list(
        "/v1/drills",
        "List drills, newest first",
        async |request: ApiRequest<_, Nothing>| request.service.drills(&request.paging, &request.actor).await,
    );
}
