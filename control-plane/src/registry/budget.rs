//! How much a profile shows the model, and the most that it may.

use std::collections::BTreeMap;

use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::{self, Json};
use picket_proto::policy::{Defence, Policy};
use serde::{Deserialize, Serialize};

/// Tokenisers differ, so this is an estimate that every version makes the same way.
const BYTES_PER_TOKEN: usize = 4;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Budget {
    pub servers: Option<usize>,
    pub tools: Option<usize>,
    pub tokens: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    pub servers: usize,
    pub tools: usize,
    /// Of the tools and the servers' instructions.
    pub tokens: usize,
}

impl Footprint {
    pub fn of(policy: &Policy) -> Self {
        let (settings, listed) = (&policy.settings, policy.servers.iter().filter(|server| server.listed));
        // Of a definition's approved variants, the largest counts.
        let mut sizes = BTreeMap::new();
        for (server, pin) in listed.clone().flat_map(|server| server.pins.iter().map(move |pin| (server, pin))) {
            let (kind, name) = (pin.definition.kind, &pin.definition.name);
            let is_allowed = server.tools.as_ref().is_none_or(|tools| tools.contains(name));
            let is_shown =
                kind == DefinitionKind::Instructions || kind == DefinitionKind::Tool && is_allowed && !settings.search;
            if is_shown && !(pin.flagged && settings.is_on(Defence::Screening)) {
                let bytes = Json::parse(&*pin.definition.text).map_or(0, |json| json::canonical(json.root()).len());
                let size = sizes.entry((&server.name, kind == DefinitionKind::Tool, name)).or_default();
                *size = bytes.max(*size);
            }
        }
        let (own_tools, own_bytes) = if settings.search { (2, picket_guard::search::TOOLS.len()) } else { (0, 0) };
        Self {
            servers: listed.count(),
            tools: own_tools + sizes.keys().filter(|(_, is_tool, _)| *is_tool).count(),
            tokens: (own_bytes + sizes.values().sum::<usize>()).div_ceil(BYTES_PER_TOKEN),
        }
    }
}

impl Budget {
    /// Each figure that is over, beside its cap.
    pub fn excess(&self, used: Footprint) -> Vec<String> {
        let all = [
            ("servers", used.servers, self.servers),
            ("tools", used.tools, self.tools),
            ("tokens", used.tokens, self.tokens),
        ];
        let over = all.into_iter().filter_map(|(what, used, cap)| Some((what, used, cap.filter(|cap| used > *cap)?)));
        over.map(|(what, used, cap)| format!("{used} {what}, and its budget is {cap}")).collect()
    }
}
