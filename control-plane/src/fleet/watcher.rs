//! Tells this replica's streams when a policy changes or an approval is answered: NOTIFY for speed, polling for certainty.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use picket_proto::policy::Ruling;
use sqlx::postgres::PgListener;
use tokio::sync::{Notify, watch};

use crate::store::{CHANNEL, Store};

const POLL: Duration = Duration::from_secs(1);

#[derive(Default, PartialEq)]
pub struct News {
    /// The signature of each profile's newest policy.
    pub policies: HashMap<String, Vec<u8>>,
    /// With the sidecar that each is for.
    rulings: Vec<(String, Ruling)>,
}

impl News {
    pub fn rulings_for(&self, sidecar: &str) -> Vec<Ruling> {
        self.rulings.iter().filter(|(id, _)| id == sidecar).map(|(_, ruling)| ruling.clone()).collect()
    }
}

pub type Newest = watch::Receiver<News>;

pub fn start(store: Store) -> Newest {
    let (sender, receiver) = watch::channel(News::default());
    let heard = Arc::new(Notify::new());
    tokio::spawn(listen(store.clone(), heard.clone()));
    tokio::spawn(async move {
        loop {
            if let Ok((policies, rulings)) = tokio::try_join!(store.newest_policies(), store.undelivered_rulings())
                && let newest = (News { policies, rulings })
                && newest != *sender.borrow()
            {
                sender.send_replace(newest);
            }
            if tokio::time::timeout(POLL, heard.notified()).await.is_err() {
                _ = store.expire_approvals().await;
            }
        }
    });
    receiver
}

async fn listen(store: Store, heard: Arc<Notify>) {
    loop {
        if let Ok(mut listener) = PgListener::connect_with(&store.pool).await
            && listener.listen(CHANNEL).await.is_ok()
        {
            while listener.recv().await.is_ok() {
                heard.notify_one();
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
