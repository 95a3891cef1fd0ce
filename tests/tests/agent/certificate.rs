//! The main job: a real CA issues a certificate for the API's name.

use std::io::Write;

use anyhow::Result;
use proxy_lab::{
    Agent,
    bare_metal::BareMetal,
    ingress::SOLVER_ADDRESS,
    lan::{API_NAME, API_VIPS, addresses},
    site::CLIENT,
    solver::{self, Server},
};

fn issued_before_and_after_a_failover(family: usize) -> Result<()> {
    let mut cluster = BareMetal::start(&[API_VIPS[family]])?;
    let agents = cluster.start_agents()?;
    for (holder, agent) in agents[..2].iter().enumerate() {
        if holder > 0 {
            cluster.fail_over()?;
        }
        assert_eq!(agent.count("challenges/answered")?, 0);
        assert!(cluster.order()?.contains(&format!("DNS:{API_NAME}")));
        assert_eq!(
            agent.status("/recent_challenges/0/client")?,
            addresses(CLIENT)[family].to_string()
        );
        assert!(agent.count("packets/tc_steered")? > 0);
    }
    assert_eq!(agents[0].status("/hooks/tc")?.to_string(), "[]");
    Ok(())
}

#[test]
fn pebble_issues_over_ipv4_before_and_after_a_failover() -> Result<()> {
    issued_before_and_after_a_failover(0)
}

#[test]
fn pebble_issues_over_ipv6_before_and_after_a_failover() -> Result<()> {
    issued_before_and_after_a_failover(1)
}

/// How someone who holds the name at the ingress replies. `ANSWER` is theirs, and `OURS` is the
/// owner's for the same token.
const TRICKS: [(&str, &str); 5] = [
    ("200 OK", "ANSWER"),
    ("404 Not Found", "ANSWER"),
    ("302 Found\r\nLocation: http://api.cluster.example/.well-known/acme-challenge/moved", "OURS"),
    ("200 OK", "OURS\nANSWER"),
    ("200 OK", "ANSWER\nOURS"),
];

fn another_account_gets_nothing(family: usize) -> Result<()> {
    let cluster = BareMetal::start(&[API_VIPS[family]])?;
    let attempt = |(status, body): (&'static str, &str)| {
        cluster.ca.validate_with(|answer| {
            let token = answer.split('.').next().unwrap_or_default();
            let body = body.replace("ANSWER", &answer).replace("OURS", &format!("{token}.{}", cluster.owner.thumbprint));
            Server::start(&cluster.router, SOLVER_ADDRESS, move |head, mut stream| {
                let (status, body) = if solver::token(head) == "moved" { ("200 OK", &answer) } else { (status, &body) };
                let length = body.len();
                Ok(write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")?)
            })
        })
    };
    // Where the agent is told not to check, the CA is satisfied.
    let mut unchecked = Agent::start(&cluster.nodes[0], "--allow-account any")?;
    attempt(TRICKS[0])?;
    attempt(TRICKS[2])?;
    unchecked.daemon.stop()?;

    let agents = cluster.start_agents()?;
    for trick in TRICKS {
        let verdict = attempt(trick).unwrap_err().to_string();
        assert!(verdict.contains("502"), "{trick:?}: {verdict}");
    }
    assert!(agents[0].count("challenges/account_refused")? >= 2);
    assert_eq!(agents[0].count("challenges/answered")?, 0);
    assert!(agents[0].describe()?.contains("which could be anyone's"));
    agents[0].daemon.wait_for_log("refused an answer for ACME account")?;
    assert!(cluster.order()?.contains(&format!("DNS:{API_NAME}")));
    Ok(())
}

#[test]
fn whoever_holds_the_name_at_the_ingress_gets_no_certificate_over_ipv4() -> Result<()> {
    another_account_gets_nothing(0)
}

#[test]
fn whoever_holds_the_name_at_the_ingress_gets_no_certificate_over_ipv6() -> Result<()> {
    another_account_gets_nothing(1)
}
