//! One publisher: proving who it is, its keys, and revoking it.

use picket_domain::export::joined;
use picket_domain::model::{NewChallenge, Prove};
use picket_domain::registry::{KeyState, Kind, Publisher, PublisherKey};

use super::prelude::*;
use super::{delete, publishers};

fn proof_card(request: &PageRequest, publisher: &Publisher) -> Markup {
    let challenge = html! { button name="action" value="challenge" { "Make a challenge" } };
    let prove = html! {
        (required_input(request.submitted(&["prove"]), "signature", "Their signature, in base64", ""))
        button.primary name="action" value="prove" { "Check the signature" }
    };
    let attest = html! {
        (required_input(request.submitted(&["attest"]), "reason", "How you know who it is", ""))
        button name="action" value="attest" { "Vouch for it" }
    };
    let body = html! {
        @match &publisher.spec.domain {
            Some(domain) => {
                p { "Send it a challenge. It signs that with a key that " (text(domain)) " publishes, and sends the signature back." }
                (post_form(request, "row", challenge))
                (post_form(request, "line", prove))
            },
            None => p { "It has no domain to prove. Edit it to give it one, or have an administrator vouch for it." },
        }
        @if request.actor.is_administrator() && publisher.attested.is_none() {
            (post_form(request, "line", attest))
        }
    };
    card("Prove who it is", body)
}

fn keys_card(request: &PageRequest, publisher: &Publisher) -> Markup {
    let owner = publisher.spec.owner.as_ref();
    let row = |key: &PublisherKey| {
        let may_revoke = key.state != KeyState::Revoked && request.actor.can_for(Permission::Decide, owner);
        [
            html! { span.mono { (text(&key.id)) } },
            badge(key.state),
            html! { (text(&key.domain)) ", by " (key.proof.as_str()) },
            time(key.seen_at),
            html! { @if may_revoke { (row_action(request, "Revoke the key", "revoke-key", &key.id)) } },
        ]
    };
    let body = html! {
        (table("Keys", ["Key", "State", "Published at", "Last seen", "Action"], publisher.keys.iter().map(row), "None."))
        @if !publisher.keys.is_empty() && request.actor.can_for(Permission::Prepare, owner) {
            (post_form(request, "row", html! { button name="action" value="refresh" { "Fetch its keys again" } }))
        }
    };
    card("Keys", body)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let publisher = request.service().publisher(&request.name, &request.actor).await?;
    let name = publisher.name.as_str();
    let owner = publisher.spec.owner.as_ref();
    let vouched = publisher
        .attested
        .as_ref()
        .map(|act| format!("{}: {}", act.by, act.reason));
    let facts = [
        ("Contact", text(&publisher.spec.contact)),
        ("Owner", text_or_dash(owner)),
        ("Vouched for by", text_or_dash(vouched)),
        ("Servers", links("servers", &publisher.servers)),
    ];
    let body = html! {
        @if let Some(act) = &publisher.revoked {
            p.notice.bad { "Revoked by " (text(&act.by)) " at " (time(act.at)) ": " (text(&act.reason)) }
        } @else if request.actor.can_for(Permission::Prepare, owner) {
            (proof_card(&request, &publisher))
        }
        section.card {
            (description_list(facts))
            @if publisher.revoked.is_some() && request.actor.is_administrator() {
                (row_action(&request, "Reinstate it", "reinstate", name))
            }
            @if publisher.revoked.is_none() && request.actor.can_for(Permission::Respond, owner) {
                (row_action(&request, "Revoke it and cut off its servers", "revoke", name))
            }
        }
        (keys_card(&request, &publisher))
    };
    let controls = html! {
        @if request.actor.can_somewhere(Permission::Submit) {
            a.button href=(url("/console/submit", &[("edit", name), ("kind", "Publisher")])) { "Edit" }
        }
        (delete::link(&request, Kind::Publisher, name, owner))
    };
    Ok(Page::new(format!("Publisher {name}"), body)
        .about(publishers::standing(&publisher))
        .controls(controls)
        .into())
}

async fn act(request: &PageRequest) -> Result<Notice> {
    let service = request.service();
    let name = &request.name;
    Ok(match request.action() {
        "challenge" => {
            let every_server = NewChallenge { servers: Vec::new() };
            let challenge = service
                .challenge(name, every_server, &request.authorize_action()?)
                .await?;
            let advice =
                "Send them this, as a file. They sign it with `picket publisher sign FILE --key KEY`, within 7 days.";
            Notice::new(advice).with_copy(&challenge.statement)
        }
        "prove" => {
            let actor = request.authorize_action()?;
            let signature = request.form.required("signature")?;
            let proved = service.prove(name, Prove { signature }, &actor).await?;
            Notice::new(format!(
                "It has proved {}, and signed: {}.",
                proved.domain,
                joined(&proved.servers)
            ))
        }
        "attest" => {
            service.attest(name, &request.authorize_action()?).await?;
            Notice::new("You have vouched for it.")
        }
        "refresh" => {
            service.refresh_keys(name, &request.authorize_action()?).await?;
            Notice::new("Its keys have been fetched again.")
        }
        "revoke-key" => {
            let key = request.form.get("id").unwrap_or_default();
            let reached = service.revoke_key(name, key, &request.authorize_action()?).await?;
            Notice::new(format!("Revoked the key. It had signed: {}.", joined(&reached.servers)))
        }
        "revoke" => {
            let reached = service.revoke_publisher(name, &request.authorize_action()?).await?;
            Notice::new(format!("Revoked it, and disconnected: {}.", joined(&reached.servers)))
        }
        "reinstate" => {
            service.reinstate(name, &request.authorize_action()?).await?;
            Notice::new("Reinstated it. Its servers stay off until they are reconnected.")
        }
        _ => return Err(Error::Invalid("the form says nothing to do".into())),
    })
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    Ok(Reply::done(request.here(), act(&request).await?))
}
