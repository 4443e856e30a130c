//! The times that people type in a search.

use maud::{Markup, html};
use picket_domain::error::{Error, Result};
use picket_proto::time::Time;

use super::components::time;
use super::fields::Fields;
use crate::clock;

const DAY_MILLIS: i64 = 86_400_000;
pub const HINT: &str = "2h, 14:30 or a date";

/// A time of day such as `14:30`, on the day of `now` in UTC.
fn time_today(text: &str, now: Time) -> Option<Time> {
    let padded = format!("{text:0>5}");
    let is_clock = padded.get(2..3) == Some(":") && padded.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let clock: jiff::civil::Time = padded.parse().ok().filter(|_| is_clock)?;
    let midnight = Time::from_millis(now.millis() - now.millis() % DAY_MILLIS);
    Some(midnight.plus_seconds(clock.duration_since(jiff::civil::Time::midnight()).as_secs()))
}

/// Reads what the CLI does, a time as the pages show it, and a time of day.
fn parse(text: &str) -> Result<Time, String> {
    let text = text.trim();
    match time_today(text, clock::now()) {
        Some(time) => Ok(time),
        None => clock::time_or_ago(text).or_else(|why| format!("{text}Z").parse().map_err(|_| why)),
    }
}

pub fn time_field(fields: &Fields, name: &str) -> Result<Option<Time>> {
    let parsed = fields.get(name).map(parse).transpose();
    parsed.map_err(|why| Error::Invalid(format!("{name}: {why}")))
}

/// The query's `since`, or else so many days ago.
pub fn since(query: &Fields, default_days: i64) -> Result<Time> {
    Ok(time_field(query, "since")?.unwrap_or_else(|| clock::now().plus_seconds(-default_days * 86_400)))
}

/// The range that is in force, in words.
pub fn show(since: Option<Time>, until: Option<Time>) -> Markup {
    html! {
        p.muted.range {
            "From "
            @if since.is_some() { (time(since)) } @else { "the oldest record" }
            " to "
            @if until.is_some() { (time(until)) } @else { "now" }
            ", in UTC."
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_of_day_is_today_in_utc() {
        let now = "2027-03-01T23:59:00Z".parse().unwrap();
        let read = |text| super::time_today(text, now).map(|time| time.to_string());
        assert_eq!(read("14:30").unwrap(), "2027-03-01T14:30:00Z");
        assert_eq!(read("9:05").unwrap(), "2027-03-01T09:05:00Z");
        assert_eq!(
            ["25:00", "1430", "2h", "2027-03-01 14:30"].map(read),
            [None, None, None, None]
        );
    }
}
