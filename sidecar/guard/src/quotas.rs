//! Counts calls for each caller, user, agent, group and tenant, over a window that slides.

use std::collections::{HashMap, VecDeque};

use picket_proto::names::Identity;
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Caller,
    User,
    Agent,
    Group,
    Tenant,
}

impl Holder {
    fn quota(self, settings: &Settings, name: &str) -> Option<Quota> {
        match self {
            Self::Caller => settings.caller_quota,
            Self::User => settings.user_quota,
            Self::Agent => settings.agent_quota,
            Self::Group => settings.group_quotas.get(name).copied(),
            Self::Tenant => settings.tenant_quota,
        }
    }

    /// A tenant's, a group's or an agent's calls come through every sidecar, so each has a share of the quota.
    fn on_this_sidecar(self, quota: Quota, sidecars: u32) -> (&'static str, Quota) {
        let share = Quota { calls: quota.calls.div_ceil(sidecars.max(1)), ..quota };
        match self {
            Self::Caller => ("its quota", quota),
            Self::User => ("its user's quota", quota),
            Self::Agent => ("this sidecar's share of its agent's quota", share),
            Self::Group => ("this sidecar's share of its group's quota", share),
            Self::Tenant => ("this sidecar's share of its tenant's quota", share),
        }
    }
}

/// By the holder and its name. Callers with no tenant count as one.
#[derive(Debug, Default)]
pub struct Meters(HashMap<(Holder, String), Window>);

impl Meters {
    /// Counts one call against all its quotas, or against none. Unless it `is_going`, this only looks whether there
    /// is room.
    pub fn charge(
        &mut self,
        settings: &Settings,
        sidecars: u32,
        who: &Identity,
        now: Millis,
        is_going: bool,
    ) -> Result<(), Refusal> {
        let own = [
            (Holder::Caller, who.name.as_str()),
            (Holder::Agent, who.agent()),
            (Holder::Tenant, who.tenant.as_deref().unwrap_or_default()),
        ];
        let holders = own
            .into_iter()
            .chain(who.user.iter().map(|user| (Holder::User, &**user)))
            .chain(who.groups.iter().map(|group| (Holder::Group, &**group)));
        let metered = |(holder, name): (Holder, &str)| {
            holder
                .quota(settings, name)
                .map(|quota| ((holder, name.to_owned()), holder.on_this_sidecar(quota, sidecars)))
        };
        let meters: Vec<_> = holders.filter_map(metered).collect();
        let waits = meters
            .iter()
            .filter_map(|(key, (what, quota))| Some((self.0.get_mut(key)?.wait(*quota, now)?, *what, *quota)));
        if let Some((wait, what, Quota { calls, seconds })) = waits.max_by_key(|(wait, ..)| *wait) {
            let retry = wait.unsigned_abs().div_ceil(1000);
            let reason = format!("the caller has used {what}, {calls} calls in {seconds} s; retry in {retry} s");
            return Err(Refusal {
                detail: Some(("retryAfterSeconds", retry.to_string())),
                ..Refusal::new(Defence::Quotas, reason)
            });
        }
        meters
            .into_iter()
            .filter(|_| is_going)
            .for_each(|(key, (_, quota))| self.0.entry(key).or_default().add(quota, now));
        Ok(())
    }

    /// Forgets those who have no call left in their window.
    pub fn sweep(&mut self, settings: &Settings, now: Millis) {
        self.0.retain(|(holder, name), window| {
            window.0.back().zip(holder.quota(settings, name)).is_some_and(|((at, _), it)| at + millis(it) > now)
        });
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
            let (settings, who) = (
                Settings { caller_quota: Some(quota), ..Settings::default() },
                picket_proto::names::Caller::local().into(),
            );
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
            assert!(meters.0[&(Holder::Caller, "local".into())].0.len() <= SLICES as usize + 1);
            meters.sweep(&settings, now + millis(quota));
            assert!(meters.0.is_empty());
        }
    }
}
