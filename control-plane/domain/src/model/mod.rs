//! What the registry holds, and the commands and queries on it. The REST API sends these as they are.

mod activity;
mod audit;
mod calls;
mod canaries;
mod fleet;
mod flow;
mod identity;
mod incidents;
mod laptops;
mod operators;
mod publishers;
mod readings;
mod replay;
mod requests;
mod resources;
mod reviews;
mod servers;
mod teams;
mod webhooks;

pub use activity::*;
pub use audit::*;
pub use calls::*;
pub use canaries::*;
pub use fleet::*;
pub use flow::*;
pub use identity::*;
pub use incidents::*;
pub use laptops::*;
pub use operators::*;
pub use publishers::*;
pub use readings::*;
pub use replay::*;
pub use requests::*;
pub use resources::*;
pub use reviews::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use servers::*;
pub use teams::*;
pub use webhooks::*;

use crate::error::{Error, Result};

/// The registry's revision after a change. `GET /v1/rollout` counts the sidecars that have yet to apply it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub revision: i64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Give it as `cursor` for the next page; none on the last.
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Paging {
    /// Where the last page left off.
    pub cursor: Option<String>,
    #[schemars(range(min = 1, max = Paging::MAX))]
    pub limit: u32,
}

impl Default for Paging {
    fn default() -> Self {
        Self {
            cursor: None,
            limit: 100,
        }
    }
}

impl Paging {
    pub const MAX: u32 = 1000;

    /// How many rows to fetch: one more than the limit, which shows whether another page follows.
    pub fn rows(&self) -> i64 {
        i64::from(self.limit) + 1
    }

    pub fn after(&self) -> &str {
        self.cursor.as_deref().unwrap_or_default()
    }

    /// Reads a cursor that is `N` numbers with dots between them.
    pub fn numbers<const N: usize>(&self) -> Result<Option<[i64; N]>> {
        let Some(cursor) = &self.cursor else { return Ok(None) };
        let numbers: Option<Vec<i64>> = cursor.split('.').map(|number| number.parse().ok()).collect();
        match numbers.and_then(|numbers| numbers.try_into().ok()) {
            Some(numbers) => Ok(Some(numbers)),
            None => Err(Error::Invalid("that cursor did not come from this list".into())),
        }
    }

    /// Cuts [`Self::rows`] items down to a page. `cursor` gives the cursor that follows an item.
    pub fn page<T>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.limit as usize;
        items.truncate(self.limit as usize);
        let next_cursor = if has_more { items.last().map(cursor) } else { None };
        Page { items, next_cursor }
    }
}
