//! How the agent calls the ingress, and what it relays.

use std::{
    io::{Read, Write},
    net::Shutdown,
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use proxy_lab::{
    Agent, Site, agent, binary, http,
    ingress::{Ingress, SOLVER_ADDRESS},
    lan::{API_VIPS, INGRESS_VIPS, addresses},
    site::NODE,
    solver::{self, Server},
};

const ANY: &str = "--allow-account any";

/// An ingress that gives `reply` to every request and then closes.
pub fn replying(site: &Site, reply: String) -> Result<Server> {
    Server::start(&site.router, "[::]:80", move |_, mut stream| {
        stream.write_all(reply.as_bytes())?;
        bail!("that is all")
    })
}

#[test]
fn for_any_account_a_redirect_is_relayed_with_two_headers_in_a_sandbox_and_never_followed()
-> Result<()> {
    let site = Site::new()?;
    let mut command = agent::command(&site.node, &binary("proxy-agent")?, ANY);
    command.envs(
        ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, "http://192.0.2.9:3128")),
    );
    let _agent = Agent::launch(command)?;
    let reply = "HTTP/1.1 302 Found\r\nLocation: /moved\r\nContent-Type: text/html\r\nSet-Cookie: a\r\n\
                 Server: b\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nmo\r\n3\r\nved\r\n0\r\n\r\n";
    let ingress = replying(&site, reply.into())?;
    let reply = site.send(&http::challenge_request("token"))?;
    assert_eq!((reply.status, reply.body.as_str(), ingress.seen().len()), (302, "moved", 1));
    let headers =
        ["location", "content-type", "set-cookie", "server"].map(|name| reply.header(name));
    assert_eq!(headers, [Some("/moved"), Some("text/html"), None, None]);
    assert_eq!(
        ["x-content-type-options", "content-security-policy"].map(|name| reply.header(name)),
        [Some("nosniff"), Some("sandbox; default-src 'none'")]
    );
    Ok(())
}

#[test]
fn only_an_allowed_answer_is_passed_on_and_none_of_the_ingresss_headers() -> Result<()> {
    let site = Site::new()?;
    let _agent = Agent::start(&site.node, "")?;
    let answer = solver::answer("token");
    let reply_to = |method, status: &str, body: &str| {
        let headers = format!(
            "Location: /moved\r\nContent-Type: text/html\r\nContent-Length: {}",
            body.len()
        );
        let ingress = replying(&site, format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}"))?;
        let reply = site.send(&http::challenge_request("token").replace("GET", method))?;
        assert!(ingress.seen()[0].head.starts_with("GET "));
        assert!(
            reply.header("location").is_none() && reply.header("content-type") != Some("text/html")
        );
        anyhow::Ok(reply)
    };
    let reply = reply_to("GET", "200 OK", &format!("{answer}\r\n"))?;
    assert_eq!((reply.status, &reply.body), (200, &answer));
    let reply = reply_to("HEAD", "200 OK", &answer)?;
    assert_eq!(
        (reply.status, reply.header("content-length"), reply.body.as_str()),
        (200, Some("49"), "")
    );
    for (status, body) in
        [("302 Found", &*answer), ("404 Not Found", "secret"), ("200 OK", "secret")]
    {
        let reply = reply_to("GET", status, body)?;
        assert!(
            reply.status == 502 && reply.body.contains(&status[..3]) && !reply.body.contains(body),
            "{reply:?}"
        );
    }
    Ok(())
}

#[test]
fn a_body_may_have_64_kib_however_it_is_framed() -> Result<()> {
    let site = Site::new()?;
    let _agent = Agent::start(&site.node, ANY)?;
    for (length, status) in [(65_536, 200), (65_537, 502)] {
        let body = "x".repeat(length);
        let chunked = format!(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{length:x}\r\n{body}\r\n0\r\n\r\n"
        );
        for framed in [solver::ok(&body), chunked, format!("HTTP/1.0 200 OK\r\n\r\n{body}")] {
            let _ingress = replying(&site, framed)?;
            let reply = site.send(&http::challenge_request("token"))?;
            assert_eq!((reply.status, reply.body == body), (status, status == 200));
        }
    }
    Ok(())
}

#[test]
fn a_reply_that_is_badly_framed_or_wrapped_in_too_much_is_refused() -> Result<()> {
    let site = Site::new()?;
    let _agent = Agent::start(&site.node, "")?;
    for (rest, reason) in [
        ("200 OK|Content-Length: 1|Content-Length: 2||ok", "not HTTP"),
        ("200 OK|Transfer-Encoding: chunked||1|ok|0||", "not HTTP"),
        ("101 Switching Protocols||", "not HTTP"),
        ("200 OK|Transfer-Encoding: chunked||2|ok|", "before the end"),
        (&format!("200 OK|{}|", "A: b|".repeat(65)), "too large"),
        (&format!("{}200 OK||", "100 Continue||HTTP/1.1 ".repeat(6000)), "too large"),
    ] {
        let _ingress = replying(&site, format!("HTTP/1.1 {rest}").replace('|', "\r\n"))?;
        let reply = site.send(&http::challenge_request("token"))?;
        assert!(reply.status == 502 && reply.body.contains(reason), "{rest:.60}: {reply:?}");
    }
    Ok(())
}

/// Compares the agent's CPU time with its own, so the machine's speed does not matter. Work that
/// grows with the square of the length would cost up to 100 times as much.
#[test]
fn a_reply_in_ten_times_the_pieces_costs_about_ten_times_the_cpu() -> Result<()> {
    const HEAD: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n";
    let site = Site::new()?;
    let agent = Agent::start(&site.node, &format!("{ANY} --ingress-vip {}", INGRESS_VIPS[0]))?;
    for (start, piece, end) in [
        (HEAD, "1\r\nx\r\n".repeat(10), "0\r\n\r\n".to_owned()),
        ("", "HTTP/1.1 100 Continue\r\n\r\n".repeat(3), format!("{HEAD}0\r\n\r\n")),
    ] {
        let _ingress = Server::start(&site.router, "[::]:80", move |head, mut stream| {
            stream.set_nodelay(true)?;
            stream.write_all(start.as_bytes())?;
            for _ in 0..solver::token(head).parse()? {
                stream.write_all(piece.as_bytes())?;
                // So that the agent reads each piece by itself.
                thread::sleep(Duration::from_micros(300));
            }
            Ok(stream.write_all(end.as_bytes())?)
        })?;
        let cost = |pieces: &str, times| {
            let before = agent.daemon.cpu_time()?;
            for _ in 0..times {
                assert_eq!(site.send(&http::challenge_request(pieces))?.status, 200);
            }
            anyhow::Ok((agent.daemon.cpu_time()? - before) / times)
        };
        // Another test's load can skew one pair, so the median decides.
        let pair = |_| anyhow::Ok(cost("1500", 1)?.div_duration_f64(cost("150", 10)?));
        let mut ratios = (0..3).map(pair).collect::<Result<Vec<_>>>()?;
        ratios.sort_by(f64::total_cmp);
        assert!(ratios[1] < 22.0, "{ratios:.1?} times the CPU");
    }
    Ok(())
}

#[test]
fn connections_are_pooled_by_family_and_never_come_from_an_api_vip() -> Result<()> {
    let (site, _agent, solver) = Site::serving("")?;
    site.node.run(&format!("ip route add {} dev eth0 src {}", INGRESS_VIPS[0], API_VIPS[0]))?;
    for (ingress, api) in INGRESS_VIPS.into_iter().zip(API_VIPS) {
        assert!(
            site.node.run(&format!("ip route get {ingress}"))?.contains(&format!("src {api} "))
        );
    }
    (0..5).try_for_each(|_| site.validate())?;
    let callers: Vec<_> = solver.seen().iter().map(|seen| seen.from).collect();
    assert_eq!([callers[0].ip(), callers[1].ip()], addresses(NODE));
    assert_eq!(callers, callers[..2].repeat(5));
    Ok(())
}

#[test]
fn a_pooled_connection_that_closes_costs_no_request() -> Result<()> {
    let site = Site::new()?;
    let _agent = Agent::start(&site.node, &format!("--ingress-vip {}", INGRESS_VIPS[0]))?;
    let answer = || solver::ok(&solver::answer("token"));
    {
        let _closes_when_idle = replying(&site, answer())?;
        (0..3).try_for_each(|_| site.validate())?;
    }
    let _closes_when_asked_again = Server::start(&site.router, "[::]:80", move |_, mut stream| {
        stream.write_all(answer().as_bytes())?;
        stream.read_exact(&mut [0])?;
        Ok(stream.shutdown(Shutdown::Both)?)
    })?;
    (0..3).try_for_each(|_| site.validate())
}

#[test]
fn ingress_vips_that_refuse_are_absent_or_hang_are_passed_over() -> Result<()> {
    let site = Site::new()?;
    let [refusing, absent, hanging] = [20, 21, 22].map(|n| addresses(n)[0]);
    site.router.hold(hanging)?;
    let hung = Server::start(&site.router, &format!("{hanging}:80"), |_, _| Ok(()))?;
    let _solver = Server::solver(&site.router, &format!("[{}]:80", INGRESS_VIPS[1]))?;
    let vips = agent::list(&[INGRESS_VIPS[1], refusing, absent, hanging]);
    let _agent = Agent::start(&site.node, &format!("--ingress-vip {vips}"))?;
    site.validate()?;
    assert_eq!(hung.seen().len(), 1, "only the IPv4 client tries IPv4 first");
    site.validate()?;
    assert_eq!(hung.seen().len(), 1, "the silent VIP is remembered");
    Ok(())
}

#[test]
fn the_ingress_may_be_on_the_same_node_and_listen_on_every_address() -> Result<()> {
    let site = Site::new()?;
    for vip in INGRESS_VIPS {
        site.router.release(vip)?;
        site.node.hold(vip)?;
    }
    let agent = Agent::start(&site.node, "")?;
    let _ingress = Ingress::with_options(&site.node, &["::".parse()?], 80, "v4v6")?;
    let _solver = Server::solver(&site.node, SOLVER_ADDRESS)?;
    site.validate()?;
    assert_eq!(agent.count("challenges/answered")?, 2);
    Ok(())
}

#[test]
fn haproxy_on_another_port_gets_the_proxy_protocol_with_the_nodes_address() -> Result<()> {
    let site = Site::new()?;
    let ingress = Ingress::with_options(&site.router, &INGRESS_VIPS, 8080, "accept-proxy")?;
    let _solver = Server::solver(&site.router, SOLVER_ADDRESS)?;
    let without = Agent::start(&site.node, "--ingress-port 8080")?;
    assert_eq!(site.send(&http::challenge_request("token"))?.status, 502);
    drop(without);
    let _agent = Agent::start(&site.node, "--ingress-port 8080 --ingress-proxy-protocol")?;
    site.validate()?;
    addresses(NODE).iter().try_for_each(|node| ingress.daemon.wait_for_log(&format!("{node} 200")))
}
