//! Audit records and operators' actions as OTLP log records.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};
use picket_domain::model::Logged;
use picket_proto::otlp::attribute;
use picket_proto::time::Millis;

use crate::clock;
use crate::service::{Outgoing, OutgoingRecord};

pub fn text_attribute(key: &str, text: &str) -> KeyValue {
    attribute(key, Value::StringValue(text.into()))
}

/// The id by which the SIEM can drop repeats.
pub fn uid(outgoing: &Outgoing) -> String {
    match outgoing {
        Outgoing::Record(outgoing) => format!("{}/{}/{}", outgoing.sidecar, outgoing.name, outgoing.record.seq),
        // A database that is restored from a backup gives ids out again.
        Outgoing::Action { entry, .. } => format!("log/{}/{}", entry.at.millis(), entry.id),
    }
}

fn nanos(time: Millis) -> u64 {
    time.unsigned_abs().saturating_mul(1_000_000)
}

fn text_body(text: String) -> Option<AnyValue> {
    Some(AnyValue {
        value: Some(Value::StringValue(text)),
    })
}

pub fn log_record(outgoing: &Outgoing) -> LogRecord {
    let uid = uid(outgoing);
    match outgoing {
        Outgoing::Record(record) => of_record(record, uid),
        Outgoing::Action { entry, .. } => of_action(entry, &uid),
    }
}

fn of_action(entry: &Logged, uid: &str) -> LogRecord {
    LogRecord {
        time_unix_nano: nanos(entry.at.millis()),
        severity_number: SeverityNumber::Info.into(),
        event_name: "picket.action".into(),
        body: text_body(picket_proto::to_json(entry)),
        attributes: vec![
            text_attribute("log.record.uid", uid),
            text_attribute("picket.operator", &entry.operator),
            text_attribute("picket.action", &entry.action),
            text_attribute("picket.subject.kind", &entry.kind),
            text_attribute("picket.subject.name", &entry.name),
        ],
        ..LogRecord::default()
    }
}

fn of_record(outgoing: &OutgoingRecord, uid: String) -> LogRecord {
    let columns = &outgoing.record.columns;
    let severity = if columns.defence.is_some() {
        SeverityNumber::Warn
    } else {
        SeverityNumber::Info
    };
    let event_name = if columns.decision.is_some() {
        "picket.decision"
    } else {
        "picket.outcome"
    };
    let hash = hex::encode(&outgoing.record.hash);
    let attributes = [
        ("log.record.uid", Some(&uid)),
        ("picket.sidecar", Some(&outgoing.sidecar)),
        ("picket.profile", Some(&outgoing.profile)),
        ("picket.hash", Some(&hash)),
        ("picket.audit.id", columns.call_id.as_ref()),
        ("picket.decision", columns.decision.as_ref()),
        ("picket.defence", columns.defence.as_ref()),
        ("picket.caller", columns.caller.as_ref()),
        ("picket.server", columns.server.as_ref()),
        ("gen_ai.tool.name", columns.tool.as_ref()),
    ];
    LogRecord {
        time_unix_nano: nanos(outgoing.record.at),
        severity_number: severity.into(),
        event_name: event_name.into(),
        body: text_body(outgoing.record.original().into()),
        attributes: attributes
            .into_iter()
            .filter_map(|(key, value)| Some(text_attribute(key, value?)))
            .collect(),
        ..LogRecord::default()
    }
}

/// Tells the SIEM that a record exists, with nothing of the record's that it could object to.
pub fn placeholder(outgoing: &Outgoing) -> LogRecord {
    let uid = uid(outgoing);
    let mut attributes = vec![text_attribute("log.record.uid", &format!("{uid}/undelivered"))];
    if let Outgoing::Record(outgoing) = outgoing {
        attributes.extend([
            text_attribute("picket.sidecar", &outgoing.sidecar),
            text_attribute("picket.profile", &outgoing.profile),
            text_attribute("picket.hash", &hex::encode(&outgoing.record.hash)),
        ]);
    }
    LogRecord {
        time_unix_nano: nanos(clock::now().millis()),
        severity_number: SeverityNumber::Error.into(),
        event_name: "picket.undelivered".into(),
        body: text_body(format!(
            "Audit record {uid} was refused here. It is in Picket's database."
        )),
        attributes,
        ..LogRecord::default()
    }
}
