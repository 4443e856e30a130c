//! Answers "what would happen if", and changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use picket_guard::explain::{Explanation, explain};
use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::Json;
use picket_proto::grpc::Signed;
use picket_proto::names::Identity;
use picket_proto::policy::{Access, Disconnect, Pin, Policy};
use sqlx::query_as;

use super::change::registered;
use super::{Store, pins, tokens};
use crate::api::{Approval, Impact, Question};
use crate::error::{Error, Result};
use crate::registry::{self, Footprint};

impl Store {
    /// What the profile's newest policy makes of one tool call.
    pub async fn explain(&self, profile: &str, question: Question) -> Result<Explanation> {
        tokens::require_profile(&self.pool, profile).await?;
        let stored = query_as("SELECT statement, signature FROM policies WHERE profile = $1").bind(profile);
        let (statement, signature) = stored.fetch_one(&self.pool).await?;
        let key = &self.authority.public_key;
        let policy: Policy = key.open(&Signed { statement, signature })?;
        let disconnects =
            policy.disconnects.iter().map(|signed| key.open(signed)).collect::<Result<Vec<Disconnect>, _>>()?;
        let arguments = Json::parse(question.arguments.as_deref().unwrap_or("{}"));
        let arguments = arguments.map_err(|error| Error::Invalid(format!("the arguments cannot be read: {error}")))?;
        if !arguments.root().is_object() {
            return Err(Error::Invalid("the arguments must be a JSON object".into()));
        }
        let known = policy.callers.values().find(|caller| caller.name == question.caller);
        let known = known.map_or_else(|| question.caller.clone().into(), |known| Identity::clone(known));
        let caller = Identity {
            name: known.name,
            tenant: question.tenant.or(known.tenant),
            groups: question.groups.unwrap_or(known.groups),
        };
        let called = (&*question.server, &*question.tool);
        let mut explanation =
            tokio::task::block_in_place(|| explain(&policy, &disconnects, &caller, called, arguments.root()));
        let held = self.reviews(false).await?.into_iter().filter(|it| (&*it.server, &*it.name) == called);
        explanation
            .findings
            .extend(held.map(|it| format!("pinning: it is refused wherever it has changed as in review {}", it.id)));
        Ok(explanation)
    }

    /// What approving these definitions would do to each profile that lists the server.
    pub async fn impact(&self, name: &str, approval: Approval) -> Result<Vec<Impact>> {
        let pin =
            |it: pins::Candidate| Pin { flagged: it.is_flagged(), access: Access::Write, definition: it.definition };
        let pins: Vec<_> = pins::screen(approval.definitions)?.into_iter().map(pin).collect();
        let tools = |pins: &[Pin]| -> std::collections::BTreeSet<String> {
            pins.iter()
                .filter(|pin| pin.definition.kind == DefinitionKind::Tool)
                .map(|pin| pin.definition.name.clone())
                .collect()
        };
        let (own, mut impacts) = (tools(&pins), Vec::new());
        for profile in
            self.profiles().await?.into_iter().filter(|it| it.spec.servers.iter().any(|it| it.as_str() == name))
        {
            let (mut servers, mut shared_names) = (registered(&self.pool, &profile.spec, false).await?, Vec::new());
            for server in &mut servers {
                if server.name.as_str() == name {
                    server.pins.clone_from(&pins);
                } else {
                    shared_names
                        .extend(tools(&server.pins).intersection(&own).map(|tool| format!("{}/{tool}", server.name)));
                }
            }
            let callers = BTreeMap::<_, Arc<_>>::new();
            let after = Footprint::of(&registry::compile(
                profile.name.clone(),
                &profile.spec,
                profile.spec.settings(0),
                callers,
                servers,
            ));
            let excess = profile.spec.budget.excess(after);
            impacts.push(Impact { profile: profile.name, before: profile.footprint, after, excess, shared_names });
        }
        Ok(impacts)
    }
}
