//! What sidecars say of servers: their health, and definitions that match no pin.

use picket_domain::error::Result;
use picket_domain::events;
use picket_domain::text::sanitize;
use picket_guard::defences::varying;
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::grpc::Report;

use super::Service;
use crate::keys::authority::Sidecar;
use crate::store::reports::Health;
use crate::store::review_queue::{self, Held, Namesake};
use crate::{clock, store};

/// Once a server has so many open reviews, a new name stays held but opens none. A pinned name always gets one.
const MAX_OPEN_PER_SERVER: i64 = 2000;
/// The most reviews that are opened, and announced, together.
const BATCH_SIZE: usize = 50;

/// Leaves out any that cannot be parsed, and a lock, which only a reviewer's reading can bring.
fn held_definitions(report: &Report) -> Vec<Definition> {
    let held = report.held.iter().take(MAX_OPEN_PER_SERVER as usize);
    held.filter_map(|held| {
        let kind: DefinitionKind = serde_json::from_value(held.kind.as_str().into()).ok()?;
        Definition::parse(kind, &held.definition).ok()
    })
    .filter(|definition| definition.kind != DefinitionKind::Lock)
    .collect()
}

/// What a report of a held definition leads to.
enum Outcome {
    /// The sidecar's policy is behind.
    Approved,
    /// It has this review already, or one that differs only in a time.
    Known(i64),
    New,
}

fn outcome(held: &Definition, namesakes: &[Namesake]) -> Outcome {
    let same = namesakes
        .iter()
        .find(|other| other.fingerprint == held.fingerprint.as_str());
    let covering = namesakes
        .iter()
        .find(|other| varying::covers(&other.definition, &other.varies, &held.text));
    let alike = || {
        let mut reviews = namesakes.iter().filter(|other| other.review.is_some());
        reviews.find(|other| varying::differ_only_in_time(&other.definition, &held.text))
    };
    match covering.or(same).or_else(alike) {
        Some(other) => other.review.map_or(Outcome::Approved, Outcome::Known),
        None => Outcome::New,
    }
}

impl Service {
    /// Notes a server's health and opens reviews. It changes no policy, so one sidecar's word
    /// withdraws nothing elsewhere. A report about another profile's server or an older entry is ignored.
    pub async fn report(&self, sidecar: &Sidecar, report: &Report) -> Result<()> {
        let spec = store::reports::spec_in_profile(&self.pool, &report.server, sidecar.profile.as_str()).await?;
        if spec.is_none_or(|spec| spec.entry().fingerprint().as_str() != report.entry_fingerprint) {
            return Ok(());
        }
        let health = Health {
            server: &report.server,
            sidecar: &sidecar.id,
            entry_fingerprint: &report.entry_fingerprint,
            fault: &sanitize(&report.fault),
            warning: &sanitize(&report.warning),
        };
        let held_before = store::reports::upsert_health(&self.pool, health).await?;
        let mut reviews = Vec::new();
        for batch in held_definitions(report).chunks(BATCH_SIZE) {
            reviews.extend(self.open_reviews(sidecar, &report.server, batch).await?);
        }
        if held_before || !reviews.is_empty() {
            let mut transaction = store::begin(&self.pool).await?;
            review_queue::lock(&mut *transaction, &report.server).await?;
            review_queue::release_sidecar(&mut *transaction, &report.server, &sidecar.id, &reviews).await?;
            review_queue::settle(&mut transaction, &report.server).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Finds or opens each definition's review, in one transaction. A name is announced only if none of it was open.
    async fn open_reviews(&self, sidecar: &Sidecar, server: &str, definitions: &[Definition]) -> Result<Vec<i64>> {
        let mut transaction = store::begin(&self.pool).await?;
        review_queue::lock(&mut *transaction, server).await?;
        let mut room = MAX_OPEN_PER_SERVER - review_queue::count_open(&mut *transaction, server).await?;
        let mut reviews = Vec::new();
        let mut announced = Vec::new();
        for definition in definitions {
            let namesakes = review_queue::namesakes(&mut *transaction, server, definition).await?;
            let is_pinned = namesakes.iter().any(|other| other.review.is_none());
            let was_open = namesakes.iter().any(|other| other.is_open);
            match outcome(definition, &namesakes) {
                Outcome::Known(review) => {
                    review_queue::add_holder(&mut *transaction, review, &sidecar.id).await?;
                    reviews.push(review);
                }
                Outcome::New if is_pinned || was_open || room > 0 => {
                    let held = Held {
                        server,
                        sidecar: &sidecar.id,
                        definition,
                    };
                    let review = review_queue::open(&mut transaction, held).await?;
                    reviews.push(review);
                    if !was_open {
                        announced.push(review);
                        room -= 1;
                    }
                }
                Outcome::New | Outcome::Approved => {}
            }
        }
        if let Some(event) = events::reviews_opened(server, &announced, clock::now()) {
            store::announcements::insert(&mut *transaction, event, None).await?;
        }
        transaction.commit().await?;
        Ok(reviews)
    }
}
