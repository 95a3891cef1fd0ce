//! Checks the ingress's answer, so that whoever holds the name there cannot get its certificate.
//!
//! Every right answer is `TOKEN.THUMBPRINT`, and a CA compares it with the account that has ordered.

use proxy_common::settings::{Account, AllowedAccount, Thumbprint};

use super::response::Response;

#[derive(Debug, PartialEq)]
pub enum Answer {
    Allowed(Thumbprint),
    /// It is well formed, and for another account.
    Refused(Thumbprint),
    /// Such as an error page or a redirect.
    Missing,
}

pub fn judge(reply: &Response, token: &str, allowed: &[AllowedAccount]) -> Answer {
    // CAs ignore white space at the end, as ACME clients that write a file often add it.
    let body = str::from_utf8(reply.body.trim_ascii_end()).unwrap_or_default();
    let account = Thumbprint::of_key_authorization(token, body);
    let Some(account) = account.filter(|_| !reply.status.is_redirection()) else {
        return Answer::Missing;
    };
    let is_that = |entry: &AllowedAccount| matches!(entry, AllowedAccount::Only(Account::Known(known)) if *known == account);
    if allowed.iter().any(is_that) { Answer::Allowed(account) } else { Answer::Refused(account) }
}

#[cfg(test)]
mod tests {
    use hyper::StatusCode;

    use super::*;

    #[test]
    fn only_an_allowed_accounts_whole_answer_to_this_token_passes() {
        let [ours, theirs] = ["a", "b"].map(|letter| letter.repeat(43));
        let allowed = ["pending", &"c".repeat(43), &ours].map(|text| text.parse().unwrap());
        let passes = || Answer::Allowed(ours.parse().unwrap());
        for (status, body, expected) in [
            (200, format!("t.{ours}"), passes()),
            (200, format!("t.{ours} \t\r\n"), passes()),
            (200, format!("t.{theirs}"), Answer::Refused(theirs.parse().unwrap())),
            (404, format!("t.{theirs}\n"), Answer::Refused(theirs.parse().unwrap())),
            (302, format!("t.{ours}"), Answer::Missing),
            (200, format!("other.{ours}"), Answer::Missing),
            (
                200,
                format!("t.{}", ours.to_uppercase()),
                Answer::Refused("A".repeat(43).parse().unwrap()),
            ),
            (200, format!(" t.{ours}"), Answer::Missing),
            (200, format!("t. {ours}"), Answer::Missing),
            (200, format!("t.{ours}\nt.{theirs}"), Answer::Missing),
            (200, format!("t.{theirs}\nt.{ours}"), Answer::Missing),
            (200, "t.pending".into(), Answer::Missing),
            (200, String::new(), Answer::Missing),
        ] {
            let reply = Response::new(StatusCode::from_u16(status).unwrap(), body.clone());
            assert_eq!(judge(&reply, "t", &allowed), expected, "{status} {body:?}");
        }
    }
}
