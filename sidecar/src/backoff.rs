use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);

/// Waits that double up to a ceiling, with jitter so that a fleet does not retry in step.
#[derive(Debug)]
pub struct Backoff {
    next: Duration,
    ceiling: Duration,
}

impl Backoff {
    pub fn up_to(seconds: u64) -> Self {
        Self { next: FIRST, ceiling: Duration::from_secs(seconds) }
    }

    pub fn reset(&mut self) {
        self.next = FIRST;
    }

    pub async fn wait(&mut self) {
        let wait = self.next.mul_f64(rand::random_range(0.5..1.0));
        self.next = (self.next * 2).min(self.ceiling);
        tokio::time::sleep(wait).await;
    }
}
