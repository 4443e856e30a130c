//! An event in the form that each chat service takes.

use serde_json::{Value, json};

use crate::registry::WebhookFormat;

pub fn shaped(event: Value, format: WebhookFormat) -> Value {
    let text = event.get("text").and_then(Value::as_str).unwrap_or_default();
    match format {
        WebhookFormat::Json => event,
        WebhookFormat::Slack => json!({"text": text, "unfurl_links": false, "unfurl_media": false}),
        // It rejects any other member.
        WebhookFormat::GoogleChat => json!({"text": text}),
        // Unlike a `TextBlock`, a `TextRun` is not read as Markdown.
        WebhookFormat::Teams => json!({
            "type": "message",
            "attachments": [{
                "contentType": "application/vnd.microsoft.card.adaptive",
                "contentUrl": null,
                "content": {
                    "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                    "type": "AdaptiveCard",
                    "version": "1.2",
                    "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}],
                },
            }],
        }),
    }
}
