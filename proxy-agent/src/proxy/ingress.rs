//! Asks the ingress, by whichever way answers first, and within a validator's patience.
//!
//! A validator takes a 502 as final. So a silent way is not given up; the next is tried beside it.

use std::{cell::RefCell, net::IpAddr, rc::Rc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::Response;
use proxy_common::settings::Settings;
use rustix::io::Errno;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

use super::{challenge::Challenge, dial::dial, reply::BadReply, upstream::Upstream};
use crate::node::Node;

/// Attempts, not requests: each has a socket and a buffer.
const MAX_IN_FLIGHT: usize = 64;
/// Validators wait 10 s.
const DEADLINE: Duration = Duration::from_secs(9);
const QUEUE_FOR: Duration = Duration::from_millis(200);
/// Every way has been started by then, at even intervals.
const ALL_STARTED: Duration = Duration::from_secs(4);

/// Clients read these, so they name no address.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect to the ingress: {0}")]
    Unreachable(Errno),
    #[error("this node has no address but an API VIP to call the ingress from")]
    NoSource,
    #[error("the ingress did not answer within {DEADLINE:?}")]
    TimedOut,
    #[error(transparent)]
    Reply(#[from] BadReply),
    #[error("too many requests are waiting for the ingress")]
    Busy,
}

pub struct Ingress {
    settings: Rc<Settings>,
    node: Rc<Node>,
    in_flight: Semaphore,
    /// For IPv4 clients and for IPv6 clients.
    pools: [Pool; 2],
}

enum Way {
    Pooled(Upstream),
    Dial(IpAddr),
}

/// Idle connections and when each was last used, the latest last.
type Pool = RefCell<Vec<(Instant, Upstream)>>;

impl Ingress {
    pub fn new(settings: Rc<Settings>, node: Rc<Node>) -> Self {
        Self { settings, node, in_flight: Semaphore::new(MAX_IN_FLIGHT), pools: Default::default() }
    }

    /// Tries a pooled connection, then the VIPs of the client's family, then the others.
    pub async fn fetch(
        &self,
        challenge: &Challenge,
        is_ipv6: bool,
    ) -> Result<Response<Bytes>, Failure> {
        let (vips, pool) = (&self.settings.ingress_vips, &self.pools[usize::from(is_ipv6)]);
        let family = |is_ipv6| vips.iter().copied().filter(move |vip| vip.is_ipv6() == is_ipv6);
        let pooled = pool.borrow_mut().pop().map(|(_, connection)| connection);
        let pooled = pooled.filter(Upstream::is_quiet).map(Way::Pooled);
        let mut ways =
            pooled.into_iter().chain(family(is_ipv6).chain(family(!is_ipv6)).map(Way::Dial));
        let (interval, deadline) =
            (ALL_STARTED / (vips.len() as u32 + 1), Instant::now() + DEADLINE);

        let (mut attempts, mut failure) = (FuturesUnordered::new(), Failure::TimedOut);
        loop {
            let until = ways.next().map_or(deadline, |way| {
                attempts.push(self.attempt(way, challenge, pool));
                deadline.min(Instant::now() + interval)
            });
            match timeout_at(until, attempts.next()).await {
                Ok(Some(done @ (Ok(_) | Err(Failure::Reply(BadReply::TooLarge))))) => return done,
                Ok(Some(Err(Failure::Busy))) if attempts.is_empty() => return Err(Failure::Busy),
                Ok(Some(Err(latest))) => failure = latest,
                Ok(None) => return Err(failure),
                Err(_) if until == deadline => return Err(Failure::TimedOut),
                Err(_) => {}
            }
        }
    }

    pub fn close_unused(&self, unused_for: Duration) {
        for pool in &self.pools {
            pool.borrow_mut().retain(|(used, _)| used.elapsed() < unused_for);
        }
    }

    async fn attempt(
        &self,
        way: Way,
        challenge: &Challenge,
        pool: &Pool,
    ) -> Result<Response<Bytes>, Failure> {
        let _permit =
            timeout(QUEUE_FOR, self.in_flight.acquire()).await.map_err(|_| Failure::Busy)?;
        let connection = match way {
            Way::Pooled(connection) => connection,
            // Boxed, so that the usual way does not carry this one's state.
            Way::Dial(vip) => {
                Upstream::over(Box::pin(dial(vip, &self.settings, &self.node)).await?)
            }
        };
        let (response, reusable) = connection.ask(challenge).await?;
        let mut pool = pool.borrow_mut();
        if pool.len() < MAX_IN_FLIGHT {
            pool.extend(reusable.map(|connection| (Instant::now(), connection)));
        }
        Ok(response)
    }
}
