//! The two clocks that a lease is measured by.

use nix::time::ClockId;
use picket_proto::policy::Millis;

#[cfg(target_os = "linux")]
const STEADY: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const STEADY: ClockId = ClockId::CLOCK_MONOTONIC;

pub fn wall() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// Time since the machine started. It cannot be set, and it runs on while the machine sleeps.
pub fn uptime() -> Millis {
    STEADY.now().map_or(Millis::MAX, |time| std::time::Duration::from(time).as_millis() as Millis)
}

/// Tells this start of the machine from any other, where the system says.
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub wall: Millis,
    pub uptime: Millis,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: wall(), uptime: uptime() }
    }
}
