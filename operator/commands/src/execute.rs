//! Carries out a plan.

use std::{process, time::Duration};

use cluster::{Query, Selection};
use kube::api::DeleteParams;
use model::Problem;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use crate::{
    Awaited, Connection, Plan, Reading, Result, Step, check,
    console::{Console, output, output_yaml},
    dns, fail,
    kubeconfig::{
        Entry,
        edit::{self, Edit},
    },
    reading::read,
    title,
    write::{Change, Purpose, send},
};

/// How the API names the policy that has refused a request. Its reply has no field for that.
const BY_POLICY: &str = "ValidatingAdmissionPolicy '";

pub struct Executor<'a> {
    pub connection: Connection,
    pub console: Console<'a>,
    /// Each wait brings it up to date.
    pub reading: Reading,
    /// Whether a wait was passed over, as with `--timeout 0`.
    pub has_skipped_wait: bool,
}

impl<'a> Executor<'a> {
    pub fn new(connection: Connection, console: Console<'a>, reading: Reading) -> Self {
        Self { connection, console, reading, has_skipped_wait: false }
    }

    pub async fn execute(&mut self, plan: &Plan) -> Result<()> {
        let questions = self.rehearse(plan).await?;
        plan.notes.iter().for_each(|note| self.console.say(&format!("{note}\n")));
        self.console.confirm(&questions)?;
        self.perform(plan).await
    }

    /// Has the API judge the plan before the first write, so that a missing right or an admission
    /// policy stops the command while nothing has changed. Gives all that needs consent.
    async fn rehearse(&self, plan: &Plan) -> Result<Vec<String>> {
        let (cluster, dry_run) = (&self.connection.cluster, self.console.options.dry_run);
        let mut questions = Vec::new();
        for writes in plan.writes() {
            for purpose in [Purpose::Configure, Purpose::Mark] {
                let these =
                    Vec::from_iter(writes.iter().copied().filter(|write| write.purpose == purpose));
                let change = send::preview(cluster, &these).await?;
                let Some(change) = change.filter(Change::is_needed) else { continue };
                // A dry run needs only the right to read.
                let reply = match dry_run {
                    true => Ok(change.after.clone()),
                    false => send::rehearse(cluster, &change).await,
                };
                let rehearsed = match reply {
                    // As when the Certificate moves, and its reservation first.
                    Err(refusal) if is_by_a_policy_of(plan, &refusal) => change.after.clone(),
                    reply => reply?,
                };
                questions
                    .extend(change.question(&rehearsed).filter(|_| purpose == Purpose::Configure));
            }
        }
        for step in plan.steps() {
            match step {
                Step::EditKubeconfig(entries) => drop(edit::prepare(entries)?),
                Step::Delete(object_ref) if !dry_run => {
                    cluster
                        .delete(
                            &Query::of(object_ref.clone()),
                            &DeleteParams::background().dry_run(),
                        )
                        .await?
                }
                _ => {}
            }
        }
        Ok([questions, plan.questions.clone()].concat())
    }

    /// What the plan makes of each object that it writes and keeps.
    pub async fn changes(&self, plan: &Plan) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for writes in plan.writes() {
            changes.extend(send::preview(&self.connection.cluster, &writes).await?);
        }
        changes.retain(|change| plan.deletions().all(|deleted| *deleted != change.object_ref));
        Ok(changes)
    }

    async fn perform(&mut self, plan: &Plan) -> Result<()> {
        if plan.steps().any(|step| matches!(step, Step::EditKubeconfig(_))) {
            defer_interrupts();
        }
        for ((heading, steps), number) in plan.parts.iter().zip(1..) {
            self.console.say(&format!("[{number}/{}] {heading}", plan.parts.len()));
            for step in steps {
                self.take(step).await?;
            }
        }
        for step in &plan.closing {
            match step {
                Step::Say(paragraph) => self.console.say(&format!("\n{paragraph}")),
                _ => self.take(step).await?,
            }
        }
        if self.console.options.dry_run {
            self.changes(plan).await?.iter().for_each(|change| self.show(change));
        }
        Ok(())
    }

    async fn take(&mut self, step: &Step) -> Result<()> {
        let (cluster, console) = (&self.connection.cluster, &self.console);
        let dry_run = console.options.dry_run;
        match step {
            Step::Write(_) | Step::WriteStatus(..) | Step::Adopt(_) if dry_run => {}
            Step::Write(write) => {
                despite_stale_policies(async || send::write(cluster, write).await).await?
            }
            Step::WriteStatus(object_ref, fields) => {
                send::write_status(cluster, object_ref, fields).await?
            }
            Step::Adopt(object_ref) => {
                send::adopt(cluster, object_ref, &self.reading.location.proxy()?).await?
            }
            Step::Delete(object_ref) if dry_run => {
                console.detail(&format!("{} would be deleted.", title(object_ref)))
            }
            Step::Delete(object_ref) => self.delete(object_ref).await?,
            Step::EditKubeconfig(entries) => self.edit_kubeconfig(entries)?,
            // Until cert-manager has the new account, a renewal could go to the old CA.
            Step::Renew if dry_run || !Awaited::Account.is_done(&self.reading) => {
                console.detail("Once the Issuer is ready, run `proxy-operator certificate renew`.")
            }
            Step::Renew => {
                send::renew(cluster, &self.reading.certificate_query()).await?;
                console.detail("cert-manager is told to issue now.");
            }
            Step::CheckDns(target) => dns::before_order(&dns::look_up(target).await, target)
                .map_err(|problem| {
                    let left = "Nothing has been ordered. The agents and the reservation stay.";
                    Problem { cause: format!("{}\n{left}", problem.cause), ..problem }
                })?,
            Step::Wait(awaited) => self.wait(awaited).await?,
            Step::Say(line) => console.detail(line),
            // A dry run keeps standard output for its YAML.
            Step::Print(text) if dry_run => console.say(text),
            Step::Print(text) => output(text),
        }
        Ok(())
    }

    fn show(&self, change: &Change) {
        let state = match (change.is_needed(), change.before.is_null()) {
            (false, _) => "is in place",
            (true, false) => "would be changed",
            (true, true) => "would be created",
        };
        self.console.say(&format!("{} {state}.", title(&change.object_ref)));
        if change.object_ref.resource.kind != "Secret" {
            output_yaml(&change.manifest());
        }
    }

    async fn delete(&self, object_ref: &Selection) -> Result<()> {
        let (query, params) = (Query::of(object_ref.clone()), DeleteParams::background());
        let cluster = &self.connection.cluster;
        despite_stale_policies(async || Ok(cluster.delete(&query, &params).await?)).await?;
        self.console.detail(&format!("{} is deleted.", title(object_ref)));
        Ok(())
    }

    fn edit_kubeconfig(&mut self, entries: &[Entry]) -> Result<()> {
        let edits = edit::prepare(entries)?;
        if self.console.options.dry_run {
            for Edit { title, .. } in &edits {
                self.console.detail(&format!(
                    "The CAs would change in {title}. A dry run leaves that to you."
                ));
            }
            return Ok(());
        }
        let _locks = edits.iter().map(Edit::lock).collect::<Result<Vec<_>>>()?;
        for edit in &edits {
            let (title, backup) = (&edit.title, edit.write()?);
            self.console.detail(&format!(
                "The CAs have changed in {title}. Its backup is {}.",
                backup.display()
            ));
        }
        for old in &mut self.reading.workstation.entries {
            if let Some(new) =
                entries.iter().find(|new| (&new.file, &new.name) == (&old.file, &old.name))
            {
                old.clone_from(new);
            }
        }
        let current = entries.iter().find(|entry| entry.is_current);
        let roots = current.and_then(|entry| entry.roots.as_ref());
        roots.map_or(Ok(()), |roots| self.connection.trust(roots))
    }

    async fn wait(&mut self, awaited: &Awaited) -> Result<()> {
        let Self { connection, reading, console, .. } = self;
        let check_progress = async || {
            read::again(&connection.cluster, reading).await;
            if let Err(error) = reading.known() {
                connection.recover(&error).await?;
                return Err(error.into());
            }
            if awaited.needs_handshakes() {
                reading.control_plane =
                    read::control_plane(&connection.cluster, &reading.location).await;
                read::handshakes(connection, reading, None).await;
            }
            awaited.progress(reading)
        };
        let result = console.wait(awaited.description(), check_progress).await;
        if result.is_err() {
            self.show_failures(|_| true).await;
        }
        if result? {
            return Ok(());
        }
        self.has_skipped_wait = true;
        if matches!(awaited, Awaited::Copier(awaited) if awaited.must_end())
            && !self.console.options.dry_run
        {
            let cause = format!("This has not finished, as it needs {}.", awaited.description().0);
            return Err(fail(cause, "Run this command again, or leave out --timeout 0."));
        }
        Ok(())
    }

    pub async fn show_failures(&self, is_wanted: impl Fn(&str) -> bool) {
        let report = check::report(&self.connection, &self.console.options.cluster).await;
        let mut text = String::new();
        for failure in report.failures().filter(|failure| is_wanted(failure.check)) {
            let fix = failure.fix.as_deref().unwrap_or_default();
            text += &format!("\n  {}: {}\n    Fix: {fix}", failure.check, failure.message);
        }
        if !text.is_empty() {
            self.console.say(&format!("\n`proxy-operator check` finds:{text}"));
        }
    }
}

/// Whether the API's refusal comes from an admission policy that the plan itself writes.
fn is_by_a_policy_of(plan: &Plan, refusal: &Problem) -> bool {
    let names = plan.writes().into_iter().map(|writes| &writes[0].object_ref.name);
    names.map(|name| format!("{BY_POLICY}{name}'")).any(|words| refusal.cause.contains(&words))
}

/// An API server goes on enforcing a policy for a moment after it has changed or gone.
async fn despite_stale_policies(attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    for _ in 0..30 {
        match attempt().await {
            Err(refusal) if refusal.cause.contains(BY_POLICY) => {
                sleep(Duration::from_millis(500)).await
            }
            result => return result,
        }
    }
    attempt().await
}

/// Ctrl-C must not leave a kubeconfig's lock behind. From now on it takes effect at the next
/// `await`, as the runtime has one thread.
///
/// tokio drops a signal that arrives in the instant in which it installs its handler. So call this
/// before the first line of progress, which a script may answer with a signal at once.
fn defer_interrupts() {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let Ok(mut signals) = signal(kind) else { continue };
        tokio::spawn(async move {
            signals.recv().await;
            process::exit(128 + kind.as_raw_value())
        });
    }
}
