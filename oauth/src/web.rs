use futures_util::future::BoxFuture;

use crate::{Error, Fetch, MAX_DOCUMENT_BYTES, Request, Response};

/// For addresses that an operator has chosen.
pub struct Web;

fn unreachable(error: reqwest::Error) -> Error {
    let first: &dyn std::error::Error = &error.without_url();
    let cause = std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first);
    Error::other(format!("the authorization server cannot be reached ({cause})"))
}

impl Fetch for Web {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>> {
        Box::pin(async {
            let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            if request.uri().scheme_str() == Some("http") {
                client = client.no_proxy().tls_certs_only([]);
            }
            let mut answer = client
                .build()
                .map_err(unreachable)?
                .execute(request.try_into().map_err(unreachable)?)
                .await
                .map_err(unreachable)?;
            let mut response = Response::default();
            (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
            while let Some(chunk) = answer.chunk().await.map_err(unreachable)? {
                response.body_mut().extend(chunk);
                if response.body().len() > MAX_DOCUMENT_BYTES {
                    return Err(Error::other("the authorization server's answer is too large"));
                }
            }
            Ok(response)
        })
    }
}
