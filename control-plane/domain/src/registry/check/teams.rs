//! Checks of teams, and of the webhooks that serve them.

use picket_proto::account::is_object_name;
use picket_proto::names::{TeamName, WebhookName};

use super::Checker;
use crate::registry::{FLAG_WEBHOOK, SecretFile, TeamSpec, WebhookFormat, WebhookSpec};

impl Checker<'_> {
    pub(super) fn team_exists(&mut self, team: &TeamName, path: &[&str]) {
        let cause = format!("there is no Team named {team}; an administrator can apply one");
        self.require(self.known.teams.contains_key(team), path, cause);
    }

    pub(super) fn team(&mut self, name: &TeamName, spec: &TeamSpec) {
        for (group, roles) in &spec.groups {
            let at = &["spec", "groups", group];
            self.require(
                !group.trim().is_empty() && !group.contains('\0'),
                at,
                "must be a group's name",
            );
            for role in roles.iter().filter(|role| !role.is_for_teams()) {
                self.fail(at, format!("the role {role} cannot be limited to a team"));
            }
        }
        let at = &["spec", "namespaces"];
        for namespace in &spec.namespaces {
            let is_name = is_object_name(namespace) && !namespace.contains('.');
            self.require(is_name, at, format!("{namespace:?} is not a namespace's name"));
            let mut others = self.known.teams.iter().filter(|(other, _)| *other != name);
            if let Some((other, _)) = others.find(|(_, spec)| spec.namespaces.contains(namespace)) {
                self.fail(at, format!("{namespace} is a namespace of team {other}"));
            }
        }
    }

    pub(super) fn webhook(&mut self, name: &WebhookName, spec: &WebhookSpec) {
        let cause = "this is the name of the webhook that --webhook-url gives";
        self.require(name.as_str() != FLAG_WEBHOOK, &["metadata", "name"], cause);
        self.secret_file(&spec.url, "url");
        match &spec.secret {
            Some(secret) => self.secret_file(secret, "secret"),
            None => {
                let cause = "a webhook with `format: json` needs a `secret`, so that its receiver can trust it";
                self.require(spec.format != WebhookFormat::Json, &["spec"], cause);
            }
        }
        for team in &spec.teams {
            self.team_exists(team, &["spec", "teams"]);
        }
    }

    fn secret_file(&mut self, SecretFile { file }: &SecretFile, key: &str) {
        let is_plain = file
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let cause = "must be the name of a file in --webhook-secrets-dir";
        self.require(
            is_plain && !file.is_empty() && !file.starts_with('.'),
            &["spec", key, "file"],
            cause,
        );
    }
}
