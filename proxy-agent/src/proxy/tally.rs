//! What became of requests: a counter for each outcome, the last few challenges, and their log lines.

use std::{
    collections::{BTreeMap, VecDeque},
    net::IpAddr,
    time::SystemTime,
};

use hyper::StatusCode;
use strum::{EnumCount, IntoStaticStr, VariantArray};
use tracing::{Level, debug, info, warn};

use super::{
    challenge::{Challenge, NotAChallenge},
    ingress::Failure,
};
use crate::logging;

const RECENT: usize = 16;

/// Why a request or a connection got nothing from the ingress.
#[derive(Clone, Copy, Debug, PartialEq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    Malformed,
    Method,
    Path,
    Host,
    HeadTooLarge,
    HeadTooSlow,
    /// Closed to make room for a newer connection.
    Evicted,
}

#[derive(Clone, Copy, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// The ingress answered with a 2xx.
    Answered,
    /// The ingress answered with another status, as it does when no solver is running.
    Declined,
    Unreachable,
    TimedOut,
    BadReply,
    Busy,
}

pub struct Forwarded {
    pub at: SystemTime,
    pub client: IpAddr,
    pub challenge: Challenge,
    pub result: Result<StatusCode, Failure>,
}

#[derive(Default)]
pub struct Tally {
    refusals: [u64; Refusal::COUNT],
    challenges: [u64; Outcome::COUNT],
    path_checks: [u64; Outcome::COUNT],
    pub recent: VecDeque<Forwarded>,
    /// Why the ingress did not answer, if it did not the last time that it was asked.
    pub ingress_failure: Option<Failure>,
}

impl Tally {
    pub fn refused(&mut self, client: IpAddr, refusal: Refusal) {
        self.refusals[refusal as usize] += 1;
        if logging::admit(Level::DEBUG) {
            debug!(%client, reason = <&str>::from(refusal), "refused");
        }
    }

    pub fn forwarded(
        &mut self,
        client: IpAddr,
        challenge: Challenge,
        result: Result<StatusCode, Failure>,
    ) {
        self.ingress_failure = result.err();
        if challenge.is_path_check() {
            // Any status proves the path.
            self.path_checks[Outcome::of(result.map(|_| StatusCode::OK)) as usize] += 1;
            return;
        }
        self.challenges[Outcome::of(result) as usize] += 1;
        let (host, token) = (challenge.host(), challenge.token());
        match result {
            Ok(status) if logging::admit(Level::INFO) => {
                info!(%client, host, token, status = status.as_u16(), "challenge")
            }
            Err(error) if logging::admit(Level::WARN) => {
                warn!(%client, host, token, %error, "challenge")
            }
            _ => {}
        }
        self.recent.truncate(RECENT - 1);
        self.recent.push_front(Forwarded { at: SystemTime::now(), client, challenge, result });
    }

    pub fn refusals(&self) -> BTreeMap<String, u64> {
        named::<Refusal>(&self.refusals)
    }

    pub fn challenges(&self) -> BTreeMap<String, u64> {
        named::<Outcome>(&self.challenges)
    }

    pub fn path_checks(&self) -> BTreeMap<String, u64> {
        let mut counts = named::<Outcome>(&self.path_checks);
        counts.remove(Outcome::Declined.into());
        counts
    }
}

fn named<Kind: VariantArray + Copy + Into<&'static str>>(counts: &[u64]) -> BTreeMap<String, u64> {
    Kind::VARIANTS
        .iter()
        .zip(counts)
        .map(|(&kind, &count)| (kind.into().to_owned(), count))
        .collect()
}

impl Outcome {
    pub fn of(result: Result<StatusCode, Failure>) -> Self {
        match result {
            Ok(status) if status.is_success() => Self::Answered,
            Ok(_) => Self::Declined,
            Err(Failure::Unreachable(_) | Failure::NoSource) => Self::Unreachable,
            Err(Failure::TimedOut) => Self::TimedOut,
            Err(Failure::Reply(_)) => Self::BadReply,
            Err(Failure::Busy) => Self::Busy,
        }
    }
}

impl From<NotAChallenge> for Refusal {
    fn from(reason: NotAChallenge) -> Self {
        match reason {
            NotAChallenge::Malformed => Self::Malformed,
            NotAChallenge::Method => Self::Method,
            NotAChallenge::Path => Self::Path,
            NotAChallenge::Host => Self::Host,
        }
    }
}
