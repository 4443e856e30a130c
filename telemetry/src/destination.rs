//! Where a signal goes, by --otlp-endpoint or by OpenTelemetry's standard variables.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::Uri;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Protocol {
    Grpc,
    #[value(name = "http/protobuf")]
    Http,
}

#[derive(Debug, PartialEq)]
pub struct Destination {
    pub protocol: Protocol,
    /// Over HTTP, it has the signal's path.
    pub url: Uri,
    pub timeout: Duration,
}

pub fn parse_url(url: &str) -> anyhow::Result<Uri> {
    let url = url.parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .context("it must be an http:// or https:// URL")
}

impl Destination {
    /// `signal` is `traces` or `metrics`, and `variable` reads the environment. None if the signal goes nowhere.
    pub fn of(
        signal: &str,
        flag: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Option<Self>> {
        let upper = signal.to_uppercase();
        let read = |name: &str| variable(name).filter(|value| !value.is_empty());
        let own = |key: &str| read(&format!("OTEL_EXPORTER_OTLP_{upper}_{key}"));
        let setting = |key: &str| own(key).or_else(|| read(&format!("OTEL_EXPORTER_OTLP_{key}")));
        let is = |value: Option<String>, word: &str| value.is_some_and(|value| value.eq_ignore_ascii_case(word));
        let is_off = is(read("OTEL_SDK_DISABLED"), "true") || is(read(&format!("OTEL_{upper}_EXPORTER")), "none");
        let inherited = setting("ENDPOINT").filter(|_| !is_off);
        let Some(mut url) = flag.map(str::to_owned).or(inherited) else {
            return Ok(None);
        };
        let protocol = match setting("PROTOCOL").map(|name| name.to_lowercase()).as_deref() {
            Some("grpc") => Protocol::Grpc,
            None if flag.is_some() => Protocol::Grpc,
            Some("http/protobuf") | None => Protocol::Http,
            Some(other) => bail!("the protocol must be grpc or http/protobuf, and is {other}"),
        };
        if !url.contains("://") {
            ensure!(
                protocol == Protocol::Grpc && flag.is_none(),
                "it must be an http:// or https:// URL"
            );
            let scheme = if is(setting("INSECURE"), "true") {
                "http"
            } else {
                "https"
            };
            url = format!("{scheme}://{url}");
        }
        // A signal's own address is used as it is.
        if protocol == Protocol::Http && (flag.is_some() || own("ENDPOINT").is_none()) {
            url = format!("{}/v1/{signal}", url.trim_end_matches('/'));
        }
        let millis = setting("TIMEOUT").and_then(|millis| millis.parse().ok());
        Ok(Some(Self {
            protocol,
            url: parse_url(&url)?,
            timeout: millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` leave out `OTEL_EXPORTER_OTLP_`.
    fn traces(flag: Option<&str>, variables: &str) -> String {
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            let found = pairs.find(|(key, _)| *key == name.trim_start_matches("OTEL_EXPORTER_OTLP_"));
            found.map(|(_, value)| value.to_owned())
        };
        match Destination::of("traces", flag, variable) {
            Ok(Some(found)) => format!("{:?} {}", found.protocol, found.url),
            Ok(None) => "nowhere".into(),
            Err(_) => "error".into(),
        }
    }

    #[test]
    fn the_standard_variables_have_their_standard_meanings() {
        for (variables, expected) in [
            ("ENDPOINT=", "nowhere"),
            ("METRICS_ENDPOINT=http://c", "nowhere"),
            ("ENDPOINT=http://c OTEL_SDK_DISABLED=TRUE", "nowhere"),
            ("ENDPOINT=http://c OTEL_TRACES_EXPORTER=none", "nowhere"),
            ("ENDPOINT=http://c:4318/base/", "Http http://c:4318/base/v1/traces"),
            ("ENDPOINT=http://c TRACES_ENDPOINT=http://own/t", "Http http://own/t"),
            (
                "ENDPOINT=http://c PROTOCOL=http/protobuf TRACES_PROTOCOL=grpc",
                "Grpc http://c/",
            ),
            ("ENDPOINT=c:4317 PROTOCOL=grpc", "Grpc https://c:4317/"),
            ("ENDPOINT=c:4317 PROTOCOL=grpc INSECURE=true", "Grpc http://c:4317/"),
            ("ENDPOINT=c:4318", "error"),
            ("ENDPOINT=http://c PROTOCOL=http/json", "error"),
        ] {
            assert_eq!(traces(None, variables), expected, "{variables}");
        }
        assert_eq!(traces(Some("http://f"), "ENDPOINT=http://c"), "Grpc http://f/");
        assert_eq!(
            traces(Some("http://f"), "PROTOCOL=http/protobuf"),
            "Http http://f/v1/traces"
        );
    }
}
