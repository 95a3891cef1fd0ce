//! What a command tells and asks its user. All of it goes to standard error, which leaves standard
//! output for what a script may want: YAML, DNS records and instructions.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::failure::Failure;
use crate::cli::certificate::Common;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A wait that has nothing new to say still shows this often that it is alive.
const REMINDER: Duration = Duration::from_secs(30);

/// What one look at the cluster found.
pub enum WaitState<T> {
    Done(T),
    Waiting(String),
    /// More waiting cannot help.
    Failed(Failure),
}

pub struct Progress {
    step: usize,
    steps: usize,
    timeout: Duration,
    waited: Duration,
    yes: bool,
    pub dry_run: bool,
}

/// A closed pipe must not stop a command half way, so errors are ignored.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A line under the current step.
pub fn detail(line: impl Display) {
    say(format_args!("      {line}"));
}

pub fn output(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

impl Progress {
    pub fn new(steps: usize, &Common { timeout, yes, dry_run, .. }: &Common) -> Self {
        Self { step: 0, steps, timeout, waited: Duration::ZERO, yes, dry_run }
    }

    pub fn step(&mut self, title: impl Display) {
        self.step += 1;
        say(format_args!("[{}/{}] {title}", self.step, self.steps));
    }

    /// Steps for the user to take. A dry run keeps standard output for its YAML.
    pub fn instruct(&self, steps: impl Display) {
        if self.dry_run { say(steps) } else { output(steps) }
    }

    /// Shows what needs the user's consent, and asks once for all of it.
    pub fn confirm(&self, concerns: &[String]) -> Result<(), Failure> {
        concerns.iter().for_each(|concern| say(format_args!("{concern}\n")));
        if concerns.is_empty() || self.yes || self.dry_run {
            return Ok(());
        }
        let fix = "If the above is what you want, run this command again with --yes.";
        if !io::stdin().is_terminal() {
            return Err(Failure::new("This needs your consent, and there is no terminal.", fix));
        }
        let _ = write!(io::stderr(), "Go on? [y/N] ");
        let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::new("You declined, and nothing was changed.", fix)),
        }
    }

    /// Looks until the answer is final, or gives `None` if the user asked not to wait. A look
    /// that fails is repeated, because API servers restart when their certificates change.
    pub async fn wait<T>(
        &mut self,
        what: &str,
        mut look: impl AsyncFnMut() -> Result<WaitState<T>, Failure>,
    ) -> Result<Option<T>, Failure> {
        if self.dry_run || self.timeout.is_zero() {
            if !self.dry_run
                && let Ok(WaitState::Done(value)) = look().await
            {
                return Ok(Some(value));
            }
            detail(format_args!("Not waiting for {what}."));
            return Ok(None);
        }
        let start = Instant::now();
        let mut shown = (String::new(), start);
        loop {
            let state = match look().await {
                Ok(WaitState::Done(value)) => {
                    self.waited += start.elapsed();
                    return Ok(Some(value));
                }
                Ok(WaitState::Failed(failure)) => return Err(failure),
                Ok(WaitState::Waiting(state)) | Err(Failure { cause: state, .. }) => state,
            };
            if self.waited + start.elapsed() >= self.timeout {
                let timeout = humantime::format_duration(self.timeout);
                return Err(Failure::new(
                    format!("Gave up after {timeout} of waiting for {what}. {state}"),
                    "The cluster goes on by itself. Run this command again to wait longer.",
                ));
            }
            if state != shown.0 || shown.1.elapsed() >= REMINDER {
                detail(format_args!("Waiting ({}s): {state}", start.elapsed().as_secs()));
                shown = (state, Instant::now());
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn progress(seconds: u64) -> Progress {
        let (timeout, waited) = (Duration::from_secs(seconds), Duration::ZERO);
        Progress { step: 0, steps: 1, timeout, waited, yes: false, dry_run: false }
    }

    /// Fails for `seconds`, as a restarting API does.
    async fn ride_out(progress: &mut Progress, seconds: u64) -> Result<Option<()>, Failure> {
        let end = Instant::now() + Duration::from_secs(seconds);
        let refused = || Failure::new("Connection refused.", "");
        let look =
            async || (Instant::now() >= end).then_some(WaitState::Done(())).ok_or_else(refused);
        progress.wait("the API", look).await
    }

    #[tokio::test(start_paused = true)]
    async fn waits_outlast_errors_and_share_one_timeout() {
        let mut progress = progress(60);
        assert_eq!(ride_out(&mut progress, 40).await.unwrap(), Some(()));
        let failure = ride_out(&mut progress, 40).await.unwrap_err();
        assert_eq!(failure.cause, "Gave up after 1m of waiting for the API. Connection refused.");
    }

    #[tokio::test(start_paused = true)]
    async fn a_timeout_of_zero_does_not_wait() {
        assert_eq!(ride_out(&mut progress(0), 40).await.unwrap(), None);
    }
}
