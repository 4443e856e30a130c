//! How long a lease lasts on this machine, and what time of day it gives. No I/O: time is an argument.
//!
//! A lease's times are never compared with this machine's clock, since either could be wrong. Its length is counted
//! from the earliest moment at which it can have been issued.

use picket_proto::policy::{Lease, Millis};
use serde::{Deserialize, Serialize};

use crate::clock::{Correction, Moment};

/// Clocks that differ by no more than this are taken to agree.
const TOLERANCE: Millis = 1000;
/// A stream is opened again if its leases seem delayed by this much, or by half their length.
const MAX_DELAY: Millis = 20_000;

/// When a lease ends, by both clocks. It ends as soon as either clock reaches its time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LeaseDeadline {
    pub policy_number: u64,
    pub wall: Millis,
    pub uptime: Millis,
    #[serde(flatten)]
    pub correction: Correction,
    /// How many sidecars share each tenant's quota.
    pub sidecars: u32,
    /// How much longer a joined machine's local servers go on.
    #[serde(default)]
    pub offline: Millis,
}

impl LeaseDeadline {
    pub fn left(&self, now: Moment) -> Millis {
        -now.since(Moment {
            wall: self.wall,
            uptime: self.uptime,
        })
    }

    pub fn holds(&self, now: Moment) -> bool {
        self.left(now) > 0
    }

    /// Whether the lease holds, or its offline allowance does.
    pub fn serves(&self, now: Moment) -> bool {
        self.left(now).saturating_add(self.offline) > 0
    }
}

/// A [`LeaseDeadline`] as it is kept on disk.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedLeaseDeadline {
    #[serde(rename = "term")]
    pub lease_deadline: LeaseDeadline,
    pub boot_id: Option<String>,
    /// Goes up each time that the file is written or removed.
    #[serde(default)]
    pub serial: u64,
}

impl SavedLeaseDeadline {
    /// After a reboot only the wall clock could say how much is left, and it may have been set back.
    pub fn resume(&self, boot_id: Option<&str>) -> Option<LeaseDeadline> {
        (boot_id.is_some() && boot_id == self.boot_id.as_deref()).then_some(self.lease_deadline)
    }
}

/// Places one stream's leases on this machine's clocks. The first is issued after the stream opens, and each later one
/// says how long after the last it was issued.
#[derive(Debug)]
pub struct Timeline {
    /// The earliest that the last lease can have been issued; before the first, when the stream opened.
    issued: Moment,
    /// What the control plane's clocks read at the last lease.
    readings: Vec<Millis>,
    /// Either the last lease was delayed or a clock was set. Only a new stream can tell which.
    pub is_late: bool,
    /// The time when the last lease arrived, by the clock that issued it.
    pub plane_time: Millis,
}

impl Timeline {
    pub fn new(opened: Moment) -> Self {
        Self {
            issued: opened,
            readings: Vec::new(),
            is_late: false,
            plane_time: 0,
        }
    }

    /// `age` is how long the lease had waited when it was sent.
    pub fn lease_deadline(&mut self, lease: &Lease, age: Millis, now: Moment) -> LeaseDeadline {
        let readings: Vec<_> = lease.clocks.iter().copied().chain([lease.issued_at]).collect();
        // The smallest step, so that one clock that jumps ahead hides no delay.
        let step = readings
            .iter()
            .zip(&self.readings)
            .map(|(new, old)| new.saturating_sub(*old))
            .min();
        let earliest = self.issued.plus(step.unwrap_or_default());
        let latest = now.plus(-age);
        let length = lease.expires_at.saturating_sub(lease.issued_at);
        self.issued = Moment {
            wall: earliest.wall.min(latest.wall),
            uptime: earliest.uptime.min(latest.uptime),
        };
        self.readings = readings;
        self.is_late = latest.since(self.issued) > MAX_DELAY.min(length / 2);
        self.plane_time = lease.issued_at.saturating_add(age);
        let time = time_of_day(lease, age, now.wall);
        let end = self.issued.plus(length);
        LeaseDeadline {
            policy_number: lease.policy_number,
            // Allow for a slow wall clock being corrected, which would otherwise look like a sleep.
            wall: end.wall.saturating_add((time - now.wall).max(0)),
            uptime: end.uptime,
            correction: Correction::to(time, now),
            sidecars: lease.sidecars,
            offline: 0,
        }
    }
}

/// The median of this machine's clock and the control plane's two, so that one wrong clock has no effect. Those two
/// can be on one machine and be set back together, so the result is never before the registry's time, which runs on.
fn time_of_day(lease: &Lease, age: Millis, wall: Millis) -> Millis {
    let mut readings: Vec<_> = lease
        .clocks
        .iter()
        .map(|time| time.saturating_add(age))
        .chain([wall])
        .collect();
    readings.sort_unstable();
    let median = readings.get(readings.len() / 2).copied().unwrap_or(wall);
    let time = median.max(lease.issued_at.saturating_add(age));
    if time.abs_diff(wall) > TOLERANCE.unsigned_abs() {
        time
    } else {
        wall
    }
}
