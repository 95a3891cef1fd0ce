//! `certificate order`: from an installed operator to a certificate in a Secret.

mod issuer;
pub mod objects;
mod prepare;
pub mod reservation;
mod watch;

use self::prepare::{Prepared, prepare};
use super::{
    failure::Failure,
    progress::{Progress, detail, output, say},
    session::Session,
    setup::{NAME, Setup},
};
use crate::{
    acme::UNKNOWN_DOMAIN,
    check,
    cli::{ClusterOptions, certificate::Order},
    decide::findings::{Finding, Grade},
    text::{date, list},
};

struct Run<'a> {
    options: &'a Order,
    group: &'a str,
    session: Session,
    setup: Setup,
    prepared: Prepared,
}

pub async fn run(options: &Order, group: &str) -> Result<(), Failure> {
    let session = Session::open(&options.common, &[]).await?;
    let setup = Setup::read(&session, &options.common.cluster, group).await?;
    let prepared = prepare(&session, &setup, options, group).await?;
    let Prepared { hosts, reservation, agents, issuance, .. } = &prepared;
    session.rehearse(reservation.iter().chain(agents).chain(issuance)).await?;
    let mut progress = Progress::new(5, &options.common);
    progress.confirm(&prepared.concerns)?;

    progress.step(format_args!("Reserve {} for namespace {}", list(hosts), setup.namespace));
    session.apply(reservation).await?;
    prepared.left_open.iter().for_each(detail);

    progress.step(match options.forward {
        true => "Have agents forward challenges to the ingress",
        false => "Have agents answer challenges for our ACME account",
    });
    session.apply(agents).await?;

    let run = Run { options, group, session, setup, prepared };
    progress.step("Check the path and DNS, as CAs limit failed validations");
    run.check_path(&mut progress).await?;

    progress.step(format_args!("Order from {}", options.server));
    run.session.apply(&run.prepared.issuance).await?;

    progress.step("Wait for the certificate");
    match run.await_certificate(&mut progress).await {
        Ok(Some(account_uri)) => run.advise(&account_uri).await,
        Ok(None) => {}
        Err(failure) => return Err(run.explain(failure).await),
    }
    Ok(())
}

impl Run<'_> {
    async fn check_path(&self, progress: &mut Progress) -> Result<(), Failure> {
        let look = async || watch::proxy_ready(&self.session, &self.setup, self.group).await;
        match progress.wait("the HTTP01Proxy to be ready", look).await {
            Ok(message) => message.into_iter().for_each(detail),
            Err(failure) => return Err(self.explain(failure).await),
        }
        if progress.dry_run || self.options.skip_dns_check {
            return Ok(());
        }
        for finding in self.findings().await.into_iter().filter(|finding| finding.check == "dns") {
            if let Some(fix) = finding.fix.filter(|_| finding.result == Grade::Fail) {
                let otherwise =
                    "If the CA sees other records than this machine, add --skip-dns-check.";
                return Err(Failure::new(finding.message, format!("{fix} {otherwise}")));
            }
            detail(finding.message);
        }
        Ok(())
    }

    /// Gives the account's URI, or `None` if the user asked not to wait.
    async fn await_certificate(&self, progress: &mut Progress) -> Result<Option<String>, Failure> {
        let Self { session, setup, prepared: Prepared { replaces, .. }, .. } = self;
        let account =
            progress.wait("the account", async || watch::account(session, setup).await).await?;

        // cert-manager does not reissue for a new CA, and after a failure it waits for hours.
        let has_failed = setup.certificate.as_ref().is_some_and(|it| it.failure().is_some());
        if replaces.is_some() || has_failed {
            // Until cert-manager has the new account, a renewal could go to the old CA.
            if account.is_none() {
                let renew = format!("cmctl renew -n {} {NAME}", setup.namespace);
                detail(format_args!(
                    "Once the Issuer is ready, run `{renew}` or this command again."
                ));
                return Ok(None);
            }
            watch::renew(session, setup).await?;
            detail("cert-manager is told to issue now.");
        }

        let look = async || watch::certificate(session, setup, replaces.as_deref()).await;
        let Some(chain) = progress.wait("the certificate", look).await? else { return Ok(None) };
        let (title, until) = (setup.secret_title(), date(chain.not_after()));
        detail(format_args!("{title} is from {}, and valid until {until}.", chain.issuer()));
        Ok(account)
    }

    async fn advise(&self, account_uri: &str) {
        // An older claim to the name outlives the reservation, and may not have hindered this order.
        self.show_faults(|check| matches!(check, "host-claim" | "challenges")).await;
        let server = &self.options.server;
        if server.is_staging() {
            return say("\nNo client trusts a staging CA. Order again from the real one.");
        }
        say("\nPublish this in DNS, so that the CA issues to no other account. Back up the \
             account's key first: the record shuts out a new one.\n");
        let records =
            Vec::from_iter(self.prepared.hosts.iter().map(|it| server.caa_record(it, account_uri)));
        records.iter().for_each(output);
        if records.iter().any(|record| record.contains(UNKNOWN_DOMAIN)) {
            say(format_args!("\n{UNKNOWN_DOMAIN} is listed as meta.caaIdentities at {server}"));
        }
        say("\nNext: proxy-operator certificate serve --update-kubeconfig");
    }

    async fn explain(&self, failure: Failure) -> Failure {
        self.show_faults(|_| true).await;
        failure
    }

    async fn show_faults(&self, is_wanted: impl Fn(&str) -> bool) {
        let mut faults = self.findings().await;
        faults.retain(|finding| finding.result == Grade::Fail && is_wanted(finding.check));
        if !faults.is_empty() {
            say("\n`proxy-operator check` finds:");
        }
        for Finding { check, message, fix, .. } in faults {
            say(format_args!("  {check}: {message}\n    Fix: {}", fix.unwrap_or_default()));
        }
    }

    async fn findings(&self) -> Vec<Finding> {
        let options = ClusterOptions {
            namespace: self.setup.operator_namespace.clone(),
            certificate_namespace: Some(self.setup.namespace.clone()),
            ..ClusterOptions::default()
        };
        let Session { cluster, config, .. } = &self.session;
        check::run(cluster, config, self.group, &options).await.findings().cloned().collect()
    }
}
