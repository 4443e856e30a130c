//! Sends OTLP logs over gRPC or HTTP, and says of each failure whether OTLP lets it be retried.

use std::time::Duration;

use anyhow::Context;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use picket_mcp::uri;
use picket_telemetry::Protocol;
use prost::Message;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, StatusCode, Url};
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_types::StatusExt;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The receiver asks for a pause of at least this long.
    Throttled(Duration),
    /// The same request may be sent again.
    Passing,
    /// The receiver says that the data is at fault.
    BadData,
    Lasting,
}

#[derive(Debug)]
pub struct Failure {
    pub fault: Fault,
    cause: String,
}

impl std::error::Error for Failure {}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.200}", picket_mcp::json::visible(&self.cause))
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let delay = status
            .get_details_retry_info()
            .map(|info| info.retry_delay.unwrap_or_default());
        let fault = match status.code() {
            Code::Unavailable | Code::ResourceExhausted if delay.is_some() => {
                Fault::Throttled(delay.unwrap_or_default())
            }
            Code::Cancelled | Code::DeadlineExceeded | Code::Aborted => Fault::Passing,
            Code::OutOfRange | Code::Unavailable | Code::DataLoss => Fault::Passing,
            Code::InvalidArgument => Fault::BadData,
            _ => Fault::Lasting,
        };
        Self {
            fault,
            cause: status.message().into(),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self {
            fault: Fault::Passing,
            cause: anyhow::Error::from(error.without_url()).root_cause().to_string(),
        }
    }
}

fn http_failure(status: StatusCode, headers: &HeaderMap) -> Failure {
    let seconds = headers
        .get(RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    let fault = match (status.as_u16(), seconds) {
        (429, _) | (502..=504, Some(_)) => Fault::Throttled(Duration::from_secs(seconds.unwrap_or_default())),
        (502..=504, None) => Fault::Passing,
        (400, _) => Fault::BadData,
        _ => Fault::Lasting,
    };
    Failure {
        fault,
        cause: format!("it answered {status}"),
    }
}

enum Transport {
    Grpc(LogsServiceClient<Channel>),
    Http(Client, Url),
}

pub struct SiemClient {
    transport: Transport,
    headers: HeaderMap,
}

impl SiemClient {
    /// Over HTTP, an address with no path is given the standard one.
    pub fn new(address: &str, protocol: Protocol, authorization: Option<&str>) -> anyhow::Result<Self> {
        let mut url = uri::safe_url(address).context("--siem-endpoint must be https://, or http:// on loopback")?;
        let transport = match protocol {
            Protocol::Grpc => {
                let channel =
                    picket_telemetry::parse_url(address).and_then(|url| picket_telemetry::channel(url, TIMEOUT));
                Transport::Grpc(LogsServiceClient::new(
                    channel.context("--siem-endpoint cannot be used")?,
                ))
            }
            Protocol::Http => {
                if url.path() == "/" {
                    url.set_path("/v1/logs");
                }
                Transport::Http(crate::outbound::client_for(&url, TIMEOUT)?, url)
            }
        };
        let mut headers = HeaderMap::new();
        if let Some(value) = authorization {
            headers.insert(
                AUTHORIZATION,
                value
                    .trim()
                    .parse()
                    .context("--siem-authorization cannot be a header")?,
            );
        }
        Ok(Self { transport, headers })
    }

    pub async fn export(&self, logs: ExportLogsServiceRequest) -> Result<ExportLogsServiceResponse, Failure> {
        match &self.transport {
            Transport::Grpc(client) => {
                let mut request = tonic::Request::new(logs);
                *request.metadata_mut() = MetadataMap::from_headers(self.headers.clone());
                Ok(client.clone().export(request).await?.into_inner())
            }
            Transport::Http(client, url) => {
                let request = client.post(url.clone()).headers(self.headers.clone());
                let request = request.header(CONTENT_TYPE, "application/x-protobuf");
                let response = request.body(logs.encode_to_vec()).send().await?;
                if !response.status().is_success() {
                    return Err(http_failure(response.status(), response.headers()));
                }
                Ok(ExportLogsServiceResponse::decode(response.bytes().await?).unwrap_or_default())
            }
        }
    }
}
