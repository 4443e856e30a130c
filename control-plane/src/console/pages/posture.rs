//! How the registry scores against the controls.

use picket_domain::registry::posture::{Control, Measure, Posture, Score};

use super::prelude::*;

fn measure_tile(measure: &Measure) -> Markup {
    html! {
        div.tile {
            strong.sentence { (measure.surface) }
            @match measure.count.zip(measure.total) {
                Some((count, total)) => span {
                    b { (number(count)) }
                    span.muted { " of " (number(total)) }
                },
                None => span {
                    b.muted { "–" }
                    span.muted { " no data" }
                },
            }
            small {
                (measure.measure)
                @if measure.measure.starts_with("Collisions") { "; fewer is better" }
                @if measure.unknown > 0 {
                    "; " (measure.unknown) " not known"
                }
            }
        }
    }
}

fn control_row(control: &Control) -> [Markup; 6] {
    [
        text(control.number),
        text(&control.name),
        text(&control.surface),
        text(control.owner),
        badge(control.score),
        html! { span.muted { (message(&control.evidence)) } },
    ]
}

fn controls_card(controls: &[Control]) -> Markup {
    let count = |score| controls.iter().filter(|control| control.score == score).count();
    let headings = ["No.#", "Control", "Surface", "Owner", "Score", "Evidence"];
    html! {
        section.card {
            div.spread {
                h2 { "The " (controls.len()) " controls" }
                div.row {
                    @for score in [Score::Pass, Score::Partial, Score::Fail, Score::Unknown, Score::NotApplicable] {
                        span { (count(score)) " " (badge(score)) }
                    }
                }
            }
            (table("Controls", headings, controls.iter().map(control_row), ""))
        }
    }
}

fn show(posture: &Posture) -> Markup {
    html! {
        @for warning in &posture.warnings {
            p.notice.warn { (message(warning)) }
        }
        div.tiles {
            @for measure in &posture.measures {
                (measure_tile(measure))
            }
        }
        (controls_card(&posture.controls))
    }
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let service = request.service().clone();
    let actor = request.actor.as_any_viewer();
    let load = async move { service.posture(&actor).await };
    let body = request.console.postures.show(String::new(), load, show).await;
    Ok(Page::new("Posture", body)
        .about("Which controls hold, by the registry and the last 30 days of calls.")
        .into())
}
