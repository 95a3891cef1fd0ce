//! Keeps connections to the ingress for the next challenge, and caps how many are open in all.

use std::{cell::RefCell, net::IpAddr, sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use super::upstream::Upstream;

/// Whether they are connecting, in use or idle.
pub const MAX_CONNECTIONS: usize = 128;

pub struct Pool {
    permits: Arc<Semaphore>,
    /// The most recently used is last.
    idle: RefCell<Vec<Idle>>,
}

struct Idle {
    vip: IpAddr,
    since: Instant,
    upstream: Upstream,
}

impl Default for Pool {
    fn default() -> Self {
        Self { permits: Semaphore::new(MAX_CONNECTIONS).into(), idle: RefCell::default() }
    }
}

impl Pool {
    /// The right to open one more connection. At the cap, the longest unused one is closed for it.
    pub async fn make_room(&self) -> OwnedSemaphorePermit {
        // One that has closed has given its permit back already.
        self.idle.borrow_mut().retain(|one| !one.upstream.has_closed());
        if self.permits.available_permits() == 0 && !self.idle.borrow().is_empty() {
            self.idle.borrow_mut().remove(0);
        }
        self.permits.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    pub fn take(&self, vip: IpAddr) -> Option<Upstream> {
        let mut idle = self.idle.borrow_mut();
        loop {
            let latest = idle.iter().rposition(|one| one.vip == vip)?;
            let upstream = idle.remove(latest).upstream;
            if !upstream.has_closed() {
                return Some(upstream);
            }
        }
    }

    pub fn put(&self, vip: IpAddr, upstream: Upstream) {
        if !upstream.has_closed() {
            self.idle.borrow_mut().push(Idle { vip, since: Instant::now(), upstream });
        }
    }

    pub fn close_all_to(&self, vip: IpAddr) {
        self.idle.borrow_mut().retain(|one| one.vip != vip);
    }

    pub fn close_unused(&self, unused_for: Duration) {
        self.idle.borrow_mut().retain(|one| one.since.elapsed() < unused_for);
    }
}
