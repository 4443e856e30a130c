//! State that a client refers to by an id.
//!
//! The state stays in the sidecar and the id is 128 random bits, so a client can neither read nor forge it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use picket_mcp::message::RpcError;
use picket_proto::token;
use tokio::time::Instant;

use crate::limits::{self, HANDLES_PER_CALLER};

/// At the limit, a handle that has gone unused this long makes room for a new one.
const EVICTABLE_AFTER: Duration = Duration::from_secs(60);

/// A kind of state that has ids.
pub trait Handled {
    /// Its name in the error for too many.
    const PLURAL: &str;
    /// How long it is kept after its last use.
    const LIFETIME: Duration;

    /// Whether it is being used now, although nobody has named its id.
    fn is_in_use(&self) -> bool {
        false
    }
}

struct Slot<T> {
    last_used: Instant,
    value: T,
}

impl<T: Handled> Slot<T> {
    fn is_idle_for(&self, time: Duration) -> bool {
        self.last_used.elapsed() > time && !self.value.is_in_use()
    }

    fn has_expired(&self) -> bool {
        self.is_idle_for(T::LIFETIME)
    }
}

/// One caller's handles of one kind.
pub struct HandleTable<T> {
    slots: HashMap<String, Slot<T>>,
}

impl<T> Default for HandleTable<T> {
    fn default() -> Self {
        Self { slots: HashMap::new() }
    }
}

impl<T: Handled> HandleTable<T> {
    /// Returns the new handle's id.
    pub fn insert(&mut self, value: T) -> Result<String, RpcError> {
        let id = token::random_id::<16>();
        self.insert_as(&id, value)?;
        Ok(id)
    }

    pub fn insert_as(&mut self, id: &str, value: T) -> Result<(), RpcError> {
        if self.slots.len() >= HANDLES_PER_CALLER {
            self.evict_one()?;
        }
        self.slots.insert(
            id.into(),
            Slot {
                last_used: Instant::now(),
                value,
            },
        );
        Ok(())
    }

    fn evict_one(&mut self) -> Result<(), RpcError> {
        let evictable = self.slots.iter().filter(|(_, slot)| slot.is_idle_for(EVICTABLE_AFTER));
        let Some((oldest, _)) = evictable.min_by_key(|(_, slot)| slot.last_used) else {
            return Err(limits::reached(format_args!(
                "{HANDLES_PER_CALLER} {} for one caller",
                T::PLURAL
            )));
        };
        self.slots.remove(&oldest.clone());
        Ok(())
    }

    /// Counts as a use.
    pub fn get(&mut self, id: &str) -> Option<&T> {
        let slot = self.slots.get_mut(id).filter(|slot| !slot.has_expired())?;
        slot.last_used = Instant::now();
        Some(&slot.value)
    }

    /// Spends a handle.
    pub fn take(&mut self, id: &str) -> Option<T> {
        let slot = self.slots.remove(id).filter(|slot| !slot.has_expired())?;
        Some(slot.value)
    }

    /// Each id and value, the most recently used first.
    pub fn newest_first(&self) -> impl Iterator<Item = (&str, &T)> {
        let mut slots: Vec<_> = self.slots.iter().collect();
        slots.sort_by_key(|(_, slot)| Reverse(slot.last_used));
        slots.into_iter().map(|(id, slot)| (id.as_str(), &slot.value))
    }

    pub(super) fn expire(&mut self) {
        self.slots.retain(|_, slot| !slot.has_expired());
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct Lasting<const SECONDS: u64>;

    impl<const SECONDS: u64> Handled for Lasting<SECONDS> {
        const PLURAL: &str = "things";
        const LIFETIME: Duration = Duration::from_secs(SECONDS);
    }

    #[test]
    fn a_handle_is_spent_once_and_expires() {
        let mut handles = HandleTable::default();
        let id = handles.insert(Lasting::<60>).unwrap();
        assert_eq!([handles.take(&id), handles.take(&id)], [Some(Lasting), None]);

        let mut handles = HandleTable::default();
        let id = handles.insert(Lasting::<0>).unwrap();
        std::thread::sleep(Duration::from_millis(1));
        assert_eq!(handles.take(&id), None);
    }
}
