//! The pauses between tries at something that another process holds, as an older agent may.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub async fn pause(&mut self) {
        self.0 = (self.0 * 2).clamp(FIRST, LONGEST);
        tokio::time::sleep(self.0).await;
    }
}
