//! Tells this replica's streams when a policy changes: NOTIFY for speed, polling for certainty.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::sync::{Notify, watch};

use crate::store::{CHANNEL, Store};

const POLL: Duration = Duration::from_secs(1);

/// The signature of each profile's newest policy.
pub type Newest = watch::Receiver<HashMap<String, Vec<u8>>>;

pub fn start(store: Store) -> Newest {
    let (sender, receiver) = watch::channel(HashMap::new());
    let heard = Arc::new(Notify::new());
    tokio::spawn(listen(store.clone(), heard.clone()));
    tokio::spawn(async move {
        loop {
            if let Ok(newest) = store.newest_policies().await
                && newest != *sender.borrow()
            {
                sender.send_replace(newest);
            }
            _ = tokio::time::timeout(POLL, heard.notified()).await;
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
