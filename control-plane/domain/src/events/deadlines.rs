//! The events that a server's deprecations and exceptions bring.

use picket_proto::policy::{ServerPolicy, WHOLE_SERVER, Window};
use picket_proto::time::Time;
use serde_json::{Value, json};

use super::Event;
use super::text::quoted;
use crate::registry::EventKind;

const WEEK_SECONDS: i64 = 7 * 86_400;

/// An event about something that ends at a known time.
struct Scheduled<'a> {
    event: EventKind,
    /// The tool that it is about, if it is not about the whole server.
    tool: Option<&'a str>,
    end: Time,
    due: Time,
    text: String,
    details: Value,
}

fn deprecation_events<'a>(server: &str, tool: Option<&'a str>, window: &Window, now: Time) -> Vec<Scheduled<'a>> {
    let what = match tool {
        Some(tool) => format!("tool {} of {}", quoted(tool), quoted(server)),
        None => format!("server {}", quoted(server)),
    };
    let end = window.sunset;
    let details = json!({"tool": tool, "window": window});
    let mut events = Vec::new();
    if end > now {
        let text = format!("{what} is deprecated, with its sunset at {end}. See `picket deprecation list`");
        let due = window.notice.unwrap_or(now);
        events.push(Scheduled {
            event: EventKind::DeprecationNotice,
            tool,
            end,
            due,
            text,
            details: details.clone(),
        });
    }
    let text = format!("{what} has reached its sunset, and is refused");
    events.push(Scheduled {
        event: EventKind::DeprecationSunset,
        tool,
        end,
        due: end,
        text,
        details,
    });
    events
}

fn exception_events(server: &str, end: Time, now: Time) -> Vec<Scheduled<'static>> {
    let what = format!("an exception that server {} is approved on", quoted(server));
    let details = json!({"until": end});
    let mut events = Vec::new();
    if end > now {
        let text = format!("{what} runs out at {end}");
        let due = end.plus_seconds(-WEEK_SECONDS);
        events.push(Scheduled {
            event: EventKind::ExceptionExpiring,
            tool: None,
            end,
            due,
            text,
            details: details.clone(),
        });
    }
    let text = format!("{what} has run out, so it is refused");
    events.push(Scheduled {
        event: EventKind::ExceptionExpired,
        tool: None,
        end,
        due: end,
        text,
        details,
    });
    events
}

/// Every event that this server's deprecations and exceptions will bring.
pub fn planned(server: &ServerPolicy, now: Time) -> Vec<Event> {
    let name = server.name.as_str();
    let mut scheduled = Vec::new();
    for (tool, window) in &server.windows {
        let tool = if tool == WHOLE_SERVER {
            None
        } else {
            Some(tool.as_str())
        };
        scheduled.extend(deprecation_events(name, tool, window, now));
    }
    if let Some(end) = server.lapses {
        scheduled.extend(exception_events(name, end, now));
    }
    let to_event = |Scheduled {
                        event,
                        tool,
                        end,
                        due,
                        text,
                        details,
                    }| Event {
        key: json!([event, name, tool.unwrap_or_default(), end]).to_string(),
        due: due.max(now),
        body: json!({"event": event, "text": format!("Picket: {text}."), "about": {"server": name}, "name": name, "details": details}),
    };
    scheduled.into_iter().map(to_event).collect()
}
