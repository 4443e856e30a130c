//! Gathers what one server has touched, or one person has done. The calls themselves come from the audit search.

use std::collections::BTreeSet;

use picket_domain::error::{Error, Result};
use picket_domain::model::{Activity, ActivityQuery, Exposed, Incident, IncidentQuery};
use picket_domain::registry::{Kind, ServerSpec};
use picket_proto::policy::{Defence, Flow};
use picket_proto::time::Time;

use super::{Authorized, Service, can, resources};
use crate::store::incident::{Profile, Scope};
use crate::{clock, store};

const MAX_ROWS: i64 = 100_000;

/// The credentials that a server with this spec was given.
fn credentials(spec: &ServerSpec) -> Vec<String> {
    let auth = spec.entry().auth;
    let issuer = auth
        .as_ref()
        .and_then(|auth| auth.issuer.as_deref())
        .unwrap_or("its authorization server");
    let mut credentials = spec.static_secrets();
    match spec.flow() {
        Some(Flow::ClientCredentials) => {
            credentials.push(format!("the sidecars' access tokens for it; revoke them at {issuer}"));
        }
        Some(Flow::TokenExchange | Flow::SignIn | Flow::Enterprise) => {
            credentials.push(format!("each caller's tokens for it; revoke them at {issuer}"));
        }
        // Picket's own tokens last five minutes, and work nowhere else.
        Some(Flow::Picket) | None => {}
    }
    credentials
}

/// Describes the secrets that a caller sent in arguments, if there were any.
fn sent_secrets(
    Exposed {
        caller,
        calls_with_secrets,
        ..
    }: &Exposed,
) -> Option<String> {
    if *calls_with_secrets == 0 {
        return None;
    }
    let advice = "which the calls show as [REDACTED:KIND]";
    Some(format!(
        "the secrets in the arguments of {caller} (calls: {calls_with_secrets}), {advice}"
    ))
}

fn end_of_period(since: Time, until: Option<Time>) -> Result<Time> {
    let until = until.unwrap_or_else(clock::now);
    if since >= until {
        return Err(Error::Invalid("--since must be in the past, and before --until".into()));
    }
    Ok(until)
}

impl Service {
    pub async fn activity(&self, query: ActivityQuery, _: &Authorized<can::View>) -> Result<Activity> {
        let at = clock::now();
        let since = query.since;
        let until = end_of_period(since, query.until)?;
        let subject = query.subject();
        if subject.is_empty() {
            return Err(Error::Invalid("give a user, an agent or a caller".into()));
        }
        let tools = store::audit::activity::tools(&self.reading, &query.search(until), MAX_ROWS).await?;
        let used: BTreeSet<_> = tools.iter().map(|used| used.profile.as_str()).collect();
        let who = query.user.as_deref().or(query.caller.as_deref());
        let profiles = store::incident::profiles_of(&self.pool, &Vec::from_iter(used), who).await?;
        let names: Vec<_> = profiles.iter().map(|profile| profile.name.clone()).collect();
        let mut caveats = self.unrecorded(&profiles, since).await?;
        caveats.extend(self.losses(&names, since).await?);
        if tools.is_empty() {
            caveats.push("No call of theirs is on record. Check the name against `picket audit search`.".into());
        }
        Ok(Activity {
            missing: store::incident::missing(&self.pool, &names, since, MAX_ROWS).await?,
            profiles: names,
            subject,
            at,
            since,
            until,
            tools,
            caveats,
        })
    }

    pub async fn incident(
        &self,
        name: &str,
        IncidentQuery { since, until }: IncidentQuery,
        _: &Authorized<can::View>,
    ) -> Result<Incident> {
        let at = clock::now();
        let until = end_of_period(since, until)?;
        let scope = Scope {
            server: name,
            since,
            until,
        };
        let spec = store::incident::current_spec(&self.pool, name)
            .await?
            .ok_or_else(|| resources::missing(Kind::Server, name))?;
        let callers = store::incident::callers(&self.reading, scope, MAX_ROWS).await?;
        let earlier_specs = store::incident::earlier_specs(&self.pool, scope).await?;
        let given: BTreeSet<_> = earlier_specs.iter().chain([&spec]).flat_map(credentials).collect();

        // A profile may have dropped the server since, and still have records of it on their way.
        let callers_profiles: Vec<_> = callers.iter().map(|caller| caller.profile.as_str()).collect();
        let profiles = store::incident::profiles(&self.pool, scope, &callers_profiles).await?;
        let profile_names: Vec<_> = profiles.iter().map(|profile| profile.name.clone()).collect();
        let mut caveats = self.unrecorded(&profiles, since).await?;
        caveats.extend(self.losses(&profile_names, since).await?);

        let mut disconnects = store::disconnects::active(&self.pool).await?;
        disconnects.retain(|disconnect| disconnect.target.server().is_some_and(|server| server.as_str() == name));
        let changes = store::incident::changes(&self.pool, scope, MAX_ROWS).await?;
        let missing = store::incident::missing(&self.pool, &profile_names, since, MAX_ROWS).await?;
        Ok(Incident {
            server: name.into(),
            publisher: spec.publisher.to_string(),
            at,
            since,
            until,
            disconnects,
            changes,
            credentials: given
                .into_iter()
                .chain(callers.iter().filter_map(sent_secrets))
                .collect(),
            missing,
            profiles: profile_names,
            callers,
            caveats,
        })
    }

    /// A sentence for each setting that keeps some of these profiles' calls out of the trail.
    async fn unrecorded(&self, profiles: &[Profile], since: Time) -> Result<Vec<String>> {
        let mut caveats = Vec::new();
        for Profile { name, spec } in profiles {
            if !spec.settings(0).is_on(Defence::Audit) {
                caveats.push(format!(
                    "Profile {name} has the audit defence off, so its calls leave no record."
                ));
            }
        }
        let horizon = Time::from_millis(self.horizon(&self.pool).await?);
        if horizon > since {
            caveats.push(format!(
                "Records from before {horizon} have been removed for their age."
            ));
        }
        Ok(caveats)
    }
}
