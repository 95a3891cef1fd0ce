//! Steady load that runs for as long as something else is done to the system, and loses nothing.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use proxy_common::probe::CHALLENGE_PREFIX;

use crate::{Host, host::join, http, lan::API_NAME, solver::THUMBPRINT};

const MAX_ROUNDS: u32 = 100_000;
const MAX_TIME: Duration = Duration::from_secs(300);

/// Tells a load to stop, even if what runs beside it panics.
pub(crate) struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Repeats `request`, `pause` apart, while `action` runs. Fails if any request failed, or if the
/// load reached its bound first. Returns how many passed.
pub fn repeat_during(
    pause: Duration,
    request: impl Fn(u32) -> Result<()> + Sync,
    action: impl FnOnce() -> Result<()>,
) -> Result<u32> {
    let (done, start) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        let load = scope.spawn(|| {
            let mut passed = 0;
            loop {
                request(passed).map_err(|error| error.context(format!("after {passed} passed")))?;
                passed += 1;
                if done.load(Ordering::Relaxed) {
                    return Ok(passed);
                }
                ensure!(passed < MAX_ROUNDS && start.elapsed() < MAX_TIME, "the load ran out");
                thread::sleep(pause);
            }
        });
        let acted = {
            let _stop = StopOnDrop(&done);
            action()
        };
        acted.and(join(load.join()))
    })
}

/// Challenges from `client` to each VIP, slowly enough for the flood guard's default budget.
pub fn challenges_during(
    client: &Host,
    vips: &[IpAddr],
    action: impl FnOnce() -> Result<()>,
) -> Result<u32> {
    answers_during(client, vips, THUMBPRINT, action)
}

/// The same where agents answer for this account.
pub fn answers_during(
    client: &Host,
    vips: &[IpAddr],
    thumbprint: &str,
    action: impl FnOnce() -> Result<()>,
) -> Result<u32> {
    let validate = |vip, token: String| {
        let request = http::request(API_NAME, &format!("{CHALLENGE_PREFIX}{token}"));
        let reply = http::send(client, (vip, 80), &request)?;
        ensure!(reply.status == 200 && reply.body == format!("{token}.{thumbprint}"), "{reply:?}");
        Ok(())
    };
    let round = |n| vips.iter().try_for_each(|&vip| validate(vip, format!("t{n}")));
    repeat_during(Duration::from_millis(65), round, action)
}
