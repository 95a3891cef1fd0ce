//! What a command tells and asks its user. All of it goes to standard error, which leaves standard
//! output for what a script may want: YAML, DNS records and instructions.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{Common, wait::Progress};
use crate::{Error, Result};

/// A wait that has nothing new to say still shows this often that it is alive.
const REMINDER: Duration = Duration::from_secs(30);
const RESTARTING: &str = "The API does not answer, as while it restarts.";

pub struct Console<'a> {
    pub options: &'a Common,
    waited: Duration,
}

/// A closed pipe must not stop a command half way, so errors are ignored.
pub fn say(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A line under the current heading.
pub fn detail(line: impl Display) {
    say(format_args!("      {line}"));
}

pub fn output(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

impl<'a> Console<'a> {
    pub fn new(options: &'a Common) -> Self {
        Self { options, waited: Duration::ZERO }
    }

    /// The answer is no if nobody is there.
    fn agrees(&self, question: &str) -> bool {
        self.options.yes || (!self.options.dry_run && io::stdin().is_terminal() && ask(question))
    }

    /// Shows a warning, and lets a person at a terminal stop the command.
    pub fn warn(&self, warning: &str) -> Result<()> {
        say(format_args!("Warning: {}\n", self.options.cluster.qualify(warning)));
        if self.options.dry_run || !io::stdin().is_terminal() || self.agrees("Go on even so?") {
            return Ok(());
        }
        Err(Error::new("You declined, and nothing was changed.", "See the warning above."))
    }

    /// Shows what needs the user's consent, and asks once for all of it.
    pub fn confirm(&self, questions: &[String]) -> Result<()> {
        questions.iter().for_each(|question| say(format_args!("{question}\n")));
        let fix = "If the above is what you want, run this command again with --yes.";
        if questions.is_empty() || self.options.dry_run || self.agrees("Go on?") {
            Ok(())
        } else if io::stdin().is_terminal() {
            Err(Error::new("You declined, and nothing was changed.", fix))
        } else {
            Err(Error::new("This needs your consent, and there is no terminal.", fix))
        }
    }

    /// Checks until the answer is final. Gives false if the user asked not to wait.
    pub async fn wait(
        &mut self,
        (what, usually): (&str, &str),
        mut check_progress: impl AsyncFnMut() -> Result<Progress>,
    ) -> Result<bool> {
        let Common { timeout, dry_run, cluster, .. } = self.options;
        let start = Instant::now();
        let (mut shown, mut shown_at) = (String::new(), start);
        // A dry run has made no change that it could wait for.
        if !dry_run && let Ok(Progress::Done(message)) = check_progress().await {
            detail(message);
            return Ok(true);
        } else if !self.options.waits() {
            detail(format!("Not waiting for {what}."));
            return Ok(false);
        }
        detail(format!("This usually takes {usually}."));
        loop {
            let (news, reason) = match check_progress().await {
                Ok(Progress::Done(message)) => {
                    detail(message);
                    self.waited += start.elapsed();
                    return Ok(true);
                }
                Ok(Progress::Pending(news)) => (cluster.qualify(&news), cluster.qualify(&news)),
                Err(error) if error.is_transient => (RESTARTING.into(), error.cause),
                Err(error) => return Err(error),
            };
            if self.waited + start.elapsed() >= *timeout {
                let timeout = humantime::format_duration(*timeout);
                let cause = format!("Gave up after {timeout} of waiting for {what}. {reason}");
                return Err(Error::new(cause, "Run this command again to wait longer."));
            }
            if news != shown || shown_at.elapsed() >= REMINDER {
                detail(format!("Waiting ({}s): {news}", start.elapsed().as_secs()));
                (shown, shown_at) = (news, Instant::now());
            }
            sleep(Duration::from_secs((start.elapsed().as_secs() / 30).clamp(1, 5))).await;
        }
    }
}

fn ask(question: &str) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

#[cfg(test)]
mod tests {
    use model::ApiError;

    use super::*;

    fn options(seconds: u64) -> Common {
        Common {
            timeout: Duration::from_secs(seconds),
            cluster: Default::default(),
            yes: false,
            dry_run: false,
        }
    }

    /// Fails for 40 seconds, with this HTTP status or with none.
    async fn ride_out(console: &mut Console<'_>, code: Option<u16>) -> Result<bool> {
        let end = Instant::now() + Duration::from_secs(40);
        let error = || ApiError { action: "list".into(), cause: "refused".into(), code }.into();
        let check = async || {
            (Instant::now() >= end).then(|| Progress::Done(String::new())).ok_or_else(error)
        };
        console.wait(("the API", "a minute"), check).await
    }

    #[tokio::test(start_paused = true)]
    async fn waits_outlast_errors_and_share_one_timeout() {
        let options = options(60);
        let mut console = Console::new(&options);
        assert!(ride_out(&mut console, Some(503)).await.unwrap());
        let error = ride_out(&mut console, None).await.unwrap_err();
        assert_eq!(error.cause, "Gave up after 1m of waiting for the API. Cannot list: refused.");
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_is_not_waited_out() {
        for code in [401, 403] {
            let start = Instant::now();
            let error = ride_out(&mut Console::new(&options(60)), Some(code)).await.unwrap_err();
            assert_eq!((&*error.cause, start.elapsed()), ("Cannot list: refused.", Duration::ZERO));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_timeout_of_zero_does_not_wait() {
        assert!(!ride_out(&mut Console::new(&options(0)), None).await.unwrap());
    }
}
