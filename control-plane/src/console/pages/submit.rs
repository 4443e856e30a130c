//! Adds a server from a short form, or applies registry text. Both go through `apply`.

use picket_domain::export;
use picket_domain::model::{AppliedResource, Apply, Effect, Paging, Profile, ServerDetail};
use picket_domain::registry::{File, Kind};
use serde_json::{Value, json};

use super::prelude::*;

/// The form for registry text. `edited` is the server whose entry `initial_text` is, if it is one's.
fn text_form(request: &PageRequest, edited: Option<&ServerDetail>, initial_text: &str) -> Markup {
    let submitted = request.submitted(&["apply"]);
    let source = value_of(submitted, "text").unwrap_or(initial_text);
    let rows = if edited.is_some() { 22 } else { 8 };
    let fields = html! {
        @if let Some(detail) = edited {
            input type="hidden" name="seen" value=(value_of(submitted, "seen").unwrap_or(&detail.spec_digest));
            @if let Some(proposal) = &detail.proposal {
                p.notice.warn {
                    "This starts from what " (text(&proposal.by)) " has proposed in "
                    a href={ "/console/reviews/" (proposal.review) } { "review " (proposal.review) }
                    ", and takes its place."
                }
            }
        }
        label {
            "YAML or JSON, as for picket apply"
            textarea name="text" rows=(rows) required spellcheck="false" { "\n" (source) }
        }
        div.line {
            (optional_input(submitted, "reason", "Reason", ""))
            button.primary[edited.is_some()] name="action" value="apply" { "Apply" }
        }
    };
    post_form(request, "stack", fields)
}

/// The form for a remote server.
fn short_form(request: &PageRequest, profiles: &[Profile]) -> Markup {
    let submitted = request.submitted(&["add"]);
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
    let detail = request.service().server(name, &request.actor).await?;
    let mut document = request.service().document(Kind::Server, name, &request.actor).await?;
    let spec = serde_json::from_str(&detail.candidate().to_json())?;
    if let Some(members) = document.as_object_mut() {
        members.insert("spec".into(), spec);
    }
    let yaml = export::yaml(&[document]).map_err(|error| Error::Internal(error.to_string()))?;
    let body = html! { section.card { (text_form(request, Some(&detail), &yaml)) } };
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
        (card("Anything else: a command, credentials, a profile", text_form(&request, None, "")))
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
    if exists(Kind::Server, name).await? {
        return Err(Error::Conflict(format!(
            "there is a server {name} already; edit it on its own page"
        )));
    }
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
        let mut profile = service.document(Kind::Profile, profile, &request.actor).await?;
        if let Some(spec) = profile.get_mut("spec").and_then(Value::as_object_mut)
            && let Some(servers) = spec.entry("servers").or_insert(json!([])).as_array_mut()
        {
            servers.push(name.into());
        }
        documents.push(profile);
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

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Submit>>()?;
    let is_short_form = request.action() == "add";
    if let Some(name) = request.query.get("edit")
        && request.form.get("seen") != Some(&request.service().server(name, &request.actor).await?.spec_digest)
    {
        return Err(Error::Conflict(format!(
            "somebody has changed {name}, or proposed to, since this page was shown; copy your edit, and open it again"
        )));
    }
    let files = if is_short_form {
        documents_from_form(&request).await?.iter().map(to_file).collect()
    } else {
        vec![File {
            name: "the text".into(),
            text: request.form.get("text").unwrap_or_default().into(),
        }]
    };
    match request
        .service()
        .apply(
            Apply {
                files,
                ..Apply::default()
            },
            &actor,
        )
        .await
    {
        Ok(applied) => Ok(Reply::Redirect(next_page(&applied.resources))),
        Err(error) if is_short_form => Err(with_form_labels(error)),
        Err(error) => Err(error),
    }
}

/// A file that holds one document, and is named after its kind.
fn to_file(document: &Value) -> File {
    let kind = document.get("kind").and_then(Value::as_str).unwrap_or_default();
    File {
        name: kind.into(),
        text: document.to_string(),
    }
}

/// The page that shows what has to happen next.
fn next_page(applied: &[AppliedResource]) -> String {
    let is_any_in_review = applied.iter().any(|resource| resource.effect == Effect::Waiting);
    match applied.iter().find(|resource| resource.kind == Kind::Server) {
        Some(server) if server.needs_approval && server.effect != Effect::Waiting => {
            format!("/console/servers/{}/intake?done=submitted", server.name)
        }
        _ if is_any_in_review => "/console/reviews?done=waiting".into(),
        Some(server) => format!("/console/servers/{}?done=applied", server.name),
        None => "/console/servers?done=applied".into(),
    }
}
