//! A server's intake evidence, and the form that attaches a scan.

use picket_domain::model::{NewScan, ServerDetail};

use super::examination;
use super::prelude::*;

fn scan_form(request: &PageRequest) -> Markup {
    let pasted = value_of(request.submitted(&["scan"]), "results").unwrap_or_default();
    let fields = html! {
        (text_area("results", "The JSON of osv-scanner or npm audit, or SARIF", 4, pasted))
        div.row {
            input type="file" aria-label="A file with the scan" data-into="results" hidden;
            button name="action" value="scan" { "Attach the scan" }
        }
    };
    post_form(request, "stack", fields)
}

pub fn tab(request: &PageRequest, detail: &ServerDetail) -> Markup {
    let exceptions = detail.exceptions.iter().map(|exception| {
        [
            text(exception.check),
            time(exception.until),
            text(&exception.granted_by),
            text(&exception.reason),
        ]
    });
    let report = match &detail.report {
        Some(report) => examination::report(report),
        None => empty_state("It has not been approved. Take it through intake."),
    };
    html! {
        (card("The report that it was approved on", report))
        (card("Exceptions", table("Exceptions", ["Check", "Until", "Granted by", "Reason"], exceptions, "None.")))
        (card("Dependency scan", html! {
            @match &detail.scan {
                None => (empty_state("None is attached.")),
                Some(scan) => {
                    p {
                        (text(&scan.scanner)) ", at " (time(scan.scanned_at)) " "
                        @if detail.scan_is_stale {
                            (badge("stale"))
                        }
                    }
                    @let rows = scan.worst.iter().map(|flaw| [text(flaw.severity), text(&flaw.id), text(&flaw.place)]);
                    (table("Findings", ["Severity", "Id", "In"], rows, "It found nothing."))
                },
            }
            @if request.actor.can_for(Permission::Prepare, detail.server.spec.owner.as_ref()) {
                (scan_form(request))
            }
        }))
    }
}

pub async fn attach_scan(request: &PageRequest) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Prepare>>()?;
    let scan = NewScan {
        results: request.form.required("results")?,
        made_at: None,
    };
    let scan = request.service().attach_scan(&request.name, scan, &actor).await?;
    Ok(Reply::with_notice(
        request,
        format!("Attached the scan: {}.", scan.summary()),
    ))
}
