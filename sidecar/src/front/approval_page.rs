//! The loopback pages on which a person answers a question that their client cannot ask.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use maud::{DOCTYPE, Markup, html};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::call::own_approvals::{LINK_PATH, OwnApprovals, Prompt, Verdict};
use crate::limits;

const PAGE_PATH: &str = "/question/";
const MAX_FORM_BYTES: usize = 1024;
const MAX_CONNECTIONS: usize = 32;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const STYLE: &str = ":root { color-scheme: light dark } \
    body { font: 16px/1.5 system-ui, sans-serif; max-width: 44rem; margin: 3rem auto; padding: 0 1rem } \
    pre { white-space: pre-wrap; overflow-wrap: anywhere; border: 1px solid gray; padding: 1rem } \
    button { font: inherit; padding: .5rem 1.5rem; margin-right: 1rem }";
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

type Page = http::Response<Full<Bytes>>;

pub struct ApprovalPages {
    listener: TcpListener,
    pub address: SocketAddr,
    pub approvals: Arc<OwnApprovals>,
}

impl ApprovalPages {
    pub async fn bind() -> std::io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        Ok(Self {
            listener,
            address,
            approvals: OwnApprovals::new(format!("http://{address}")),
        })
    }

    pub async fn serve(self) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((socket, _)) = self.listener.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let approvals = self.approvals.clone();
            tokio::spawn(async move {
                let service = service_fn(|request| async { Ok::<_, Infallible>(handle(&approvals, request).await) });
                let connection = http1::Builder::new()
                    .keep_alive(false)
                    .serve_connection(TokioIo::new(socket), service);
                _ = timeout(limits::CLIENT_TIMEOUT, connection).await;
                drop(slot);
            });
        }
    }
}

async fn handle(approvals: &OwnApprovals, request: Request<Incoming>) -> Page {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let found = match (head.method, path.strip_prefix(LINK_PATH), path.strip_prefix(PAGE_PATH)) {
        (Method::GET, Some(link), _) => approvals.follow_link(link).map(|secret| redirect(&secret)),
        (Method::GET, _, Some(secret)) => approvals.prompt(secret).map(|prompt| question(&prompt)),
        (Method::POST, _, Some(secret)) => read_verdict(body)
            .await
            .filter(|verdict| approvals.answer(secret, *verdict))
            .map(answered),
        _ => None,
    };
    found.unwrap_or_else(|| {
        let text = "This question has been answered, has run out, or was opened elsewhere. \
            If the agent makes the call again, you are asked again.";
        page(StatusCode::NOT_FOUND, html! { p { (text) } })
    })
}

async fn read_verdict(body: Incoming) -> Option<Verdict> {
    let form = Limited::new(body, MAX_FORM_BYTES).collect().await.ok()?.to_bytes();
    let has =
        |name: &str, value: &str| url::form_urlencoded::parse(&form).any(|pair| pair == (name.into(), value.into()));
    match (has("answer", "approve"), has("answer", "decline")) {
        (true, false) => Some(Verdict::Approved {
            is_to_be_remembered: has("remember", "on"),
        }),
        (false, true) => Some(Verdict::Declined),
        _ => None,
    }
}

fn question(prompt: &Prompt) -> Page {
    let body = html! {
        pre { (prompt.message) }
        form method="post" {
            @if let Some(offer) = &prompt.offer {
                p { label { input type="checkbox" name="remember"; " " (offer) } }
            }
            button name="answer" value="decline" { "Decline" }
            button name="answer" value="approve" { "Approve" }
        }
    };
    page(StatusCode::OK, body)
}

fn answered(verdict: Verdict) -> Page {
    let text = match verdict {
        Verdict::Approved { .. } => "Approved. If the agent has stopped waiting, tell it to make the same call again.",
        Verdict::Declined => "Declined.",
    };
    page(StatusCode::OK, html! { p { (text) " You can close this page." } })
}

fn redirect(secret: &str) -> Page {
    let mut page = page(StatusCode::SEE_OTHER, html! {});
    if let Ok(location) = format!("{PAGE_PATH}{secret}").parse() {
        page.headers_mut().insert(header::LOCATION, location);
    }
    page
}

fn page(status: StatusCode, body: Markup) -> Page {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head { title { "Picket" } style { (STYLE) } }
            body { main { (body) } }
        }
    };
    let mut page = Page::new(document.into_string().into());
    *page.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    for (name, value) in headers {
        page.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    page
}
