//! Gets each event to the webhooks that want it. An event is stored in the same transaction as its change.

use picket_domain::error::{Error, Result};
use picket_domain::events;
use picket_domain::model::{Page, Paging, WebhookView};
use picket_domain::registry::Kind;
use picket_proto::time::Time;
use picket_proto::token;

use super::{Authorized, Service, can, resources};
use crate::store::webhooks::Delivery;
use crate::{clock, store};

impl Service {
    /// Queues the events that are due, and returns the webhooks that have something to be sent.
    pub async fn queue_events(&self) -> Result<Vec<String>> {
        let mut transaction = store::begin(&self.pool).await?;
        for approval in store::approvals::take_unannounced(&mut *transaction).await? {
            store::webhooks::queue_call(&mut *transaction, &approval.id, events::call_waits(&approval)).await?;
        }
        store::announcements::queue_due(&mut *transaction, Time::from_millis(clock::proven())).await?;
        let due = store::webhooks::due(&mut *transaction, self.webhooks.has_flag()).await?;
        transaction.commit().await?;
        Ok(due)
    }

    /// Sends a webhook its events, until it has them all or fails to take one.
    pub async fn deliver_events(&self, webhook: &str) -> Result<()> {
        while let Some(delivery) = store::webhooks::claim(&self.pool, webhook).await? {
            if let Err(error) = self.try_delivery(delivery).await? {
                tracing::warn!("webhook {webhook} has not taken an event, which will be tried again: {error}");
                break;
            }
        }
        Ok(())
    }

    /// The inner result is the webhook's.
    async fn try_delivery(
        &self,
        Delivery {
            webhook,
            spec,
            id,
            body,
        }: Delivery,
    ) -> Result<Result<(), String>> {
        let sent = self.webhooks.send(spec.as_ref(), &id, body).await;
        store::webhooks::record_try(&self.pool, &webhook, &id, sent.as_ref().err().map(String::as_str)).await?;
        Ok(sent)
    }

    pub async fn sweep_deliveries(&self) -> Result<()> {
        Ok(store::webhooks::drop_old(&self.pool).await?)
    }

    pub async fn webhooks(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<WebhookView>> {
        let has_flag = self.webhooks.has_flag();
        let webhooks = store::webhooks::list(&self.pool, has_flag, None, paging.after(), paging.rows()).await?;
        Ok(paging.page(webhooks, |webhook| webhook.name.clone()))
    }

    /// Sends one event at once, and fails if the webhook does not take it.
    pub async fn test_webhook(&self, name: &str, actor: &Authorized<can::Administer>) -> Result<()> {
        let mut found = store::webhooks::list(&self.pool, self.webhooks.has_flag(), Some(name), "", 1).await?;
        let webhook = found.pop().ok_or_else(|| resources::missing(Kind::Webhook, name))?;
        let delivery = Delivery {
            webhook: webhook.name,
            spec: webhook.spec,
            id: token::random_id::<16>(),
            body: events::test(name, &actor.name),
        };
        let sent = self.try_delivery(delivery).await?;
        sent.map_err(|error| Error::Conflict(format!("webhook {name} did not take the event: {error}")))
    }
}
