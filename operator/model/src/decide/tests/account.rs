//! Learning an Issuer's account, in either mode, and the conditions that follow from it.

use std::slice;

use jiff::SignedDuration;
use proxy_common::probe::PathCheck;
use serde_json::{Value, json};

use super::{answered, api_error, edit, message, passed, probed, reconcile, state, status};
use crate::{
    ConditionType::{Degraded, Ready},
    Decision, PathResult, Probes, Seen, Snapshot,
    decide::{
        decide,
        testing::{deployed, found},
    },
    list,
};

fn naming(issuer: &str) -> Value {
    json!({"account": {"issuer": {"namespace": "certs", "name": issuer}}})
}

/// A Challenge of Issuer certs/api, whose account's thumbprint is one letter repeated.
fn challenge(second: u8, letter: &str) -> Value {
    let created = format!("2030-01-01T11:00:{second:02}Z");
    json!({
        "metadata": {"namespace": "certs", "name": format!("{letter}{second}"), "creationTimestamp": created},
        "spec": {"type": "HTTP-01", "dnsName": "api.example.com", "issuerRef": {"name": "api"}, "token": "token", "key": format!("token.{}", letter.repeat(43))},
        "status": {},
    })
}

fn failed(mut challenge: Value) -> Value {
    challenge["status"] = json!({"state": "invalid"});
    challenge
}

/// The letter of the thumbprint after a pass that sees these Challenges.
fn learn(snapshot: &mut Snapshot, challenges: &[Value]) -> Option<char> {
    snapshot.challenges = found(json!(challenges));
    reconcile(snapshot, &Probes::default()).thumbprint()?.chars().next()
}

#[test]
fn it_follows_the_newest_challenge_and_never_goes_back() {
    let snapshot = &mut deployed(naming("api"));
    let lingering = failed(challenge(10, "a"));
    for (challenges, expected) in [
        (vec![], None),
        (vec![lingering.clone(), challenge(5, "z")], Some('a')),
        (vec![challenge(20, "b"), lingering.clone()], Some('b')),
        (vec![lingering], Some('b')),
        (vec![], Some('b')),
        // Times are in whole seconds, so two keys can share one.
        (vec![challenge(20, "c"), challenge(20, "b")], Some('c')),
        (vec![challenge(20, "b")], Some('c')),
        (vec![challenge(30, "d"), failed(challenge(30, "e"))], Some('d')),
        (vec![failed(challenge(30, "e"))], Some('d')),
    ] {
        assert_eq!(learn(snapshot, &challenges), expected, "{challenges:?}");
    }
}

#[test]
fn no_other_challenge_changes_anything() {
    let snapshot = &mut deployed(naming("api"));
    learn(snapshot, &[challenge(10, "a")]);
    let thumbprint = "b".repeat(43);
    for (pointer, value) in [
        ("/metadata/namespace", json!("tenant")),
        ("/spec/issuerRef", json!({"name": "other"})),
        ("/spec/issuerRef", json!({"name": "api", "kind": "ClusterIssuer"})),
        ("/spec/issuerRef", json!({"name": "api", "kind": "Issuer", "group": "example.com"})),
        ("/spec/type", json!("DNS-01")),
        ("/spec/key", json!(thumbprint)),
        ("/spec/key", json!(format!("other.{thumbprint}"))),
        ("/spec/key", json!(format!("token.{thumbprint}\n"))),
        ("/spec/key", json!(format!("token.{thumbprint} --host=a"))),
        ("/spec/key", json!("token.short")),
    ] {
        let mut other = challenge(30, "b");
        *other.pointer_mut(pointer).unwrap() = value;
        assert_eq!(learn(snapshot, &[other.clone()]), Some('a'), "{other}");
    }
    // Nor did any of them move the time that a Challenge has to pass.
    let mut explicit = challenge(20, "c");
    explicit["spec"]["issuerRef"] =
        json!({"name": "api", "kind": "Issuer", "group": "cert-manager.io"});
    assert_eq!(learn(snapshot, &[explicit]), Some('c'));
}

#[test]
fn it_forgets_only_when_the_spec_names_another_issuer() {
    let snapshot = &mut deployed(naming("api"));
    learn(snapshot, &[challenge(10, "a")]);
    for (field, value) in
        [("managementState", json!("Removed")), ("hosts", json!(["*"])), ("hosts", json!([]))]
    {
        let mut spec = naming(" API");
        spec[field] = value;
        edit(snapshot, spec);
        assert_eq!(learn(snapshot, &[]), Some('a'));
    }
    for issuer in ["other", "api"] {
        edit(snapshot, naming(issuer));
        assert_eq!(learn(snapshot, &[]), None);
    }
}

#[test]
fn ready_says_what_it_waits_for_and_degraded_what_is_missing() {
    let pending = answered(PathCheck::AccountPending);
    for (challenges, ready, degraded, words) in [
        (
            Seen::Found(Vec::new()),
            "True WaitingForChallenge",
            "False AsExpected",
            "first Challenge",
        ),
        (
            Seen::Forbidden(api_error(403)),
            "False ChallengesForbidden",
            "True ChallengesForbidden",
            "-n certs create role",
        ),
        (
            Seen::KindNotServed,
            "False CertManagerMissing",
            "True CertManagerMissing",
            "Install cert-manager",
        ),
    ] {
        let status = status(&Snapshot { challenges, ..deployed(naming("api")) }, &pending);
        assert_eq!([state(&status, Ready), state(&status, Degraded)], [ready, degraded]);
        assert!(message(&status, Ready).contains(words), "{status:?}");
    }
}

#[test]
fn only_an_answer_for_the_current_account_passes() {
    let snapshot = deployed(json!({"account": {"thumbprint": "a".repeat(43)}}));
    let account = |letter: &str| answered(PathCheck::Account(letter.repeat(43).parse().unwrap()));
    assert_eq!(state(&status(&snapshot, &account("a")), Ready), "True ChallengePasses");
    let ingress = probed([PathResult::Stranger { status: Some(503) }]);
    for probes in [account("b"), answered(PathCheck::AccountPending), passed(), ingress] {
        assert_eq!(state(&status(&snapshot, &probes), Ready), "False WrongResponder");
    }
}

/// A forwarding proxy whose Certificate is beside these Issuers.
fn forwarding(listed: &[&str], issuers: &[&str]) -> Snapshot {
    let spec =
        json!({"allowedAccounts": listed, "certificate": {"namespace": "certs", "name": "api"}});
    Snapshot { issuer_names: found(json!(issuers)), ..deployed(spec) }
}

/// The first letter of each account that agents allow after a pass that sees these Challenges.
fn allowed(snapshot: &mut Snapshot, challenges: &[Value]) -> String {
    snapshot.challenges = found(json!(challenges));
    reconcile(snapshot, &passed());
    let Decision::Deploy(plan) = decide(snapshot) else { panic!("{:?}", decide(snapshot)) };
    let accounts = plan.settings.allowed_accounts.iter().map(ToString::to_string);
    list(accounts.map(|account| if account.len() == 43 { account[..1].into() } else { account }))
}

fn with(mut challenge: Value, pointer: &str, value: Value) -> Value {
    *challenge.pointer_mut(pointer).unwrap() = value;
    challenge
}

#[test]
fn forwarding_allows_one_account_for_each_issuer_until_its_key_changes_or_it_goes() {
    let snapshot = &mut forwarding(&[], &["api", "second"]);
    assert_eq!(allowed(snapshot, &[]), "pending");
    assert_eq!(state(&status(snapshot, &passed()), Ready), "True ChallengePasses");
    let second = with(challenge(5, "s"), "/spec/issuerRef/name", json!("second"));
    assert_eq!(allowed(snapshot, &[challenge(10, "a"), second.clone()]), "a, s");
    assert_eq!(allowed(snapshot, &[]), "a, s");
    assert_eq!(allowed(snapshot, &[challenge(20, "b")]), "b, s");
    snapshot.issuer_names = Seen::Forbidden(api_error(403));
    assert_eq!(allowed(snapshot, &[]), "b, s");
    snapshot.issuer_names = found(json!(["api"]));
    assert_eq!(allowed(snapshot, &[second]), "b");

    // A change of mode, in either direction, needs no new Challenge.
    edit(snapshot, naming("api"));
    assert_eq!(learn(snapshot, &[]), Some('b'));
    edit(snapshot, json!({"certificate": {"namespace": "certs", "name": "api"}}));
    assert_eq!(allowed(snapshot, &[]), "b");
    edit(snapshot, json!({}));
    assert_eq!(allowed(snapshot, &[]), "pending");
}

#[test]
fn forwarding_learns_nothing_from_anothers_challenge() {
    let shared = json!({"name": "api", "kind": "ClusterIssuer"});
    for (pointer, value) in [
        ("/metadata/namespace", json!("tenant")),
        ("/spec/issuerRef", shared.clone()),
        ("/spec/dnsName", json!("shop.example.com")),
        ("/spec/type", json!("DNS-01")),
    ] {
        let other = with(challenge(10, "b"), pointer, value);
        assert_eq!(allowed(&mut forwarding(&[], &["api"]), &[other]), "pending", "{pointer}");
    }

    let (thumbprint, from_shared) =
        ("b".repeat(43), with(challenge(10, "b"), "/spec/issuerRef", shared));
    for (listed, accounts, is_refused) in
        [(vec![], "pending", true), (vec![&*thumbprint], "b", false), (vec![" Any"], "any", false)]
    {
        let snapshot = &mut forwarding(&listed, &["api"]);
        assert_eq!(allowed(snapshot, slice::from_ref(&from_shared)), accounts);
        let status = status(snapshot, &passed());
        assert_eq!(state(&status, Degraded) == "True ClusterIssuerUsed", is_refused);
        assert_eq!(message(&status, Degraded).contains(&thumbprint), is_refused);
    }
}

#[test]
fn a_rollout_that_starts_no_pod_for_five_minutes_is_degraded() {
    let mut snapshot = deployed(json!({}));
    let Seen::Found(daemon_set) = &mut snapshot.daemon_set else { unreachable!() };
    daemon_set.status.as_mut().unwrap().updated_number_scheduled = Some(2);
    for (minutes, degraded) in [
        (0, "False AsExpected"),
        (4, "False AsExpected"),
        (1, "True RolloutStuck"),
        (1, "True RolloutStuck"),
    ] {
        snapshot.now += SignedDuration::from_mins(minutes);
        assert_eq!(state(&reconcile(&mut snapshot, &passed()), Degraded), degraded);
    }
}
