//! When the certificate that the API serves expires.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Checked, Finding};
use crate::snapshot::Validity;

const FORTNIGHT: SignedDuration = SignedDuration::from_hours(14 * 24);

pub fn check(name: &str, validity: &Result<Validity, String>, now: Timestamp) -> Checked {
    let Validity { not_before, not_after } = validity.clone().map_err(|error| {
        Finding::skip(format!("Cannot fetch the certificate of {name}: {error}."))
    })?;
    let date = not_after.strftime("%F %R UTC");
    // cert-manager renews with a third of the lifetime left, so a fifth means that it has failed.
    let margin = (not_after.duration_since(not_before) / 5).min(FORTNIGHT);
    let fix = "Mend the other failures here, then run `cmctl renew` on its Certificate. Check that \
               the API server is given that Certificate's Secret.";
    match not_after.duration_since(now) {
        left if left.is_negative() => {
            Err(Finding::fail(format!("The certificate of {name} expired on {date}."), fix))
        }
        left if left < margin => {
            Err(Finding::fail(format!("The certificate of {name} expires soon, on {date}."), fix))
        }
        _ => Ok(Finding::pass(format!("The certificate of {name} is valid until {date}."))),
    }
}
