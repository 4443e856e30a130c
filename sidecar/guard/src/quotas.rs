//! Counts calls for each caller and each tenant, over a window that slides.

use std::collections::{HashMap, VecDeque};

use picket_proto::names::{Caller, Identity};
use picket_proto::policy::{Defence, Millis, Quota, Settings};

use crate::Refusal;

/// Calls this close together are counted as of the last of them, which bounds a window's size.
const SLICES: Millis = 64;

/// Oldest first: the time of a slice's last call, and its calls.
#[derive(Debug, Default)]
struct Window(VecDeque<(Millis, u32)>);

fn millis(quota: Quota) -> Millis {
    Millis::from(quota.seconds) * 1000
}

impl Window {
    /// How long until there is room for one more call, if there is none now.
    fn wait(&mut self, quota: Quota, now: Millis) -> Option<Millis> {
        while self.0.pop_front_if(|(at, _)| *at + millis(quota) <= now).is_some() {}
        let mut newer = 0;
        let blocking = self.0.iter().rfind(|(_, calls)| {
            newer += calls;
            newer >= quota.calls
        });
        blocking.map(|(at, _)| at + millis(quota) - now)
    }

    fn add(&mut self, quota: Quota, now: Millis) {
        let slice = |time: Millis| time * SLICES / millis(quota);
        match self.0.back_mut().filter(|(at, _)| slice(*at) == slice(now)) {
            Some(last) => *last = (now, last.1 + 1),
            None => self.0.push_back((now, 1)),
        }
    }
}

#[derive(Debug, Default)]
pub struct Meters {
    callers: HashMap<Caller, Window>,
    /// Callers with no tenant count as one.
    tenants: HashMap<Option<String>, Window>,
}

impl Meters {
    /// Counts one call against both quotas, or against neither. `sidecars` share each tenant's. Unless it
    /// `is_going`, this only looks whether there is room.
    pub fn charge(
        &mut self,
        settings: &Settings,
        sidecars: u32,
        who: &Identity,
        now: Millis,
        is_going: bool,
    ) -> Result<(), Refusal> {
        let share = settings.tenant_quota.map(|quota| Quota { calls: quota.calls.div_ceil(sidecars.max(1)), ..quota });
        let mut meters = [
            settings.caller_quota.map(|quota| ("its quota", quota, self.callers.entry(who.name.clone()).or_default())),
            share.map(|quota| {
                (
                    "this sidecar's share of its tenant's quota",
                    quota,
                    self.tenants.entry(who.tenant.clone()).or_default(),
                )
            }),
        ];
        let waits = meters
            .iter_mut()
            .flatten()
            .filter_map(|(what, quota, window)| Some((window.wait(*quota, now)?, *what, *quota)));
        if let Some((wait, what, Quota { calls, seconds })) = waits.max_by_key(|(wait, ..)| *wait) {
            let retry = wait.unsigned_abs().div_ceil(1000);
            let reason = format!("the caller has used {what}, {calls} calls in {seconds} s; retry in {retry} s");
            return Err(Refusal {
                detail: Some(("retryAfterSeconds", retry.to_string())),
                ..Refusal::new(Defence::Quotas, reason)
            });
        }
        meters.into_iter().flatten().filter(|_| is_going).for_each(|(_, quota, window)| window.add(quota, now));
        Ok(())
    }

    /// Forgets those who have no call left in their window.
    pub fn sweep(&mut self, settings: &Settings, now: Millis) {
        let is_live = |window: &Window, quota: Option<Quota>| {
            window.0.back().zip(quota).is_some_and(|((at, _), it)| at + millis(it) > now)
        };
        self.callers.retain(|_, window| is_live(window, settings.caller_quota));
        self.tenants.retain(|_, window| is_live(window, settings.tenant_quota));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_window_ever_holds_more_than_the_quota_and_the_retry_time_is_right() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let quota = Quota { calls: random.u32(1..40), seconds: random.u32(1..20) };
            let (settings, who) =
                (Settings { caller_quota: Some(quota), ..Settings::default() }, Caller::local().into());
            let (mut meters, mut now, mut allowed) = (Meters::default(), 0, Vec::new());
            for _ in 0..300 {
                now += random.i64(0..300);
                if let Err(refusal) = meters.charge(&settings, 1, &who, now, true) {
                    let recent =
                        allowed.iter().filter(|at| **at > now - millis(quota) * (SLICES + 1) / SLICES - 1).count();
                    assert!(recent >= quota.calls as usize, "refused with room to spare");
                    now += refusal.detail.unwrap().1.parse::<Millis>().unwrap() * 1000;
                    meters.charge(&settings, 1, &who, now, true).unwrap();
                }
                allowed.push(now);
                assert!(allowed.iter().filter(|at| **at > now - millis(quota)).count() <= quota.calls as usize);
                meters.sweep(&settings, now);
            }
            assert!(meters.callers[&who.name].0.len() <= SLICES as usize + 1);
            meters.sweep(&settings, now + millis(quota));
            assert!(meters.callers.is_empty());
        }
    }
}
