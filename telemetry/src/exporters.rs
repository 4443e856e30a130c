//! Exporters over gRPC and over HTTP. The SDK reads the variables for headers and compression, and retries as OTLP says.

use std::time::Duration;

use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::Connect;
use hyper_util::rt::TokioExecutor;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{
    MetricExporter, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use tokio::runtime::Handle;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::destination::{Destination, Protocol};

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// A channel to an OTLP collector. It connects when it is first used.
pub fn channel(url: Uri, timeout: Duration) -> anyhow::Result<Channel> {
    let mut endpoint = Endpoint::from(url).connect_timeout(timeout).timeout(timeout);
    if endpoint.uri().scheme_str() == Some("https") {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    Ok(endpoint.connect_lazy())
}

/// The SDK exports from threads of its own, so each request is handed to the runtime.
#[derive(Debug)]
struct RuntimeClient<C> {
    client: Client<C, Full<Bytes>>,
    runtime: Handle,
    timeout: Duration,
}

#[tonic::async_trait]
impl<C: Connect + Clone + Send + Sync + std::fmt::Debug + 'static> HttpClient for RuntimeClient<C> {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let timeout = self.timeout;
        let exchange = async move {
            let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let bounded = async move { tokio::time::timeout(timeout, exchange).await };
        self.runtime.spawn(bounded).await??
    }
}

fn over_http<B: WithHttpConfig + WithExportConfig>(builder: B, to: &Destination) -> anyhow::Result<B> {
    let clients = Client::builder(TokioExecutor::new());
    let runtime = Handle::current();
    let timeout = to.timeout;
    let builder = builder
        .with_endpoint(to.url.to_string())
        .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
        .with_retry_policy(RetryPolicy::recommended());
    // Plain HTTP needs no certificates on the machine.
    if to.url.scheme_str() == Some("http") {
        let client = clients.build_http();
        return Ok(builder.with_http_client(RuntimeClient {
            client,
            runtime,
            timeout,
        }));
    }
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let connector = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider)?
        .https_only();
    let client = clients.build(connector.enable_http1().build());
    Ok(builder.with_http_client(RuntimeClient {
        client,
        runtime,
        timeout,
    }))
}

fn over_grpc<B: WithTonicConfig + WithExportConfig>(builder: B, to: &Destination) -> anyhow::Result<B> {
    Ok(builder
        .with_channel(channel(to.url.clone(), to.timeout)?)
        .with_protocol(opentelemetry_otlp::Protocol::Grpc)
        .with_retry_policy(RetryPolicy::recommended()))
}

pub fn spans(to: &Destination) -> anyhow::Result<SpanExporter> {
    Ok(match to.protocol {
        Protocol::Grpc => over_grpc(SpanExporter::builder().with_tonic(), to)?.build()?,
        Protocol::Http => over_http(SpanExporter::builder().with_http(), to)?.build()?,
    })
}

pub fn metrics(to: &Destination) -> anyhow::Result<MetricExporter> {
    Ok(match to.protocol {
        Protocol::Grpc => over_grpc(MetricExporter::builder().with_tonic(), to)?.build()?,
        Protocol::Http => over_http(MetricExporter::builder().with_http(), to)?.build()?,
    })
}
