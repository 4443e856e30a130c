//! Checks of a profile's spec.

use std::collections::BTreeSet;

use picket_guard::redaction::Extras;
use picket_proto::policy::{Auth, Defence, Redaction, Settings};
use url::Url;

use super::Checker;
use crate::registry::ProfileSpec;
use crate::registry::profile::Switch;

/// What a tool's name needs after its server's: `__`, `_` and a hash of eight digits, and one letter of the
/// tool's own name.
const MIN_TOOL_SUFFIX: usize = 12;
const MAX_PATTERNS: usize = 64;
const MAX_OFFLINE_DAYS: u32 = 30;

impl Checker<'_> {
    pub(super) fn profile(&mut self, spec: &ProfileSpec, has_settled_rules: bool) {
        self.switches(spec);
        self.sign_in(spec);
        self.patterns(&spec.redaction.patterns);
        if let Some(rules) = &spec.rules {
            self.cedar(rules, spec, has_settled_rules);
        }
        if let Some(mix) = self.known.mix(spec) {
            self.fail(&["spec", "servers"], mix);
        }
        self.servers_and_tools(spec);
        self.origins(spec);
        self.methods(spec);
        self.flow(spec);
        self.laptops(spec);
        let lease_is_workable = spec.lease_seconds() >= 3;
        self.require(
            lease_is_workable,
            &["spec", "lease"],
            "must be at least 3s, to leave time for renewing it",
        );
    }

    fn laptops(&mut self, spec: &ProfileSpec) {
        if let Some(exception) = &spec.unconfined {
            let at = &["spec", "unconfined", "reason"];
            self.require(!exception.reason.trim().is_empty(), at, "must not be empty");
        }
        let Some(laptops) = &spec.laptops else { return };
        self.require(
            spec.auth == Auth::Token,
            &["spec", "laptops"],
            "needs the default `auth: token`; a joined machine's caller is the person who signed in",
        );
        self.require(
            laptops.settings().offline_seconds <= MAX_OFFLINE_DAYS * 86_400,
            &["spec", "laptops", "offline"],
            format!("must be at most {MAX_OFFLINE_DAYS}d"),
        );
        if laptops.groups.is_empty() && !laptops.unattended {
            self.warn(&["spec", "laptops"], "nobody can join, since it has no `groups`");
        }
    }

    fn servers_and_tools(&mut self, spec: &ProfileSpec) {
        let limit = spec.name_limit.unwrap_or(Settings::default().name_limit);
        self.require(limit <= 128, &["spec", "nameLimit"], "must be at most 128");
        let mut listed = BTreeSet::new();
        for (index, name) in spec.servers.iter().enumerate() {
            let at = &["spec", "servers", &index.to_string()];
            self.server_exists(name.as_str(), at);
            self.require(listed.insert(name), at, format!("{name} is listed twice"));
            let needed = name.as_str().len() + MIN_TOOL_SUFFIX;
            self.require(
                needed <= limit,
                at,
                format!("the tools of {name} need a `nameLimit` of at least {needed}"),
            );
        }
        for (name, tools) in &spec.tools {
            for tool in tools {
                self.tool_exists(name.as_str(), tool, &["spec", "tools", name.as_str()]);
            }
            self.require(
                listed.contains(name),
                &["spec", "tools", name.as_str()],
                "not among this profile's `servers`",
            );
        }
    }

    fn origins(&mut self, spec: &ProfileSpec) {
        for (index, origin) in spec.origins.iter().enumerate() {
            let is_origin = Url::parse(origin).is_ok_and(|url| url.origin().ascii_serialization() == *origin);
            let cause = "must be an origin such as https://app.example, with no path";
            self.require(is_origin, &["spec", "origins", &index.to_string()], cause);
        }
    }

    fn methods(&mut self, spec: &ProfileSpec) {
        for method in &spec.methods {
            let family = method.split('/').next().unwrap_or_default();
            let core = ["tools", "prompts", "resources", "tasks", "completion", "subscriptions"];
            let cause = format!("{method:?} is not an extension method");
            let is_plain = !method.is_empty() && method.bytes().all(|byte| byte.is_ascii_graphic());
            self.require(
                is_plain && !core.contains(&family.to_lowercase().as_str()),
                &["spec", "methods"],
                cause,
            );
        }
    }

    fn switches(&mut self, spec: &ProfileSpec) {
        let names = Defence::SWITCHED.map(Defence::as_str);
        let both = spec.fencing.zip(spec.defences.get(Defence::Fencing.as_str()));
        let agree = both.is_none_or(|(is_on, switch)| is_on == (*switch == Switch::On));
        self.require(
            agree,
            &["spec", "fencing"],
            "contradicts `defences.fencing`; keep one of them",
        );
        for (name, switch) in &spec.defences {
            let at = &["spec", "defences", name];
            self.require(
                names.contains(&name.as_str()),
                at,
                format!("unknown key `{name}`, expected one of {}", names.join(", ")),
            );
            let can_shadow = name != Defence::Fencing.as_str() && name != Defence::Audit.as_str();
            self.require(
                can_shadow || *switch != Switch::Shadow,
                at,
                "this one is either `on` or `off`",
            );
        }
    }

    fn patterns(&mut self, patterns: &[String]) {
        self.require(
            patterns.len() <= MAX_PATTERNS,
            &["spec", "redaction", "patterns"],
            format!("at most {MAX_PATTERNS} can be given"),
        );
        for (index, pattern) in patterns.iter().enumerate().take(MAX_PATTERNS) {
            if let Err(error) = Extras::new(&Redaction {
                patterns: vec![pattern.clone()],
                ..Redaction::default()
            }) {
                let cause = error
                    .to_string()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .replace("error: ", "");
                self.fail(&["spec", "redaction", "patterns", &index.to_string()], cause);
            }
        }
    }
}
