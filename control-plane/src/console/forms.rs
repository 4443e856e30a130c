//! Forms and their controls. A control that takes `submitted` shows what was entered in it before.

use maud::{Markup, html};
use picket_domain::actor::Permission;

use super::components::text;
use super::fields::Fields;
use super::request::SignedIn;
use super::submission::NONCE_FIELD;

/// A setting with a few values: its key, its question, and each value with its label.
pub type Choice = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

pub fn search_box(request: &SignedIn, label: &str) -> Markup {
    html! {
        form.row role="search" {
            @if let Some(only) = request.query.get("only") {
                input type="hidden" name="only" value=(only);
            }
            input type="search" name="text" aria-label=(label) placeholder=(label) value=[request.query.get("text")];
            button { "Search" }
        }
    }
}

/// A form that posts to the current page, with the session's CSRF token.
pub fn post_form(request: &SignedIn, class: &str, body: Markup) -> Markup {
    post_form_to(request, &request.here(), class, body)
}

/// The same, for another page.
pub fn post_form_to(request: &SignedIn, to: &str, class: &str, body: Markup) -> Markup {
    html! {
        form.(class) method="post" action=(to) {
            input type="hidden" name=(NONCE_FIELD) value=(picket_proto::token::random_id::<8>());
            input type="hidden" name="csrf" value=(request.csrf_token());
            (body)
        }
    }
}

pub fn optional_input(submitted: Option<&Fields>, name: &str, label: &str, hint: &str) -> Markup {
    html! {
        label {
            (label)
            input name=(name) placeholder=(hint) autocomplete="off" value=[value_of(submitted, name)];
        }
    }
}

pub fn required_input(submitted: Option<&Fields>, name: &str, label: &str, hint: &str) -> Markup {
    html! {
        label {
            (label)
            input name=(name) placeholder=(hint) required autocomplete="off" value=[value_of(submitted, name)];
        }
    }
}

/// What was entered in a field, if its form was submitted.
pub fn value_of<'a>(submitted: Option<&'a Fields>, name: &str) -> Option<&'a str> {
    submitted?.get(name)
}

/// A drop-down list of values and their labels.
pub fn select<'a>(name: &str, chosen: Option<&str>, options: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! {
        select name=(name) {
            @for (value, label) in options {
                option value=(value) selected[chosen == Some(value)] { (picket_mcp::json::visible(label)) }
            }
        }
    }
}

pub fn checkbox(submitted: Option<&Fields>, name: &str, value: &str, label: impl maud::Render) -> Markup {
    let is_ticked = submitted.is_some_and(|form| form.has_value(name, value));
    html! {
        label.tick {
            input type="checkbox" name=(name) value=(value) checked[is_ticked];
            span { (label) }
        }
    }
}

/// Enter in a field presses a form's first button, which must not be one that approves. This is a disabled first
/// button.
pub fn disable_enter_key() -> Markup {
    html! { button hidden disabled {} }
}

/// A text area. A browser drops its first line break.
pub fn text_area(name: &str, label: &str, rows: u32, value: &str) -> Markup {
    html! {
        label {
            (label)
            textarea name=(name) rows=(rows) spellcheck="false" { "\n" (value) }
        }
    }
}

/// An action on one row of a list. It stays folded until it is asked for, and needs a reason.
pub fn row_action(request: &SignedIn, label: &str, action: &str, id: &str) -> Markup {
    let submitted = request.submitted(&[action]).filter(|form| form.get("id") == Some(id));
    html! {
        details open[submitted.is_some()] {
            summary.link { (label) "…" }
            (post_form(request, "stack step", html! {
                input type="hidden" name="id" value=(id);
                (required_input(submitted, "reason", "Reason", ""))
                button.danger name="action" value=(action) { (label) }
            }))
        }
    }
}

/// A button of a search form for each format that its results can be downloaded in.
pub fn download_buttons(field: &str, formats: &[(&str, &str)]) -> Markup {
    html! {
        @for (format, label) in formats {
            button name=(field) value=(format) { (label) }
        }
    }
}

/// Shown in place of a form to someone who lacks the permission for it.
pub fn role_needed(permission: Permission, action: &str) -> Markup {
    let names: Vec<_> = permission.everyday_roles().map(|role| role.as_str()).collect();
    let roles = match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    };
    html! { p.muted { "It takes the role " (roles) " to " (action) "." } }
}

/// What was entered in a form, for when that form cannot be shown again.
pub fn entered_values(form: &Fields) -> Markup {
    let entered = form.without(&["csrf", NONCE_FIELD, "action", "seen", "token"]);
    html! {
        @if !entered.is_empty() {
            section.card {
                h2 { "What you entered" }
                dl {
                    @for (name, value) in entered.pairs() {
                        dt { (text(name)) }
                        dd.lines { (text(value)) }
                    }
                }
            }
        }
    }
}
