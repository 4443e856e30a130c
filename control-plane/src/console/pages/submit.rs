//! Adds a server from a short form, or applies registry text. Both go through `apply`.

use picket_domain::export;
use picket_domain::model::{Apply, Paging, Profile};
use picket_domain::registry::{File, Kind};
use serde_json::{Value, json};

use super::change;
use super::prelude::*;

/// A resource as text, for editing.
struct Edited {
    yaml: String,
    /// A digest of what the text was made from.
    seen: String,
    /// Of the operator's own proposal, if it starts from one.
    review: Option<i64>,
}

fn edited_kind(request: &PageRequest) -> Result<Kind> {
    Ok(request.query.parsed("kind")?.unwrap_or(Kind::Server))
}

async fn edited(request: &PageRequest, name: &str) -> Result<Edited> {
    let draft = request
        .service()
        .draft(edited_kind(request)?, name, &request.actor)
        .await?;
    let document = draft.resource.document(Some(draft.version));
    Ok(Edited {
        seen: change::digest(&draft),
        yaml: export::yaml(&[document]).map_err(|error| Error::Internal(error.to_string()))?,
        review: draft.review,
    })
}

/// The form for registry text.
fn text_form(request: &PageRequest, edited: Option<&Edited>) -> Markup {
    let submitted = request.submitted(&["apply", "preview"]);
    let source = value_of(submitted, "text").or(edited.map(|edited| &*edited.yaml));
    let rows = if edited.is_some() { 22 } else { 8 };
    let fields = html! {
        @if let Some(edited) = edited {
            input type="hidden" name="seen" value=(value_of(submitted, "seen").unwrap_or(&edited.seen));
            (change::own_proposal(edited.review))
        }
        (text_area("text", "YAML or JSON, as for picket apply", rows, source.unwrap_or_default()))
        div.line {
            (optional_input(submitted, "reason", "Reason", ""))
            button name="action" value="preview" { "Preview" }
            button.primary[edited.is_some()] name="action" value="apply" { "Apply" }
        }
    };
    post_form(request, "stack", fields)
}

/// The form for a remote server.
fn short_form(request: &PageRequest, profiles: &[Profile]) -> Markup {
    // A link can fill some of it in.
    let submitted = request.submitted(&["add"]).or(Some(&request.query));
    let trust_options = [
        ("untrusted", "Untrusted: a third party"),
        ("trusted", "Trusted: our own"),
    ];
    let mut profile_options = vec![("", "None yet")];
    for profile in profiles {
        profile_options.push((profile.name.as_str(), profile.name.as_str()));
    }
    let fields = html! {
        div.fields {
            (required_input(submitted, "name", "Name", "crm"))
            (required_input(submitted, "url", "Address", "https://mcp.example.com/mcp"))
            (required_input(submitted, "purpose", "Purpose", "Customer lookups"))
            label { "Trust" (select("trust", value_of(submitted, "trust"), trust_options)) }
            (required_input(submitted, "publisher", "Publisher", "example-inc"))
            (optional_input(submitted, "contact", "Contact, if the publisher is new", "security@example.com"))
            label { "Profile to add it to" (select("profile", value_of(submitted, "profile"), profile_options)) }
        }
        h3 { "Answers for intake, if you have them" }
        div.fields {
            (optional_input(submitted, "version", "Version", "2.1.0"))
            (optional_input(submitted, "notice", "Notice before a version ends", "90d"))
            (optional_input(submitted, "calledBy", "Who else calls it", "the public"))
            (optional_input(submitted, "onCall", "Who responds", "soc@example.com"))
            (optional_input(submitted, "runbook", "Runbook", "https://wiki.example.com/crm"))
        }
        div.line {
            (optional_input(submitted, "reason", "Reason", ""))
            button.primary name="action" value="add" { "Submit" }
        }
    };
    post_form(request, "stack", fields)
}

async fn edit_page(request: &PageRequest, name: &str) -> Result<Page> {
    let body = html! { section.card { (text_form(request, Some(&edited(request, name).await?))) } };
    Ok(Page::new(format!("Edit {name}"), body).about("If somebody else has changed it meanwhile, this is refused."))
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    request.actor.authorize::<can::InTeam<can::Submit>>()?;
    if let Some(name) = request.query.get("edit") {
        return Ok(edit_page(&request, name).await?.into());
    }
    let profiles = request
        .service()
        .profiles(
            &Paging {
                cursor: None,
                limit: Paging::MAX,
            },
            &request.actor,
        )
        .await?;
    let body = html! {
        (card("A remote server", short_form(&request, &profiles.items)))
        (card("Anything else: a command, credentials, a webhook", text_form(&request, None)))
    };
    Ok(Page::new("Submit a server", body)
        .about("Submitting approves nothing. A reviewer then takes it through intake.")
        .into())
}

/// Those of these fields that were filled in, as a JSON object.
fn trimmed_fields(form: &Fields, keys: &[&str]) -> serde_json::Map<String, Value> {
    keys.iter()
        .filter_map(|key| Some(((*key).into(), form.get(key)?.trim().into())))
        .collect()
}

/// The documents that the short form stands for: the server, its publisher if that is new, and the chosen profile.
async fn documents_from_form(request: &PageRequest) -> Result<Vec<Value>> {
    let service = request.service();
    let form = &request.form;
    let name = form.get("name").unwrap_or_default().trim();
    let publisher = form.get("publisher").unwrap_or_default().trim();
    let exists = async |kind, name| match service.document(kind, name, &request.actor).await {
        Err(Error::NotFound(_)) => Ok(false),
        found => found.map(|_| true),
    };
    change::require_new(request, Kind::Server, name).await?;
    let mut spec = trimmed_fields(form, &["publisher", "purpose", "url", "trust", "version"]);
    let mut intake = trimmed_fields(form, &["notice", "onCall", "runbook"]);
    if let Some(caller) = form.get("calledBy") {
        intake.insert("calledBy".into(), json!([caller]));
    }
    spec.insert("intake".into(), intake.into());
    let mut documents = vec![Kind::Server.document(name, &spec.into())];
    if !exists(Kind::Publisher, publisher).await? {
        let contact = form
            .get("contact")
            .ok_or_else(|| Error::Invalid(format!("the publisher {publisher} is new, so give its contact")))?;
        documents.push(Kind::Publisher.document(publisher, &json!({"contact": contact.trim()})));
    }
    if let Some(profile) = form.get("profile") {
        let draft = service.draft(Kind::Profile, profile, &request.actor).await?;
        let mut spec = draft.resource.spec();
        change::edit_list(&mut spec, "servers", |servers| servers.push(name.into()));
        documents.push(change::document(&draft, spec));
    }
    Ok(documents)
}

/// Rewords an error in terms of the short form's labels, since whoever filled it in saw no file.
fn with_form_labels(error: Error) -> Error {
    let Error::Invalid(mut message) = error else {
        return error;
    };
    let labels = [
        ("McpServer:1: metadata.name", "Name"),
        ("McpServer:1: spec.url", "Address"),
        ("McpServer:1: spec.intake.", ""),
        ("McpServer:1: spec.", ""),
        ("Publisher:1: metadata.name", "publisher"),
        ("Publisher:1: spec.", ""),
    ];
    for (key, label) in labels {
        message = message.replace(key, label);
    }
    let mut lines: Vec<_> = message.lines().collect();
    lines.dedup();
    Error::Invalid(lines.join("\n"))
}

async fn apply(request: &PageRequest, files: Vec<File>) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Submit>>()?;
    let applied = request
        .service()
        .apply(
            Apply {
                files,
                ..Apply::default()
            },
            &actor,
        )
        .await?;
    Ok(Reply::applied(change::next_page(&applied.resources), &applied))
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    request.actor.authorize::<can::InTeam<can::Submit>>()?;
    if request.action() == "add" {
        let files = documents_from_form(&request).await?.iter().map(to_file).collect();
        return apply(&request, files).await.map_err(with_form_labels);
    }
    let text = request.form.get("text").unwrap_or_default();
    let needs_preview = match request.query.get("edit") {
        Some(name) if request.form.get("seen") != Some(&edited(&request, name).await?.seen) => {
            return Err(Error::Conflict(format!(
                "somebody has changed {name}, or proposed to, since this page was shown; copy your edit, and open it again"
            )));
        }
        Some(_) => false,
        // Text that is typed from memory resets each setting that it leaves out.
        None => change::alters_a_resource(&request, text).await?,
    };
    if needs_preview || request.action() == "preview" {
        return change::preview(&request, text).await;
    }
    apply(&request, change::files(text)).await
}

/// A file that holds one document, and is named after its kind.
fn to_file(document: &Value) -> File {
    let kind = document.get("kind").and_then(Value::as_str).unwrap_or_default();
    File {
        name: kind.into(),
        text: document.to_string(),
    }
}
