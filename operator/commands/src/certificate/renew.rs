//! `certificate renew`: rehearses a renewal, or repeats one that has failed.

use cluster::Query;
use model::{AcmeOrder, Authorization, decide::renewal, sanitized};

use super::{Awaited, Installation, NAME, Plan, Step};
use crate::{Error, Result};

const REUSE: &str = "A CA may reuse an earlier validation, as Let's Encrypt does for up to 30 \
                     days. Such a renewal shows that the account works, and nothing about port 80.";

pub fn plan(found: &Installation) -> Result<Plan> {
    let name = format!("Certificate {}/{NAME}", found.namespace);
    let certificate = found.certificate.as_ref().ok_or_else(|| {
        Error::new(format!("There is no {name}."), "Run `proxy-operator certificate order`.")
    })?;
    let issuer = &certificate.spec.issuer_ref;
    if !issuer.is_issuer() || issuer.name != NAME {
        let cause = format!("{name} comes from {}, which is not ours.", certificate.issuer_title());
        return Err(Error::new(cause, format!("Run `cmctl renew -n {} {NAME}`.", found.namespace)));
    } else if found.issuer.is_none() {
        return Err(renewal::missing_issuer(certificate).into());
    }

    let mut plan = Plan { notice: Some(REUSE.into()), ..Plan::default() };
    let begin = match certificate.is_issuing() {
        true => Step::Tell("It is being issued already.".into()),
        false => Step::Renew,
    };
    let register = found.doubts_account().then_some(Step::Register);
    plan.push(
        format!("Renew {name}"),
        register.into_iter().chain([Step::Wait(Awaited::Account), begin]),
    );
    plan.push("Wait for the certificate", [Step::Wait(Awaited::Certificate)]);
    Ok(plan)
}

/// Whether each name had to pass a challenge, which only the Order tells.
pub fn summary(found: &Installation) -> Plan {
    let orders = found.objects.list(&Query::<AcmeOrder>::all());
    let order = found.certificate.as_ref().and_then(|ours| ours.newest(orders.items()));
    let describe = |Authorization { identifier, initial_state }: &Authorization| {
        let host = sanitized(identifier);
        Step::Tell(match initial_state.as_str() {
            "valid" => format!("The CA reused a validation of {host}, so no challenge was tried."),
            "pending" => format!("A challenge for {host} has passed."),
            _ => format!("The Order does not show whether a challenge for {host} was tried."),
        })
    };
    let steps = match order.map_or(&[][..], |order| &order.status.authorizations) {
        [] => vec![Step::Tell("No Order shows whether a challenge was tried.".into())],
        authorizations => authorizations.iter().map(describe).collect(),
    };
    Plan { steps, ..Plan::default() }
}
