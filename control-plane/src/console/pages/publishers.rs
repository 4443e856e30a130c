//! The list of publishers.

use picket_domain::registry::Publisher;

use super::prelude::*;

pub fn standing(publisher: &Publisher) -> Markup {
    match &publisher.revoked {
        Some(_) => badge("revoked"),
        None => badge(publisher.proof.map_or("no proof", |proof| proof.as_str())),
    }
}

fn row(publisher: &Publisher) -> [Markup; 5] {
    [
        html! { strong { (links("publishers", [&publisher.name])) } small { (truncated(&publisher.spec.contact)) } },
        standing(publisher),
        text_or_dash(publisher.spec.domain.as_ref()),
        text_or_dash(publisher.spec.owner.as_ref()),
        links("servers", &publisher.servers),
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let page = request.service().publishers(&request.paging(), &request.actor).await?;
    let headings = ["Publisher", "Proof", "Domain", "Owner", "Servers"];
    let body = html! {
        section.card {
            (table("Publishers", headings, page.items.iter().map(row), "None yet. Submitting a server makes one."))
            (pager(&request, page.next_cursor))
        }
    };
    Ok(Page::new("Publishers", body)
        .about("Who answers for each server, and how that is known.")
        .into())
}
