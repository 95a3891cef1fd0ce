//! `certificate renew`: rehearses a renewal, or repeats one that has failed.

use model::{Authorization, CERTIFICATE_NAME as NAME, decide::renewal, sanitized};

use crate::{Awaited, Plan, Reading, Result, Step, fail};

const REUSE: &str = "A CA may reuse an earlier validation, as Let's Encrypt does for up to 30 \
                     days. Such a renewal shows that the account works, and nothing about port 80.";

pub fn plan(reading: &Reading) -> Result<Plan> {
    let name = format!("Certificate {}/{NAME}", reading.namespace());
    let certificate = reading.certificate().ok_or_else(|| {
        fail(format!("There is no {name}."), "Run `proxy-operator certificate order`.")
    })?;
    let issuer = &certificate.spec.issuer_ref;
    if !issuer.is_issuer_named(NAME) {
        let cause = format!("{name} comes from {}, which is not ours.", certificate.issuer_title());
        return Err(fail(cause, format!("Run `cmctl renew -n {} {NAME}`.", reading.namespace())));
    } else if reading.issuer().is_none() {
        return Err(renewal::missing_issuer(certificate));
    }

    let mut plan = Plan { notes: vec![REUSE.into()], ..Plan::default() };
    let begin = match certificate.is_issuing() {
        true => Step::Say("It is being issued already.".into()),
        false => Step::Renew,
    };
    plan.part(format!("Renew {name}"), []);
    if reading.doubts_account() {
        plan.extend(Step::register_again(reading));
    }
    plan.extend([Step::Wait(Awaited::Account), begin]);
    plan.part("Wait for the certificate", [Step::Wait(Awaited::Certificate)]);
    Ok(plan)
}

/// Whether each name had to pass a challenge, which only the Order tells.
pub fn conclusion(reading: &Reading) -> Vec<Step> {
    let order = reading.certificate().and_then(|ours| ours.newest(reading.issuance.orders.items()));
    let describe = |Authorization { identifier, initial_state }: &Authorization| {
        let host = sanitized(identifier);
        Step::Say(match initial_state.as_str() {
            "valid" => format!("The CA reused a validation of {host}, so no challenge was tried."),
            "pending" => format!("A challenge for {host} has passed."),
            _ => format!("The Order does not show whether a challenge for {host} was tried."),
        })
    };
    match order.map_or(&[][..], |order| &order.status.authorizations) {
        [] => vec![Step::Say("No Order shows whether a challenge was tried.".into())],
        authorizations => authorizations.iter().map(describe).collect(),
    }
}
