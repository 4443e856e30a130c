//! A profile's approvals, defences and budget.

use picket_domain::registry::Footprint;
use picket_proto::policy::Defence;
use serde_json::{Value, json};

use super::Editor;
use crate::console::lab::tour::description;
use crate::console::pages::change;
use crate::console::pages::prelude::*;

const CHOICES: [Choice; 3] = [
    (
        "approvals",
        "Which calls a person approves",
        &[
            ("writes", "Every write"),
            ("risky", "Risky writes"),
            ("all", "Every call"),
            ("none", "None"),
        ],
    ),
    (
        "approver",
        "Who approves them",
        &[("caller", "The caller"), ("second-person", "An operator")],
    ),
    (
        "egress.action",
        "A protected value on its way out",
        &[("refuse", "Is refused"), ("ask", "Is asked about")],
    ),
];
const BUDGETS: [&str; 3] = ["servers", "tools", "tokens"];

fn field_of(defence: Defence) -> String {
    format!("defences.{defence}")
}

/// The profile as this form has it.
fn as_fields(editor: &Editor<'_>) -> Fields {
    let spec = &editor.spec;
    let settings = spec.settings(0);
    let mut fields = Fields::default()
        .with("approvals", spec.approvals)
        .with("approver", spec.approver)
        .with("egress.action", spec.egress.action)
        .with("owner", spec.owner.as_ref().map_or("", |team| team.as_str()));
    for defence in Defence::SWITCHED {
        let switch = match (settings.is_on(defence), settings.runs(defence)) {
            (true, _) => "on",
            (false, true) => "shadow",
            (false, false) => "off",
        };
        fields = fields.with(&field_of(defence), switch);
    }
    for (key, most) in BUDGETS
        .into_iter()
        .zip([spec.budget.servers, spec.budget.tools, spec.budget.tokens])
    {
        fields = fields.with(key, most.map(|most| most.to_string()).unwrap_or_default());
    }
    fields
}

fn switch(values: &Fields, defence: Defence) -> Markup {
    let can_shadow = !matches!(defence, Defence::Fencing | Defence::Audit);
    let options = [("on", "On"), ("shadow", "In shadow"), ("off", "Off")];
    let options = options
        .into_iter()
        .filter(|(value, _)| can_shadow || *value != "shadow");
    html! {
        label.switch {
            span { strong { (defence) } small { (description(defence)) } }
            (select(&field_of(defence), values.get(&field_of(defence)), options))
        }
    }
}

pub fn tab(editor: &Editor<'_>, used: Footprint) -> Markup {
    let stored = as_fields(editor);
    let values = editor.submitted("guards").unwrap_or(&stored);
    let fields = html! {
        h2 { "Approvals" }
        div.fields {
            @for (key, question, answers) in CHOICES {
                label { (question) (select(key, values.get(key), answers.iter().copied())) }
            }
        }
        h2 { "Defences" }
        div.fields {
            @for defence in Defence::SWITCHED {
                (switch(values, defence))
            }
        }
        h2 { "Budget" }
        div.fields {
            @for (key, used) in BUDGETS.into_iter().zip([used.servers, used.tools, used.tokens]) {
                (optional_input(Some(values), key, &format!("Most {key}; it has {}", number(used)), "No limit"))
            }
        }
        h2 { "Owner" }
        div.fields { (optional_input(Some(values), "owner", "Team", "None")) }
    };
    html! { section.card { (editor.form("guards", "Preview the change", fields)) } }
}

pub fn edit(form: &Fields, spec: &mut Value) -> Result<()> {
    for (key, ..) in CHOICES {
        change::set(
            spec,
            &Vec::from_iter(key.split('.')),
            form.required::<String>(key)?.into(),
        );
    }
    for defence in Defence::SWITCHED {
        let switch: String = form.required(&field_of(defence))?;
        let defence = defence.as_str();
        let stored = spec.get("defences").and_then(|defences| defences.get(defence));
        // `fencing: false` is short for its switch, and would overrule it.
        let has_short_form = defence == "fencing" && spec.get("fencing") == Some(&false.into());
        let stored = if has_short_form {
            "off"
        } else {
            stored.and_then(Value::as_str).unwrap_or("on")
        };
        if switch == stored {
            continue;
        }
        if has_short_form {
            change::set(spec, &["fencing"], Value::Null);
        }
        change::set(spec, &["defences", defence], json!((switch != "on").then_some(switch)));
    }
    for key in BUDGETS {
        change::set(spec, &["budget", key], json!(form.parsed::<usize>(key)?));
    }
    change::set(spec, &["owner"], json!(form.parsed::<String>("owner")?));
    Ok(())
}
