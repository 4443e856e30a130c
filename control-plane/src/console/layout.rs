//! The layout around every page: the document, the title and the notices.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use picket_domain::actor::describe_roles;
use picket_domain::error::Error;

use super::components::{message, text};
use super::navigation;
use super::request::SignedIn;
use crate::service::Waiting;

pub struct Page {
    title: String,
    /// Shown beside the title.
    controls: Markup,
    /// Shown under the title.
    about: Markup,
    body: Markup,
}

impl Page {
    pub fn new(title: impl ToString, body: Markup) -> Self {
        Self {
            title: title.to_string(),
            controls: Markup::default(),
            about: Markup::default(),
            body,
        }
    }

    pub fn controls(self, controls: Markup) -> Self {
        Self { controls, ..self }
    }

    pub fn about(self, about: impl maud::Render) -> Self {
        Self {
            about: about.render(),
            ..self
        }
    }
}

pub fn respond(status: StatusCode, page: Markup) -> Response {
    (status, Html(page.into_string())).into_response()
}

fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (picket_mcp::json::visible(title)) " · Picket" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script defer src="/console/console.js" {}
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! {
        a.brand href="/console" {
            img src="/console/icon.svg" alt="" width="22" height="22";
            "Picket"
        }
    }
}

fn alert(failure: Option<&Error>) -> Markup {
    html! {
        @if let Some(error) = failure {
            p.notice.bad.lines.sentence role="alert" { (message(error)) }
        }
    }
}

pub fn signed_out(title: &str, body: &Markup, failure: Option<&Error>) -> Markup {
    document(
        "Sign in",
        &html! {
            main.standalone {
                (brand())
                section.card.stack {
                    h1 { (title) }
                    (alert(failure))
                    (body)
                }
            }
        },
    )
}

fn sign_out_form(request: &SignedIn) -> Markup {
    html! {
        form.who method="post" action="/console/sign-out" {
            input type="hidden" name="csrf" value=(request.csrf_token());
            div {
                strong { (text(&request.actor.name)) }
                small { (describe_roles(&request.actor.roles, &request.actor.team_roles)) }
                small { "Times are in UTC" }
            }
            button { "Sign out" }
        }
    }
}

pub fn signed_in(request: &SignedIn, page: &Page, waiting: Waiting, failure: Option<&Error>) -> Markup {
    let body = html! {
        a.skip href="#page" { "Skip to the page" }
        header.side {
            (brand())
            (navigation::sections(request, waiting))
            (sign_out_form(request))
        }
        main #page {
            (navigation::tabs(request))
            div.title {
                div {
                    h1 { (text(&page.title)) }
                    div.about { (page.about) }
                }
                div.row { (page.controls) }
            }
            p #behind .notice.warn role="status" hidden {
                "This page cannot be brought up to date. What it shows may be old."
            }
            (alert(failure))
            @if let Some(notice) = &request.notice {
                (notice.show())
            }
            (page.body)
        }
    };
    document(&page.title, &body)
}
