//! Carries out a plan.

use std::process;

use cluster::Query;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Awaited, Console, Installation, NAME, Plan, Step, detail,
    kubeconfig::{self, Edit},
    manifests, order, output, read, say, write,
};
use crate::{
    Change, Connection, ControlPlane, Error, Finding, Grade, Result, check, dns, kubeconfig::Entry,
    title,
};

pub struct Executor<'a> {
    pub connection: Connection,
    pub console: Console<'a>,
    /// How the last wait found the cluster. `None` if it did not wait to the end.
    pub outcome: Option<Installation>,
}

impl Executor<'_> {
    pub async fn execute(&mut self, plan: &Plan, found: &Installation) -> Result<()> {
        self.rehearse(plan).await?;
        plan.notice.iter().for_each(|notice| say(format!("{notice}\n")));
        plan.warning.iter().try_for_each(|warning| self.console.warn(warning))?;
        self.console.confirm(&plan.questions())?;
        self.perform_all(plan, found).await
    }

    pub async fn perform_all(&mut self, plan: &Plan, found: &Installation) -> Result<()> {
        let headings = plan.steps.iter().filter(|step| matches!(step, Step::Heading(_))).count();
        let (mut number, mut begun) = (0, None);
        for step in &plan.steps {
            match step {
                Step::Heading(heading) => {
                    number += 1;
                    say(format!("[{number}/{headings}] {heading}"));
                }
                Step::Begin(half_done) => begun = Some(half_done),
                Step::Commit => begun = None,
                _ => {}
            }
            let Err(mut error) = self.perform(step, found).await else { continue };
            if let Some(half_done) = begun {
                let left = match &half_done.undo {
                    Some(undo) if self.apply(undo).await.is_ok() => "The agents are as they were.",
                    _ => half_done.warning,
                };
                error.cause = format!("{}\n{left}", error.cause);
            }
            return Err(error);
        }
        if self.console.options.dry_run {
            for manifest in manifests::all(plan) {
                let yaml = serde_saphyr::to_string(&manifest).expect("JSON is YAML");
                output(format!("---\n{}", yaml.trim_end()));
            }
        }
        Ok(())
    }

    /// Has the API judge every write before the first is made, so that a missing right or an
    /// admission policy stops the command while nothing has changed.
    async fn rehearse(&self, plan: &Plan) -> Result<()> {
        let (cluster, mut changed) = (&self.connection.cluster, Vec::new());
        for step in &plan.steps {
            match step {
                Step::EditKubeconfig(entries) => drop(kubeconfig::prepare(entries)?),
                _ if self.console.options.dry_run => {}
                // A second change of one object starts from a state that does not exist yet.
                Step::Apply(change) if change.is_needed() && !changed.contains(&&change.at) => {
                    write::apply(cluster, change, true).await?;
                    changed.push(&change.at);
                }
                Step::Delete(at, how) => write::delete(cluster, at, how.clone().dry_run()).await?,
                _ => {}
            }
        }
        Ok(())
    }

    async fn perform(&mut self, step: &Step, found: &Installation) -> Result<()> {
        let cluster = &self.connection.cluster;
        let dry_run = self.console.options.dry_run;
        match step {
            Step::Heading(_) | Step::Commit => {}
            Step::Begin(half_done) => detail(format!("If you interrupt: {}", half_done.warning)),
            Step::Apply(change) | Step::Record(change) => self.apply(change).await?,
            Step::Delete(at, _) if dry_run => detail(format!("{} would be deleted.", title(at))),
            Step::Delete(at, params) => {
                write::delete(cluster, at, params.clone()).await?;
                detail(format!("{} is deleted.", title(at)));
            }
            Step::EditKubeconfig(entries) => self.edit_kubeconfig(entries)?,
            Step::Register if dry_run => {
                detail("cert-manager would be told to register with the CA again.")
            }
            Step::Register => {
                write::register(cluster, Query::named(NAME).within(&found.namespace)).await?;
                detail("cert-manager is told to register with the CA again.");
            }
            Step::Renew if dry_run => {
                let rest = "A dry run renews nothing. `proxy-operator certificate renew` does.";
                detail(self.console.options.cluster.qualify(rest));
            }
            // Until cert-manager has the new account, a renewal could go to the old CA.
            Step::Renew if self.outcome.is_none() => {
                let rest = "Once the Issuer is ready, run `proxy-operator certificate renew`.";
                detail(self.console.options.cluster.qualify(rest));
            }
            Step::Renew => {
                write::renew(cluster, Query::named(NAME).within(&found.namespace)).await?;
                detail("cert-manager is told to issue now.");
            }
            Step::CheckDns(target) => {
                order::judge_dns(&dns::look_up(target).await, target).map(detail)?
            }
            Step::Wait(awaited) => self.wait(awaited, found).await?,
            Step::Check(checks) => self.show_failures(|check| checks.contains(&check)).await,
            Step::Tell(line) => detail(line),
            Step::Advise(advice) => say(format!("\n{advice}")),
            // A dry run keeps standard output for its YAML.
            Step::Print(text) if dry_run => say(text),
            Step::Print(text) => output(text),
        }
        Ok(())
    }

    async fn apply(&self, change: &Change) -> Result<()> {
        let dry_run = self.console.options.dry_run;
        if !dry_run && change.is_needed() {
            write::apply(&self.connection.cluster, change, false).await?;
        }
        let is = if dry_run && change.is_needed() { "would be" } else { "is" };
        let done = if change.before.is_some() { "changed" } else { "created" };
        let done = if change.is_needed() { done } else { "in place" };
        detail(format!("{} {is} {done}.", title(&change.at)));
        Ok(())
    }

    fn edit_kubeconfig(&mut self, entries: &[Entry]) -> Result<()> {
        let edits = kubeconfig::prepare(entries)?;
        if self.console.options.dry_run {
            edits.iter().for_each(|it| detail(format!("The root would be added to {}.", it.title)));
            detail("A dry run leaves that to you.");
            return Ok(());
        }
        defer_interrupts();
        let _locks = edits.iter().map(Edit::lock).collect::<Result<Vec<_>>>()?;
        for edit in &edits {
            let (title, backup) = (&edit.title, edit.write()?);
            detail(format!("The root is added to {title}. Its backup is {}.", backup.display()));
        }
        let current = entries.iter().find(|entry| entry.is_current);
        let roots = current.and_then(|entry| entry.roots.as_ref());
        roots.map_or(Ok(()), |roots| self.connection.trust(roots))
    }

    async fn wait(&mut self, awaited: &Awaited, found: &Installation) -> Result<()> {
        let (connection, mut latest) = (&self.connection, None);
        let check_progress = async || {
            let mut now = read::installation(&connection.cluster, &found.location).await?;
            if let Some(hosts) = awaited.hosts() {
                now.handshakes = read::handshakes(connection, &now, hosts).await;
            }
            if matches!(awaited, Awaited::Copier(_)) {
                now.control_plane = ControlPlane::read(&connection.cluster, &found.location).await;
                let hosts = now.served_hosts();
                now.control_plane.shake_hands(&hosts).await;
            }
            awaited.progress(latest.insert(now))
        };
        let result = self.console.wait(awaited.description(), check_progress).await;
        if result.is_err() {
            self.show_failures(|_| true).await;
        }
        self.outcome = result?.then_some(latest).flatten();
        let must_end = matches!(awaited, Awaited::Copier(awaited) if awaited.must_end());
        if must_end && self.outcome.is_none() && !self.console.options.dry_run {
            let cause = format!("This has not finished, as it needs {}.", awaited.description().0);
            return Err(Error::new(cause, "Run this command again, or leave out --timeout 0."));
        }
        Ok(())
    }

    async fn show_failures(&self, is_wanted: impl Fn(&str) -> bool) {
        let options = &self.console.options.cluster;
        let report = check::report(&self.connection, options).await;
        let mut heading = Some(options.qualify("\n`proxy-operator check` finds:"));
        for Finding { check, result, message, fix } in report.findings() {
            if let (Grade::Fail, Some(fix), true) = (result, fix, is_wanted(check)) {
                heading.take().into_iter().for_each(say);
                say(format!("  {check}: {message}\n    Fix: {fix}"));
            }
        }
    }
}

/// Ctrl-C must not leave a lock behind. From now on it takes effect at the next `await`, as the
/// runtime has one thread.
fn defer_interrupts() {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let Ok(mut signals) = signal(kind) else { continue };
        tokio::spawn(async move {
            signals.recv().await;
            process::exit(128 + kind.as_raw_value())
        });
    }
}
