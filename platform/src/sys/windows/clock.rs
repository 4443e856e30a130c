//! Uptime on Windows.

use std::time::Duration;

use windows_registry::LOCAL_MACHINE;

/// The key in which Windows counts its starts.
const BOOT_KEY: &str = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters";

/// The tick count includes sleep and hibernation.
pub fn uptime() -> Option<Duration> {
    Some(Duration::from_millis(winsafe::GetTickCount64()))
}

pub fn boot_id() -> Option<String> {
    let count = LOCAL_MACHINE.open(BOOT_KEY).ok()?.get_u32("BootId").ok()?;
    Some(count.to_string())
}
