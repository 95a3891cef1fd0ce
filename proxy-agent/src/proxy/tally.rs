//! What became of requests: a counter for each outcome, the last few challenges, and their log lines.

use std::{cmp::Reverse, collections::BTreeMap, net::IpAddr, time::SystemTime};

use hyper::StatusCode;
use proxy_common::{probe::Hint, settings::Thumbprint, status::RecentChallenge};
use strum::{EnumCount, IntoStaticStr, VariantArray};
use tracing::{Level, debug, info, warn};

use super::{
    challenge::{Challenge, NotAChallenge},
    ingress::Failure,
    recent::Recent,
};
use crate::logging;

/// Why a request or a connection was turned away.
#[derive(Clone, Copy, Debug, PartialEq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    Malformed,
    Method,
    Path,
    Host,
    Loop,
    HeadTooLarge,
    HeadTooSlow,
    /// Closed to make room for a newer connection.
    Evicted,
}

/// What a challenge got.
pub enum Served {
    Relayed(StatusCode),
    /// The ingress replied with this status, and with no key authorization.
    NoAnswer(StatusCode),
    AccountRefused(Thumbprint),
    Failed(Failure),
    SelfAnswered,
    AccountPending,
}

/// [`Served`], as the counters group it.
#[derive(Clone, Copy, PartialEq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    /// The ingress's answer was passed on.
    Answered,
    /// The ingress had no answer, as when no solver is running.
    Declined,
    /// It had one for an account that is not allowed.
    AccountRefused,
    Unreachable,
    TimedOut,
    BadReply,
    Busy,
    Loop,
    /// The agent answered for its account.
    SelfAnswered,
    AccountPending,
}

struct Record {
    /// Orders the records, which the clock cannot be trusted to do.
    number: u64,
    at: SystemTime,
    caller: IpAddr,
    challenge: Challenge,
    served: Served,
}

#[derive(Default)]
pub struct Tally {
    refusals: [u64; Refusal::COUNT],
    challenges: [u64; Outcome::COUNT],
    path_checks: [u64; Outcome::COUNT],
    /// Two lists, so that requests for unknown tokens cannot push out the ones that were answered.
    answered: Recent<Record>,
    unanswered: Recent<Record>,
    /// From the last time that the ingress was asked.
    pub ingress_failure: Option<Failure>,
    pub ingress_hint: Option<Hint>,
}

impl Tally {
    pub fn refused(&mut self, caller: IpAddr, refusal: Refusal) {
        self.refusals[refusal as usize] += 1;
        if logging::admit(Level::DEBUG) {
            debug!(client = %caller, reason = <&str>::from(refusal), "refused");
        }
    }

    pub fn heard_from_ingress(&mut self, failure: Option<Failure>, hint: Option<Hint>) {
        // Being busy is a fact about the agent, and says nothing about the ingress.
        if failure == Some(Failure::Busy) {
            return;
        }
        if let Some(new) = hint.filter(|_| hint != self.ingress_hint)
            && logging::admit(Level::WARN)
        {
            warn!("{}", new.explanation());
        }
        (self.ingress_failure, self.ingress_hint) = (failure, hint);
    }

    pub fn served(&mut self, caller: IpAddr, challenge: Challenge, served: Served) {
        let outcome = served.outcome();
        if challenge.is_path_check() {
            self.path_checks[outcome as usize] += 1;
            return;
        }
        self.challenges[outcome as usize] += 1;
        let number = self.challenges.iter().sum();
        let record = Record { number, at: SystemTime::now(), caller, challenge, served };
        let (is_logged, list) = match outcome {
            Outcome::Answered | Outcome::SelfAnswered => {
                (logging::admit_answer(caller.into()), &mut self.answered)
            }
            _ if record.served.error().is_some() => {
                (logging::admit(Level::WARN), &mut self.unanswered)
            }
            _ => (logging::admit(Level::INFO), &mut self.unanswered),
        };
        if is_logged {
            record.log();
        }
        list.push(caller.into(), record);
    }

    /// The latest first.
    pub fn recent(&self) -> Vec<RecentChallenge> {
        let mut records: Vec<_> = self.answered.iter().chain(self.unanswered.iter()).collect();
        records.sort_by_key(|record| Reverse(record.number));
        records.into_iter().map(Record::to_status).collect()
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
        counts.remove(Outcome::AccountRefused.into());
        counts
    }
}

fn named<Kind: VariantArray + Copy + Into<&'static str>>(counts: &[u64]) -> BTreeMap<String, u64> {
    let names = Kind::VARIANTS.iter().map(|&kind| kind.into().to_owned());
    names.zip(counts.iter().copied()).collect()
}

impl Record {
    fn log(&self) {
        let (client, host, token) = (self.caller, self.challenge.host(), self.challenge.token());
        match self.served.error() {
            None => info!(%client, host, token, status = self.served.status(), "challenge"),
            Some(error) => warn!(%client, host, token, %error, "challenge"),
        }
    }

    fn to_status(&self) -> RecentChallenge {
        RecentChallenge {
            time: humantime::format_rfc3339_seconds(self.at).to_string(),
            client: self.caller,
            host: self.challenge.host().to_owned(),
            token: self.challenge.token().to_owned(),
            result: <&str>::from(self.served.outcome()).to_owned(),
            status: self.served.status(),
            error: self.served.error(),
        }
    }
}

impl Served {
    fn outcome(&self) -> Outcome {
        use Failure::*;
        match self {
            Self::Relayed(status) if status.is_success() => Outcome::Answered,
            Self::Relayed(_) | Self::NoAnswer(_) => Outcome::Declined,
            Self::AccountRefused(_) => Outcome::AccountRefused,
            Self::Failed(Unreachable(_) | NoSource) => Outcome::Unreachable,
            Self::Failed(TimedOut) => Outcome::TimedOut,
            Self::Failed(NoReply | CutShort | NotHttp | TooLarge) => Outcome::BadReply,
            Self::Failed(Busy) => Outcome::Busy,
            Self::Failed(Loop) => Outcome::Loop,
            Self::SelfAnswered => Outcome::SelfAnswered,
            Self::AccountPending => Outcome::AccountPending,
        }
    }

    fn status(&self) -> Option<u16> {
        match self {
            Self::Relayed(status) | Self::NoAnswer(status) => Some(status.as_u16()),
            Self::SelfAnswered => Some(200),
            Self::Failed(_) | Self::AccountPending | Self::AccountRefused(_) => None,
        }
    }

    fn error(&self) -> Option<String> {
        match self {
            Self::Failed(failure) => Some(failure.to_string()),
            Self::AccountPending => Some("the ACME account is not known yet".to_owned()),
            Self::AccountRefused(account) => Some(format!(
                "refused an answer for ACME account {account}, which could be anyone's"
            )),
            Self::NoAnswer(status) if status.is_success() => {
                Some("the reply is no key authorization".to_owned())
            }
            Self::Relayed(_) | Self::NoAnswer(_) | Self::SelfAnswered => None,
        }
    }
}

impl From<NotAChallenge> for Refusal {
    fn from(reason: NotAChallenge) -> Self {
        match reason {
            NotAChallenge::Malformed => Self::Malformed,
            NotAChallenge::HeadTooLarge => Self::HeadTooLarge,
            NotAChallenge::Method => Self::Method,
            NotAChallenge::Path => Self::Path,
            NotAChallenge::Host => Self::Host,
            NotAChallenge::Loop => Self::Loop,
        }
    }
}
