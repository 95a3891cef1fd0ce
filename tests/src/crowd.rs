//! Many callers at once: ones that ask for as much as they can, and validators.

use std::{
    io::{ErrorKind, Read, Write},
    net::{IpAddr, SocketAddr, TcpStream},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use proxy_common::probe::CHALLENGE_PREFIX;

use crate::{Host, host::join, http, lan::API_NAME, load::StopOnDrop};

const MAX_TIME: Duration = Duration::from_secs(60);
/// How soon a caller notices that it should stop.
const POLL: Duration = Duration::from_millis(500);

/// A request for `token` that leaves the connection open.
pub fn keep_alive_request(token: &str) -> String {
    format!("GET {CHALLENGE_PREFIX}{token} HTTP/1.1\r\nHost: {API_NAME}\r\n\r\n")
}

/// Keeps one connection busy from each address in `from` while `action` runs. Each pipelines
/// requests for the token `junk`, and is opened again whenever the agent closes it.
pub fn busy_during<T>(
    host: &Host,
    from: impl IntoIterator<Item = IpAddr>,
    vip: IpAddr,
    action: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (stopped, start) = (AtomicBool::new(false), Instant::now());
    let goes_on = || !stopped.load(Ordering::Relaxed) && start.elapsed() < MAX_TIME;
    let from = Vec::from_iter(from);
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stopped);
        // A thread is born on the host of the one that starts it.
        host.enter(|| {
            for &address in &from {
                scope.spawn(move || {
                    while goes_on() {
                        let from = Some(SocketAddr::new(address, 0));
                        let connected = http::connect_within(POLL, from, (vip, 80).into());
                        let _ = connected.and_then(|stream| pipeline(stream, goes_on));
                    }
                });
            }
        });
        action()
    })
}

fn pipeline(mut stream: TcpStream, goes_on: impl Fn() -> bool) -> Result<()> {
    let request = keep_alive_request("junk");
    stream.write_all(request.repeat(4).as_bytes())?;
    while goes_on() {
        match stream.read(&mut [0; 4096]) {
            Ok(0) => break,
            Ok(_) => stream.write_all(request.as_bytes())?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Runs a validator from each address in `from`, all at once. Gives the errors of those that failed.
pub fn failed_validations(
    host: &Host,
    from: impl IntoIterator<Item = IpAddr>,
    vip: IpAddr,
) -> Vec<String> {
    let validate = |address| {
        let stream = http::connect(Some(SocketAddr::new(address, 0)), (vip, 80).into())?;
        http::pass_challenge(&stream, "token")
    };
    let from = Vec::from_iter(from);
    host.enter(|| {
        thread::scope(|scope| {
            let validators =
                Vec::from_iter(from.iter().map(|&one| scope.spawn(move || validate(one))));
            let errors = validators.into_iter().filter_map(|thread| join(thread.join()).err());
            errors.map(|error| format!("{error:#}")).collect()
        })
    })
}
