//! Tells a joined machine's owner, on their desktop, that their sign-in is about to run out.

use std::sync::Arc;
use std::time::Duration;

use picket_platform::desktop;
use picket_proto::time::{Millis, Time};
use tokio::time::timeout;

use crate::clock;
use crate::policy::CurrentPolicy;

const DAY: Millis = 86_400_000;
/// Timers stand still while the machine sleeps, so the clock is read this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);

/// Which reminder is due, as the days that are left, rounded up. They start three days ahead, or half the sign-in's length.
fn due(end: Time, length_seconds: u32, now: Millis) -> Option<Millis> {
    let left = (end.millis() - now).max(0);
    let notice = (3 * DAY).min(Millis::from(length_seconds) * 500);
    (left <= notice).then_some((left + DAY - 1) / DAY)
}

pub async fn remind(current: Arc<CurrentPolicy>) {
    let mut changes = current.changes();
    let mut last = None;
    loop {
        if let Ok(policy) = current.received()
            && let Some(laptops) = &policy.settings.laptops
            && let Some(end) = current.owner().and_then(|owner| owner.expires_at(laptops))
            && let Some(days) = due(end, laptops.sign_in_seconds, clock::time())
            && last.replace((end, days)) != Some((end, days))
        {
            let text = match days {
                0 => "Your sign-in has run out, so your agents' tools have stopped.".to_owned(),
                _ => format!("Your sign-in runs out at {end}, and your agents' tools will stop then."),
            };
            desktop::notify(
                "Picket",
                &format!("{text} Run `picket join` in a terminal to sign in again."),
            );
        }
        _ = timeout(CHECK_INTERVAL, changes.changed()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_one_reminder_for_each_of_the_last_three_days_and_one_at_the_end() {
        let end = Time::from_millis(14 * DAY);
        let mut seen: Vec<_> = (0..20 * 24)
            .map(|hour| due(end, 14 * 86_400, hour * DAY / 24))
            .collect();
        seen.dedup();
        assert_eq!(seen, [None, Some(3), Some(2), Some(1), Some(0)]);
    }
}
