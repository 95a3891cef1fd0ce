//! What a command tells and asks its user. All of it goes to standard error, which leaves standard
//! output for what a script may want: YAML, DNS records and instructions.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    Common, Result, fail,
    wait::{Progress, may_pass},
};

/// A wait is silent for this long, and then shows at least this often that it is alive.
const REMINDER: Duration = Duration::from_secs(30);
const RESTARTING: &str = "The API does not answer, as while it restarts.";

pub struct Console<'a> {
    pub options: &'a Common,
    waited: Duration,
}

pub fn output(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

/// One document of a dry run's output.
pub fn output_yaml(object: &Value) {
    let yaml = serde_saphyr::to_string(object).expect("JSON is YAML");
    output(format!("---\n{}", yaml.trim_end()));
}

impl<'a> Console<'a> {
    pub fn new(options: &'a Common) -> Self {
        Self { options, waited: Duration::ZERO }
    }

    /// A command in backquotes is given the flags that make it act on the same cluster.
    pub fn say(&self, text: &str) {
        // A closed pipe must not stop a command half way, so errors are ignored.
        let _ = io::stderr().write_all((self.options.cluster.qualify(text) + "\n").as_bytes());
    }

    /// A line under the current heading.
    pub fn detail(&self, line: &str) {
        if !line.is_empty() {
            self.say(&format!("      {line}"));
        }
    }

    /// Shows what needs the user's consent, and asks once for all of it.
    pub fn confirm(&self, questions: &[String]) -> Result<()> {
        questions.iter().for_each(|question| self.say(&format!("{question}\n")));
        let fix = "If the above is what you want, run this command again with --yes.";
        if questions.is_empty() || self.options.dry_run || self.options.yes {
            Ok(())
        } else if !io::stdin().is_terminal() {
            Err(fail("This needs your consent, and there is no terminal.", fix))
        } else if ask("Go on?") {
            Ok(())
        } else {
            Err(fail("You declined, and nothing was changed.", fix))
        }
    }

    /// Checks until the answer is final. Gives false if the user asked not to wait.
    pub async fn wait(
        &mut self,
        (what, usually): (&str, &str),
        mut check_progress: impl AsyncFnMut() -> Result<Progress>,
    ) -> Result<bool> {
        let (Common { timeout, dry_run, .. }, start) = (self.options, Instant::now());
        let (mut shown, mut shown_at) = (None, start);
        loop {
            // A dry run has made no change that it could wait for.
            let progress = if *dry_run { None } else { Some(check_progress().await) };
            let (news, reason) = match progress {
                Some(Ok(Progress::Done(result))) => {
                    self.detail(&result);
                    self.waited += start.elapsed();
                    return Ok(true);
                }
                Some(Ok(Progress::Pending(news))) if !timeout.is_zero() => (news.clone(), news),
                Some(Err(problem)) if !timeout.is_zero() && may_pass(&problem) => {
                    (RESTARTING.into(), problem.cause)
                }
                Some(Err(problem)) if !timeout.is_zero() => return Err(problem),
                _ => {
                    self.detail(&format!("Not waiting for {what}."));
                    return Ok(false);
                }
            };
            if self.waited + start.elapsed() >= *timeout {
                let timeout = humantime::format_duration(*timeout);
                let cause = format!("Gave up after {timeout} of waiting for {what}. {reason}");
                return Err(fail(cause, "Run this command again to wait longer."));
            }
            if shown_at.elapsed() >= REMINDER || shown.as_ref().is_some_and(|shown| *shown != news)
            {
                if shown.is_none() {
                    self.detail(&format!("This usually takes {usually}."));
                }
                self.detail(&format!("Waiting ({}s): {news}", start.elapsed().as_secs()));
                (shown, shown_at) = (Some(news), Instant::now());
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
