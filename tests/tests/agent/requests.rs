//! Nothing but a well-formed challenge reaches the ingress, and nothing else of its request does.

use std::{
    io::{Read, Write},
    net::Shutdown,
};

use anyhow::Result;
use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestRunner},
};
use proxy_common::probe::{self, CHALLENGE_PREFIX, PathCheck};
use proxy_lab::{
    Site, http,
    lan::{API_NAME, API_VIPS},
    solver,
};

/// In these `$` is the challenges' prefix, `@` is our name, and `|` ends a line.
#[rustfmt::skip]
const TABLE: &[(&str, u16)] = &[
    ("GET $t HTTP/1.1|Host: @||", 200),
    ("GET $t HTTP/1.0|Host: @||", 200),
    ("GET $t HTTP/1.0|Host: @|Connection: keep-alive||", 200),
    ("GET $t HTTP/1.1\nhOsT:  @ \n\n", 200),
    ("GET $t HTTP/1.1|Host: API.Cluster.Example||", 200),
    ("|GET $t HTTP/1.1|Host: @||", 200),
    ("GET $t#secret HTTP/1.1|Host: @||", 200),
    ("GET $t HTTP/1.1|Host: @:80||", 200),
    ("GET $t HTTP/1.1|Host: @.:80||", 200),
    ("GET $t?secret=1 HTTP/1.1|Host: @|Cookie: secret|X-Forwarded-For: secret||", 200),
    ("GET $t HTTP/1.1|Host: @|Content-Length: 6||secret", 200),
    ("GET $t HTTP/1.1|Host: @|Transfer-Encoding: chunked||6|secret|0||", 200),
    ("GET $t HTTP/1.1|Host: @|Connection: Upgrade|Upgrade: h2c||", 200),
    ("GET HTTP://@$t HTTP/1.1|Host: other.example||", 200),
    ("GET http://@.:80$t HTTP/1.0||", 200),
    ("GET $t HTTP/1.1|Host: @|Via: 1.1 other||", 200),
    ("GET $t HTTP/1.1|Host: @|Via: 1.1 http01-proxy, 1.1 other||", 508),
    ("GET / HTTP/1.1|Host: @||", 403),
    ("GET $ HTTP/1.1|Host: @||", 403),
    ("GET $t/ HTTP/1.1|Host: @||", 403),
    ("GET $t= HTTP/1.1|Host: @||", 403),
    ("GET $.. HTTP/1.1|Host: @||", 403),
    ("GET $../../admin HTTP/1.1|Host: @||", 403),
    ("GET $%2e%2e%2fadmin HTTP/1.1|Host: @||", 403),
    ("GET /$t HTTP/1.1|Host: @||", 403),
    ("GET /.WELL-KNOWN/acme-challenge/t HTTP/1.1|Host: @||", 403),
    ("GET /admin?$t HTTP/1.1|Host: @||", 403),
    ("GET $t HTTP/1.1|Host: other.example||", 403),
    ("GET $t HTTP/1.1|Host: @.other.example||", 403),
    ("GET $t HTTP/1.1|Host: @..||", 403),
    ("GET $t HTTP/1.1|Host: @:8080||", 403),
    ("GET $t HTTP/1.1|Host: 192.0.2.100||", 403),
    ("GET $t HTTP/1.0||", 403),
    ("GET http://other.example$t HTTP/1.1|Host: @||", 403),
    ("GET https://@$t HTTP/1.1|Host: @||", 403),
    ("POST $t HTTP/1.1|Host: @|Content-Length: 0||", 405),
    ("get $t HTTP/1.1|Host: @||", 405),
    ("OPTIONS * HTTP/1.1|Host: @||", 405),
    ("CONNECT @:80 HTTP/1.1|Host: @||", 405),
    ("GET $t HTTP/1.1||", 400),
    ("GET $t HTTP/1.1|Host: @|Host: @||", 400),
    ("GET $t HTTP/1.1|Host: @ other||", 400),
    ("GET $t HTTP/1.1|Host : @||", 400),
    ("GET $t HTTP/1.1|Host: @|Content-Length: 1|Content-Length: 2||", 400),
    ("GET $t HTTP/1.1|Host: @|Content-Length: +1||", 400),
    ("GET $t HTTP/1.1|Host: @|Transfer-Encoding: chunked, gzip||", 400),
    ("GET $t HTTP/1.0|Host: @|Transfer-Encoding: chunked||", 400),
    ("GET $t u HTTP/1.1|Host: @||", 400),
    ("GET $t||", 400),
    ("GET $t HTTP/2.0|Host: @||", 400),
    ("\x16\x03\x01\x02\x00\x01||", 400),
];

fn spell(row: &str) -> String {
    row.replace('$', CHALLENGE_PREFIX).replace('@', API_NAME).replace('|', "\r\n")
}

#[test]
fn each_request_in_the_table_gets_its_answer() -> Result<()> {
    let (site, agent, solver) = Site::serving("")?;
    for &(row, status) in TABLE {
        let before = solver.seen().len();
        let reply = site.send(&spell(row)).map_err(|error| error.context(row))?;
        assert_eq!(reply.status, status, "{row:?}");
        assert_eq!(reply.header("connection"), Some("close"), "{row:?}");
        let forwarded: Vec<_> =
            solver.seen()[before..].iter().map(|seen| seen.head.clone()).collect();
        assert_eq!(
            forwarded,
            Vec::from_iter(
                (status == 200).then(|| spell("GET $t HTTP/1.1|Host: @|Via: 1.1 http01-proxy||"))
            ),
            "{row:?}"
        );
    }
    let rows = |status| TABLE.iter().filter(|row| row.1 == status).count() as u64;
    assert_eq!(agent.count("refusals/path")? + agent.count("refusals/host")?, rows(403));
    assert_eq!(agent.count("refusals/method")?, rows(405));
    agent.wait_for_status("/counters/refusals/malformed", rows(400))
}

#[test]
fn whatever_a_client_sends_the_ingress_sees_only_well_formed_challenges() -> Result<()> {
    let (site, _agent, solver) = Site::serving("--flood-guard off")?;
    let row = || prop::sample::select(TABLE).prop_map(|(row, _)| spell(row).into_bytes());
    let telling = prop::sample::select(&b"\r\n\0 \t/.%:@?#\\;-_aZ\xff"[..]);
    let edit =
        (any::<Index>(), 0..2usize, prop::collection::vec(prop_oneof![telling, any::<u8>()], 0..3));
    let inputs = (prop::collection::vec(row(), 1..3), prop::collection::vec(edit, 0..3));
    let config = Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    site.client.enter(|| {
        let sent = TestRunner::new(config).run(&inputs, |(rows, edits)| {
            let mut bytes = rows.concat();
            for (at, removed, added) in edits {
                let at = at.index(bytes.len());
                bytes.splice(at..at + removed, added);
            }
            let mut stream = http::connect(None, (API_VIPS[0], 80).into()).unwrap();
            stream.write_all(&bytes)?;
            // A refusal may reset the connection, which is an end too.
            let _ =
                stream.shutdown(Shutdown::Write).and_then(|()| stream.read_to_end(&mut Vec::new()));
            Ok(())
        });
        sent.unwrap();
    });
    let seen = solver.seen();
    assert!(seen.len() > 300, "only {} inputs were challenges", seen.len());
    for seen in seen {
        let token = solver::token(&seen.head);
        assert!(
            !token.is_empty()
                && token.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
            "{seen:?}"
        );
        assert_eq!(
            seen.head,
            spell(&format!("GET ${token} HTTP/1.1|Host: @|Via: 1.1 http01-proxy||"))
        );
    }
    Ok(())
}

#[test]
fn a_token_may_have_255_characters_and_a_head_8_kib_in_100_headers() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    let token = |length| http::challenge_request(&"-_aZ9".repeat(60)[..length]);
    assert_eq!((site.send(&token(255))?.status, site.send(&token(256))?.status), (200, 403));
    let start = spell("GET $t HTTP/1.1|Host: @|Padding: ");
    let head = |length: usize| format!("{start}{}\r\n\r\n", "x".repeat(length - start.len() - 4));
    assert_eq!((site.send(&head(8192))?.status, site.send(&head(8193))?.status), (200, 431));
    let headers =
        |count: usize| spell(&format!("GET $t HTTP/1.1|Host: @|{}|", "A: b|".repeat(count - 1)));
    assert_eq!((site.send(&headers(100))?.status, site.send(&headers(101))?.status), (200, 431));
    agent.wait_for_status("/counters/refusals/head_too_large", 2)
}

#[test]
fn a_head_that_comes_in_pieces_is_answered() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("")?;
    let mut stream = site.client.enter(|| http::connect(None, (API_VIPS[0], 80).into()))?;
    stream.set_nodelay(true)?;
    let request = http::challenge_request("token");
    let (start, end) = request.as_bytes().split_at(request.len() - 6);
    for part in start.chunks(40).chain(end.chunks(1)) {
        stream.write_all(part)?;
        proxy_lab::wait_for("the agent to read it", || {
            let sockets = site.node.run("ss -Htn state established sport = :80")?;
            anyhow::ensure!(sockets.lines().all(|line| line.starts_with("0 ")), "{sockets}");
            Ok(())
        })?;
    }
    assert_eq!(http::exchange(&stream, "")?.body, solver::answer("token"));
    Ok(())
}

#[test]
fn a_refused_head_request_gets_no_body() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("")?;
    for (row, status) in [("HEAD / HTTP/1.1|Host: @||", 403), ("HEAD $t HTTP/1.1|Host : @||", 400)]
    {
        let reply = site.send(&spell(row))?;
        assert_eq!((reply.status, reply.body.as_str()), (status, ""));
    }
    Ok(())
}

#[test]
fn a_head_that_trickles_a_silent_caller_and_an_idle_one_are_all_closed() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    let connect = || site.client.enter(|| http::connect(None, (API_VIPS[0], 80).into()));
    let (silent, idle, mut trickling) = (connect()?, connect()?, connect()?);
    http::exchange(&idle, &spell("GET $t HTTP/1.1|Host: @||"))?;
    trickling.write_all(b"GET /")?;
    proxy_lab::wait_for("the trickle to be cut off", || {
        anyhow::ensure!(trickling.write_all(b"x").is_err(), "it is still open");
        Ok(())
    })?;
    for mut stream in [silent, idle] {
        assert_eq!(stream.read(&mut [0])?, 0);
    }
    assert_eq!(agent.count("refusals/head_too_slow")?, 2);
    agent.wait_for_status("/connections", 0)
}

#[test]
fn a_path_check_says_whether_the_ingress_answered_and_is_no_challenge() -> Result<()> {
    let site = Site::new()?;
    let agent = proxy_lab::Agent::start(&site.node, "")?;
    let check = |host| {
        let reply = site
            .send(&http::request(host, &format!("{CHALLENGE_PREFIX}{}", probe::TOKEN)))
            .unwrap();
        PathCheck::from_response(reply.status, None, reply.body.as_bytes())
    };
    assert_eq!(check(API_NAME), Some(PathCheck::IngressDown(None)));
    // With no solver behind it, haproxy answers 503.
    let _ingress = proxy_lab::ingress::Ingress::start(&site.router, &proxy_lab::lan::INGRESS_VIPS)?;
    assert_eq!(check(API_NAME), Some(PathCheck::Passed(None)));
    assert_eq!(check("other.example"), Some(PathCheck::UnknownHost));
    assert_eq!(
        (agent.count("path_checks/answered")?, agent.count("path_checks/unreachable")?),
        (1, 1)
    );
    assert_eq!(
        (agent.count("challenges/declined")?, agent.count("challenges/unreachable")?),
        (0, 0)
    );
    assert_eq!(agent.status("/recent_challenges")?.to_string(), "[]");
    Ok(())
}
