//! Times a disconnect across the fleet, and lists past drills.

use picket_domain::model::{Drill, NewDrill};

use super::prelude::*;

fn took(ms: Option<u32>) -> String {
    ms.map_or("over 10 s".into(), |ms| format!("{} ms", number(ms)))
}

fn row(drill: &Drill) -> [Markup; 6] {
    [
        html! { (time(drill.at)) small { "by " (text(&drill.by)) } },
        badge(if drill.passed { "passed" } else { "missed" }),
        server_link(drill.server.as_deref()),
        text(number(drill.sidecars)),
        text(took(drill.p99_ms)),
        text(took(drill.all_ms)),
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let page = request.service().drills(&request.paging(), &request.actor).await?;
    let fields = html! {
        (optional_input(request.submitted(&["drill"]), "server", "A server that can be off for some seconds", "None, which stops nothing"))
        button.primary name="action" value="drill" data-busy="Running…" { "Run a drill" }
    };
    let headings = [
        "When",
        "Result",
        "Server",
        "Sidecars#",
        "99% had it in#",
        "All had it in#",
    ];
    let body = html! {
        section.card {
            @if request.actor.can(Permission::RunDrill) {
                (post_form(&request, "line", fields))
            } @else {
                (role_needed(Permission::RunDrill, "run a drill"))
            }
        }
        section.card {
            (table("Drills", headings, page.items.iter().map(row), "There has been no drill."))
            (pager(&request, page.next_cursor))
        }
    };
    let about = format!(
        "A drill passes if 99% of the sidecars have a disconnect within {}, and all within {}.",
        took(Some(Drill::P99_MS)),
        took(Some(Drill::ALL_MS))
    );
    Ok(Page::new("Drills", body).about(about).into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action()?;
    let server = request.form.parsed("server")?;
    let drill = request.service().clone().drill(NewDrill { server }, &actor).await?;
    let lagging = drill
        .lagging
        .iter()
        .map(|it| format!("Sidecar {} on {} did not acknowledge it.", it.id, it.hostname));
    let notice = if drill.passed {
        Notice::new(format!(
            "The drill passed: every sidecar had it in {}.",
            took(drill.all_ms)
        ))
    } else {
        Notice::default().warning(["The drill missed its target.".into()])
    };
    Ok(Reply::done(&request.path, notice.warning(lagging)))
}
