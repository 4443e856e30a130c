//! Opens, finds and ends handshake clients' sessions, and takes the messages that they send without an id of their own.

use std::sync::Arc;

use picket_guard::defences::server_requests;
use picket_mcp::capabilities::Capabilities;
use picket_mcp::message::{self, Message, RpcError};
use picket_proto::names::{Caller, ServerName};

use crate::call::Services;
use crate::caller::AuthenticatedCaller;
use crate::client::{Client, Session, SessionOwner};

const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

/// Starts a session for a client that is initializing, and returns it with its id.
pub fn open(services: &Services, client: Client) -> Result<(String, Arc<Session>), RpcError> {
    let id = services.session_ids.make(&client);
    let session = open_as(services, &id, client)?;
    Ok((id, session))
}

fn open_as(services: &Services, id: &str, client: Client) -> Result<Arc<Session>, RpcError> {
    let state = services.callers.state_for_request(&client.caller)?;
    let session = Session::new(client);
    state.handles().sessions.insert_as(id, SessionOwner(session.clone()))?;
    Ok(session)
}

/// Opens again a session from before the sidecar restarted.
pub fn reopen(
    services: &Services,
    caller: &AuthenticatedCaller,
    scope: Option<&ServerName>,
    id: &str,
) -> Option<Arc<Session>> {
    let (revision, capabilities) = services.session_ids.read_earlier(id, &caller.identity.name, scope)?;
    let mut client = Client::bare(caller.clone(), scope.cloned(), revision);
    client.capabilities = capabilities;
    open_as(services, id, client).ok()
}

/// A session works only for its own caller, and at the endpoint where it was opened.
pub fn find(services: &Services, caller: &Caller, scope: Option<&ServerName>, id: &str) -> Option<Arc<Session>> {
    let state = services.callers.find(caller)?;
    let session = state.handles().sessions.get(id)?.0.clone();
    (session.declared.scope.as_ref() == scope).then_some(session)
}

pub fn end(services: &Services, caller: &Caller, id: &str) {
    services.session_ids.mark_ended(id);
    if let Some(state) = services.callers.find(caller) {
        state.handles().sessions.take(id);
    }
}

/// Takes a notification or a response from a session's client.
pub fn handle_message(services: &Services, session: &Arc<Session>, message: &Message) {
    if message.is_response() {
        session.deliver_answer(message);
    } else if message.method() == ROOTS_CHANGED {
        announce_new_roots(services, &session.client());
    }
}

/// Tells each connected handshake server that may ask this client for its roots.
fn announce_new_roots(services: &Services, client: &Client) {
    let Ok(active) = services.policy.leased() else { return };
    for (server, pool) in active.pools() {
        let may_ask = server_requests::allowed(active.settings(), &server.entry) & client.capabilities;
        if client.sees(&server.name)
            && may_ask.has(Capabilities::ROOTS)
            && let Some(checked) = pool.current_connection(client.link_user())
            && !checked.connection.revision.is_stateless()
        {
            checked
                .connection
                .channel()
                .send_later(message::notification(ROOTS_CHANGED, "{}"));
        }
    }
}
