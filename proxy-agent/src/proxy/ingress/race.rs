//! Forwards a challenge. The ingress VIPs are raced, and the first reply within 9 s wins.
//!
//! A validator takes a 502 as final. So a silent attempt is not given up: the next VIP is tried
//! beside it. The order of the VIPs is learnt, so that later requests do not wait for a silent one.

use std::{cell::RefCell, net::IpAddr, rc::Rc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use proxy_common::settings::Settings;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{
    dial::dial,
    failure::{DEADLINE, Failure},
    pool::{MAX_CONNECTIONS, Pool},
    queue::{MAX_RUNNING, Queue},
    upstream::Upstream,
};
use crate::{
    node::Node,
    proxy::{challenge::Challenge, response::Response},
};

/// Every VIP has been tried by then, at even intervals.
const ALL_TRIED: Duration = Duration::from_secs(4);

type Reply = Result<Response, Failure>;

pub struct Forwarder {
    settings: Rc<Settings>,
    node: Rc<Node>,
    queue: Queue,
    pool: Pool,
    /// For attempts beside a request's first. It leaves a connection for each request that runs.
    extra_attempts: Semaphore,
    /// The order to try the VIPs in, for IPv4 callers and for IPv6 callers. At first the caller's
    /// own family leads. A VIP that replies moves to the front, and a silent one to the back.
    orders: [RefCell<Vec<IpAddr>>; 2],
}

impl Forwarder {
    pub fn new(settings: Rc<Settings>, node: Rc<Node>) -> Self {
        let order = |is_ipv6| {
            let mut vips = settings.ingress_vips.clone();
            vips.sort_by_key(|vip| vip.is_ipv6() != is_ipv6);
            RefCell::new(vips)
        };
        Self {
            orders: [order(false), order(true)],
            extra_attempts: Semaphore::new(MAX_CONNECTIONS - MAX_RUNNING),
            queue: Queue::default(),
            pool: Pool::default(),
            settings,
            node,
        }
    }

    pub async fn forward(&self, challenge: &Challenge, caller: IpAddr) -> Reply {
        let (order, deadline) =
            (&self.orders[usize::from(caller.is_ipv6())], Instant::now() + DEADLINE);
        let race = async |has_waited| match self.race(challenge, order, deadline).await {
            // The ingress did not get its full time, so it is not to blame.
            Err(Failure::TimedOut) if has_waited => Err(Failure::Busy),
            reply => reply,
        };
        self.queue.run(caller.into(), race).await.unwrap_or(Err(Failure::Busy))
    }

    pub fn close_unused(&self, unused_for: Duration) {
        self.pool.close_unused(unused_for);
    }

    /// Tries a pooled connection to the first VIP, and then a new connection to each in turn.
    async fn race(
        &self,
        challenge: &Challenge,
        order: &RefCell<Vec<IpAddr>>,
        deadline: Instant,
    ) -> Reply {
        let vips = order.borrow().clone();
        let pooled = vips.first().and_then(|&vip| Some((vip, Some(self.pool.take(vip)?))));
        let mut untried = pooled.into_iter().chain(vips.iter().map(|&vip| (vip, None)));
        let interval = ALL_TRIED / (vips.len() as u32 + 1);

        let (mut attempts, mut failure) = (FuturesUnordered::new(), Failure::TimedOut);
        loop {
            let started = untried.next().map(|(vip, pooled)| {
                let attempt = self.attempt(challenge, vip, pooled, !attempts.is_empty());
                attempts.push(attempt.map(move |reply| (vip, reply)));
                vip
            });
            let until = started.map_or(deadline, |_| deadline.min(Instant::now() + interval));
            match (timeout_at(until, attempts.next()).await, started) {
                (Ok(Some((vip, Ok(reply)))), _) => {
                    order.borrow_mut().sort_by_key(|other| *other != vip);
                    return Ok(reply);
                }
                // Every VIP leads to the same solver, so another would send as much.
                (Ok(Some((_, Err(Failure::TooLarge)))), _) => return Err(Failure::TooLarge),
                // A loop tells the administrator more than any other failure does.
                (Ok(Some((_, Err(_)))), _) if failure == Failure::Loop => {}
                (Ok(Some((_, Err(latest)))), _) => failure = latest,
                (Ok(None), _) => return Err(failure),
                (Err(_), Some(silent)) if until < deadline => {
                    order.borrow_mut().sort_by_key(|other| *other == silent);
                    self.pool.close_all_to(silent);
                }
                (Err(_), _) => return Err(Failure::TimedOut),
            }
        }
    }

    async fn attempt(
        &self,
        challenge: &Challenge,
        vip: IpAddr,
        pooled: Option<Upstream>,
        is_extra: bool,
    ) -> Reply {
        let _extra = if is_extra { self.extra_attempts.acquire().await.ok() } else { None };
        let mut upstream = match pooled {
            Some(upstream) => upstream,
            // Boxed, so that the usual attempt does not carry this future's state.
            None => Box::pin(self.connect(vip)).await?,
        };
        let reply = upstream.send(challenge).await?;
        self.pool.put(vip, upstream);
        Ok(reply)
    }

    async fn connect(&self, vip: IpAddr) -> Result<Upstream, Failure> {
        let permit = self.pool.make_room().await;
        Upstream::new(dial(vip, &self.settings, &self.node).await?, permit).await
    }
}
