//! How each webhook is doing, and a button that tests it.

use picket_domain::model::WebhookView;

use super::prelude::*;

fn row(request: &PageRequest, webhook: &WebhookView) -> [Markup; 5] {
    let name = webhook.name.as_str();
    let test = html! {
        button name="test" value=(name) { "Test " (name) }
        @if webhook.spec.is_some() {
            a href=(url("/console/submit", &[("edit", name), ("kind", "Webhook")])) { "Edit" }
            a href=(url("/console/delete", &[("kind", "Webhook"), ("name", name)])) { "Delete…" }
        }
    };
    [
        html! { strong { (name) } },
        match (&webhook.error, webhook.delivered_at) {
            (Some(error), _) => html! { (badge("failing")) small { (text(error)) } },
            (None, Some(at)) => html! { (badge("ok")) small { "Last took an event at " (time(at)) } },
            (None, None) => badge("not yet used"),
        },
        text(number(webhook.waiting)),
        text(number(webhook.lost)),
        html! { @if request.actor.is_administrator() { (post_form(request, "row", test)) } },
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let page = request.service().webhooks(&request.paging(), &request.actor).await?;
    let rows = page.items.iter().map(|webhook| row(&request, webhook));
    let if_empty = "None yet. An administrator can apply a `Webhook`.";
    let body = html! {
        section.card {
            (table("Webhooks", ["Webhook", "State", "Waiting#", "Lost#", "Action"], rows, if_empty))
            (pager(&request, page.next_cursor))
        }
    };
    Ok(Page::new("Webhooks", body)
        .about("They tell a chat channel or a program when something needs a person.")
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action()?;
    let name: String = request.form.required("test")?;
    request.service().test_webhook(&name, &actor).await?;
    Ok(Reply::with_notice(&request, format!("Webhook {name} took the event.")))
}
