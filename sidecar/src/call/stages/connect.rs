//! The `connect` stage: gets the caller's link to the server, once the server's definitions have been checked.

use std::path::PathBuf;
use std::sync::Arc;

use picket_guard::run_check;
use picket_guard::scopes::{self, Operation};
use picket_mcp::capabilities::Capabilities;
use picket_proto::policy::Defence;
use url::Url;

use super::admit::unknown;
use crate::call::context::CallContext;
use crate::call::state::Call;
use crate::call::stop::Stop;
use crate::call::target::Subject;
use crate::error::UpstreamError;
use crate::upstream::LinkHandle;
use crate::window::Window;

/// Returns None if the policy was replaced during the wait.
pub async fn connect(call: &mut Call<'_>, context: &CallContext<'_>) -> Result<Option<LinkHandle>, Stop> {
    let client = &call.peer.client;
    let user = client.link_user();
    let mut root = None;
    if context.pool.needs_folder && user.window.and_then(Window::folder).is_none() {
        root = Box::pin(first_root(call)).await;
    }
    let link = context.pool.link_for_call(user, root.as_deref()).await;
    if let Some(refusal) = context.pool.refusal() {
        return Err(refusal.clone().into());
    }
    call.record.policy = context.active.policy.number;
    if let Err(UpstreamError::SignIn(_)) = link {
        check_usable_after_sign_in(call, context)?;
    }
    let newest = call.peer.services.policy.leased()?;
    if !Arc::ptr_eq(&newest.policy, &context.active.policy) {
        return Ok(None);
    }
    Ok(Some(link?))
}

/// The client's first root that is a file's URL. It is asked each time, since its roots can change unannounced.
async fn first_root(call: &Call<'_>) -> Option<PathBuf> {
    let client = &call.peer.client;
    if !client.capabilities.has(Capabilities::ROOTS) || !client.can_be_asked_during(&call.target.method) {
        return None;
    }
    let answer = call.peer.ask("picket-roots", "roots/list", "{}".into()).await?;
    let urls = answer.json.root().list("roots");
    let mut urls = urls.filter_map(|root| Url::parse(&root.text("uri")?).ok());
    urls.find(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// Nobody is asked to sign in for a tool or prompt that they could not then use.
fn check_usable_after_sign_in(call: &mut Call<'_>, context: &CallContext<'_>) -> Result<(), Stop> {
    let client = &call.peer.client;
    let Subject::Definition { kind, name } = call.target.subject else {
        return Ok(());
    };
    let Some(catalog) = context.pool.catalog_before_sign_in() else {
        return Ok(());
    };
    let item = catalog.find(kind, name, client.naming()).ok_or_else(|| unknown(call))?;
    let definition = item.state.clone()?;

    let settings = context.settings();
    let operation = Operation {
        server: &context.server.name,
        tool: definition.tool(),
        access: definition.access(),
    };
    run_check(settings, Defence::Scopes, &mut call.record.findings, || {
        scopes::check(settings, &client.authenticated.identity, operation).map(drop)
    })?;
    Ok(())
}
