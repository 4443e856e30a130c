//! What one server may show the model: its live definitions, checked against the policy.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use picket_mcp::definition::DefinitionKind;
use picket_mcp::uri;
use picket_proto::finding::Findings;
use picket_proto::fingerprint::Definition;
use picket_proto::policy::{Access, Defence, Pin, ServerPolicy, Settings};

use crate::defences::screening::{self, Verdict};
use crate::defences::{allowlist, namespacing, pinning};
use crate::definition::UsableDefinition;
use crate::labels;
use crate::refusal::Refusal;
use crate::switch::run_check;

/// One live definition, and what the defences make of it.
#[derive(Debug)]
pub struct Item {
    pub kind: DefinitionKind,
    pub name: String,
    /// Its name in the merged catalog.
    pub exposed: String,
    pub state: Result<Arc<UsableDefinition>, Refusal>,
    /// Why defences in shadow would have withheld it.
    pub findings: Findings,
}

impl Item {
    /// Its name, if it is a tool.
    pub fn tool(&self) -> Option<&str> {
        (self.kind == DefinitionKind::Tool).then_some(&self.name)
    }
}

/// Which names a client uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// Those of the merged catalog.
    Merged,
    /// The server's own.
    Own,
}

/// Positions in [`Catalog::items`], by kind and name.
type Index = HashMap<DefinitionKind, HashMap<String, usize>>;

#[derive(Debug, Default)]
pub struct Catalog {
    items: Vec<Item>,
    by_own_name: Index,
    by_merged_name: Index,
    apps: HashSet<String>,
    /// Live definitions that match no pin, for a reviewer.
    pub held: Vec<Definition>,
    /// Whether the server runs another version than the one on record.
    pub has_drifted: bool,
}

impl Catalog {
    pub fn build(settings: &Settings, server: &ServerPolicy, definitions: &[Definition]) -> Self {
        let mut pins: HashMap<_, Vec<&Pin>> = HashMap::new();
        for pin in &server.pins {
            pins.entry((pin.definition.kind, pin.definition.name.as_str()))
                .or_default()
                .push(pin);
        }
        let names = MergedNames::assign(settings, server, definitions);
        let screener = LazyCell::new(|| screening::of_server(definitions.iter().map(|live| &*live.text)));

        let mut catalog = Self::default();
        for live in definitions {
            let variants = pins
                .get(&(live.kind, live.name.as_str()))
                .map(Vec::as_slice)
                .unwrap_or_default();
            let pin = pinning::find_pin(variants, &server.varies, live);
            if pin.is_err() && settings.runs(Defence::Pinning) {
                catalog.held.push(live.clone());
            }
            if live.kind == DefinitionKind::Version {
                catalog.has_drifted = pin.is_err();
                continue;
            }
            let fails_screen = || Verdict::of(&screener.findings(&live.text)) == Verdict::Refuse;
            let mut findings = Findings::new();
            let state = check_definition(settings, server, live, pin, fails_screen, &mut findings);
            catalog.add(Item {
                kind: live.kind,
                name: live.name.clone(),
                exposed: names.of(live),
                state,
                findings,
            });
        }
        catalog
    }

    /// The catalog of a server that has not been read, as if its definitions were exactly its pins.
    pub fn of_pins(settings: &Settings, server: &ServerPolicy) -> Self {
        let pinned = server.pins.iter().map(|pin| &pin.definition);
        let listed = pinned.filter(|definition| definition.kind != DefinitionKind::Lock);
        let definitions: Vec<_> = listed.cloned().collect();
        Self::build(settings, server, &definitions)
    }

    fn add(&mut self, item: Item) {
        if let Ok(definition) = &item.state {
            self.apps.extend(definition.app.clone());
        }
        let by_own_name = self.by_own_name.entry(item.kind).or_default();
        if let Some(first) = by_own_name.get(&item.name).and_then(|index| self.items.get_mut(*index)) {
            // A name listed twice could run as either definition, so both must pass.
            if item.state.is_err() {
                first.state = item.state;
            }
            return;
        }
        by_own_name.insert(item.name.clone(), self.items.len());
        self.by_merged_name
            .entry(item.kind)
            .or_default()
            .insert(item.exposed.clone(), self.items.len());
        self.items.push(item);
    }

    pub fn find(&self, kind: DefinitionKind, name: &str, naming: Naming) -> Option<&Item> {
        let find_in = |index: &Index| self.items.get(*index.get(&kind)?.get(name)?);
        match naming {
            Naming::Own => find_in(&self.by_own_name),
            Naming::Merged => find_in(&self.by_merged_name)
                .or_else(|| find_in(&self.by_own_name).filter(|item| self.is_for_own_page(item))),
        }
    }

    /// Whether one of the server's MCP Apps pages may call this, by the only name that the page knows.
    fn is_for_own_page(&self, item: &Item) -> bool {
        let is_allowed = item.state.as_ref().map_or(true, |tool| tool.is_for_apps);
        !self.apps.is_empty() && item.tool().is_some_and(namespacing::is_bare) && is_allowed
    }

    /// Whether an approved tool names this URI as its MCP Apps page.
    pub fn has_app(&self, uri: &str) -> bool {
        self.apps.contains(uri)
    }

    pub fn usable(&self, kind: DefinitionKind) -> impl Iterator<Item = (&Item, &UsableDefinition)> {
        let of_kind = self.items.iter().filter(move |item| item.kind == kind);
        of_kind.filter_map(|item| Some((item, item.state.as_deref().ok()?)))
    }
}

/// The defences that a definition passes before the model sees it, in order.
fn check_definition(
    settings: &Settings,
    server: &ServerPolicy,
    live: &Definition,
    pin: Result<&Pin, Refusal>,
    fails_screen: impl FnOnce() -> bool,
    findings: &mut Findings,
) -> Result<Arc<UsableDefinition>, Refusal> {
    // A pin was screened when it was approved.
    let is_flagged = || pin.as_ref().map_or_else(|_| fails_screen(), |pin| pin.flagged);
    run_check(settings, Defence::Allowlist, findings, || {
        allowlist::check_definition(server, live)
    })?;
    run_check(settings, Defence::Pinning, findings, || pin.clone().map(drop))?;
    run_check(settings, Defence::Screening, findings, || {
        screening::check_definition(live, is_flagged())
    })?;

    let definition = match pin {
        Ok(pin) => UsableDefinition::new(pin.clone(), labels::of_pin(pin, &server.labels)),
        Err(_) => UsableDefinition::new(unreviewed_pin(live), labels::of_unreviewed(live, &server.labels)),
    };
    Ok(Arc::new(definition))
}

/// Stands in for a pin while pinning is not enforced. No reviewer has vouched for the tool's `readOnlyHint`.
fn unreviewed_pin(live: &Definition) -> Pin {
    let access = if live.kind == DefinitionKind::Tool {
        Access::Write
    } else {
        Access::Read
    };
    Pin {
        definition: live.clone(),
        access,
        flagged: false,
    }
}

/// The names of one server's definitions in the merged catalog.
struct MergedNames<'a> {
    server: &'a ServerPolicy,
    tools: HashMap<&'a str, String>,
    prompts: HashMap<&'a str, String>,
}

impl<'a> MergedNames<'a> {
    fn assign(settings: &Settings, server: &'a ServerPolicy, definitions: &'a [Definition]) -> Self {
        let assign = |kind: DefinitionKind| {
            if !settings.is_on(Defence::Namespacing) {
                return HashMap::new();
            }
            let names = definitions
                .iter()
                .filter(|live| live.kind == kind)
                .map(|live| live.name.as_str());
            namespacing::assign(&server.name, &names.collect(), settings.name_limit)
        };
        Self {
            server,
            tools: assign(DefinitionKind::Tool),
            prompts: assign(DefinitionKind::Prompt),
        }
    }

    fn of(&self, live: &Definition) -> String {
        let names = match live.kind {
            DefinitionKind::Template => return uri::qualify(self.server.name.as_str(), &live.name),
            DefinitionKind::Tool => &self.tools,
            _ => &self.prompts,
        };
        names.get(live.name.as_str()).unwrap_or(&live.name).clone()
    }
}
