//! The compiled tc and XDP programs in account mode, against a table of requests that return a cookie.
//! Each response is compared byte for byte with one that etherparse builds, checksums included.

use anyhow::Result;
use etherparse::{TcpHeader, TcpOptionElement::Timestamp};
use proxy_lab::{
    bpf::{Programs, TC_DROP, TC_NEXT, TC_REDIRECT, XDP_DROP, XDP_PASS, XDP_TX},
    http,
    lan::{API_NAME, API_VIPS},
    solver,
};

use crate::{
    budgets::never_refilled,
    frames::*,
    packets::{Effect, Hook, Hook::*, effect, run},
};

/// `$` stands for the path of the token `token`, `@` for the host, and `|` for a line's end.
#[rustfmt::skip]
const PLAIN: &[&str] = &[
    "GET $ HTTP/1.1|Host: @||",
    "GET $ HTTP/1.1|Host: @:80|User-Agent: pebble (linux; amd64)|Accept: */*|Accept-Encoding: gzip|Connection: close||",
    "GET $ HTTP/1.1|Accept-Encoding: identity|Host: @|User-Agent: Python-urllib/3.11||",
    "GET $ HTTP/1.1|hOST: API.Cluster.Example.||",
    "GET $ HTTP/1.1|Host: @.:80|Hostname: other|Viaduct: 1|Empty: ||",
];

#[rustfmt::skip]
const NEAR_MISSES: &[&str] = &[
    "HEAD $ HTTP/1.1|Host: @||", "get $ HTTP/1.1|Host: @||", "|GET $ HTTP/1.1|Host: @||", "GET  $ HTTP/1.1|Host: @||",
    "GET /.well-known/acme-challenge/ HTTP/1.1|Host: @||", "GET /.well-known/acme-challengE/token HTTP/1.1|Host: @||",
    "GET $?a HTTP/1.1|Host: @||", "GET $/a HTTP/1.1|Host: @||", "GET $. HTTP/1.1|Host: @||", "GET $%41 HTTP/1.1|Host: @||",
    "GET $\0 HTTP/1.1|Host: @||", "GET $é HTTP/1.1|Host: @||", "GET http://@$ HTTP/1.1|Host: @||",
    "GET $ HTTP/1.0|Host: @||", "GET $ HTTP/1.12|Host: @||", "GET $ HTTP/1.1\nHost: @\n\n", "GET $ HTTP/1.1\rHost: @||",
    "GET $ HTTP/1.1||", "GET $ HTTP/1.1|Host: ||", "GET $ HTTP/1.1|Host: other.example||", "GET $ HTTP/1.1|Host: @x||",
    "GET $ HTTP/1.1|Host: x@||", "GET $ HTTP/1.1|Host: @:81||", "GET $ HTTP/1.1|Host: @..||", "GET $ HTTP/1.1|Host: @\0||",
    "GET $ HTTP/1.1|Host:@||", "GET $ HTTP/1.1|Host : @||", "GET $ HTTP/1.1|Host: @|Host: @||", "GET $ HTTP/1.1|Host: |Host: @||",
    "GET $ HTTP/1.1|Host: @|VIA: 1.1 http01-proxy||", "GET $ HTTP/1.1|Host: @|Content-Length: x||",
    "GET $ HTTP/1.1|Host: @|Transfer-Encoding: gzip||", "GET $ HTTP/1.1|Host: @| folded||", "GET $ HTTP/1.1|Host: @|: a||",
    "GET $ HTTP/1.1|Host: @|A: \x7f||", "GET $ HTTP/1.1|Host: @|A||",
    "GET $ HTTP/1.1|Host: @|", "GET $ HTTP/1.1|Host: @|\r", "GET $ HTTP/1.1|Host: @||x", "GET $ HTTP/1.1|Host: @||GET $ HTTP/1.1|Host: @||",
];

fn spell(row: &str) -> String {
    row.replace('$', "/.well-known/acme-challenge/token")
        .replace('@', API_NAME)
        .replace('|', "\r\n")
}

/// A plain request of exactly this many bytes.
fn padded(length: usize) -> String {
    let start = spell("GET $ HTTP/1.1|Host: @|Padding: ");
    format!("{start}{}\r\n\r\n", "x".repeat(length - start.len() - 4))
}

/// One hook, with the total spent, and callers of one family.
struct Table {
    programs: Programs,
    hook: Hook,
    family: usize,
}

fn each_table(test: impl Fn(&mut Table) -> Result<()>) -> Result<()> {
    for hook in [Tc, Xdp] {
        // So large a total has room for the handshake of every near miss.
        let mut programs = Programs::load_answering(
            never_refilled(10_000, 1000),
            &API_VIPS.map(|vip| (vip, true)),
        )?;
        programs.allow_cookies(&[])?;
        (0..1000).try_for_each(|_| run(&mut programs, hook, &syn(0)).map(drop))?;
        let mut table = Table { programs, hook, family: 0 };
        test(&mut table)?;
        test(&mut Table { family: 1, ..table })?;
    }
    Ok(())
}

impl Table {
    fn run(&mut self, frame: &[u8]) -> Result<Effect> {
        run(&mut self.programs, self.hook, frame)
    }

    /// Gets a cookie for `syn`, and gives the segment that returns it with `data`.
    fn after(
        &mut self,
        syn: &[u8],
        data: &str,
        change: impl Fn(&mut TcpHeader),
    ) -> Result<Vec<u8>> {
        let syn_ack = self.run(syn)?.frame;
        Ok(answer(&syn_ack, tcp_header_of(&syn_ack).acknowledgment_number, data.as_bytes(), change))
    }

    fn request(&mut self, data: &str) -> Result<Vec<u8>> {
        self.after(&syn(self.family), data, |header| header.psh = true)
    }

    /// Demands the response for `token` to a frame with `length` bytes of data, and gives it.
    fn answers(&mut self, frame: &[u8], length: usize, token: &str) -> Result<Vec<u8>> {
        let (asked, body) = (tcp_header_of(frame), solver::answer(token));
        let head = "HTTP/1.1 200 OK|content-type: text/plain|connection: close|content-length";
        let text = spell(&format!("{head}: {}||{body}", body.len()));
        let response = answer(frame, asked.acknowledgment_number, text.as_bytes(), |header| {
            (header.psh, header.fin) = (true, true);
            header.acknowledgment_number = asked.sequence_number.wrapping_add(length as u32);
        });
        let wanted = match self.hook {
            Tc => effect(TC_REDIRECT, &response, &["tc_answered"]),
            Xdp => effect(XDP_TX, &response, &["xdp_answered"]),
        };
        assert_eq!(self.run(frame)?, wanted, "{:?}", String::from_utf8_lossy(frame));
        assert!(response.len() <= 2 * frame.len());
        Ok(response)
    }

    /// Demands that a frame is charged, and goes on as it is.
    fn meters(&mut self, frame: &[u8]) -> Result<()> {
        let wanted = match self.hook {
            Tc => effect(TC_NEXT, frame, &["tc_passed", "cookie_redeemed"]),
            Xdp => effect(XDP_PASS, frame, &["xdp_passed", "cookie_redeemed"]),
        };
        assert_eq!(self.run(frame)?, wanted, "{:?}", String::from_utf8_lossy(frame));
        Ok(())
    }

    fn absorbs(&mut self, frame: &[u8]) -> Result<()> {
        let verdict = if let Tc = self.hook { TC_DROP } else { XDP_DROP };
        assert_eq!(self.run(frame)?, effect(verdict, frame, &["ack_absorbed"]));
        Ok(())
    }
}

#[test]
fn a_token_of_each_length_up_to_64_gets_its_response() -> Result<()> {
    let alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    each_table(|table| {
        // The longest first, so that anything that one response leaves behind would show in the next.
        for token in (0..64).map(|skipped| &alphabet[skipped..]) {
            let request = http::challenge_request(token);
            let frame = table.request(&request)?;
            table.answers(&frame, request.len(), token)?;
        }
        let too_long = table.request(&http::challenge_request(&"a".repeat(65)))?;
        table.meters(&too_long)
    })
}

#[test]
fn each_plain_form_is_answered_and_each_near_miss_is_left_to_the_agent() -> Result<()> {
    each_table(|table| {
        for request in PLAIN.iter().map(|row| spell(row)).chain([padded(492)]) {
            let frame = table.request(&request)?;
            table.answers(&frame, request.len(), "token")?;
        }
        let long_host = spell(&format!("GET $ HTTP/1.1|Host: {}||", "a".repeat(300)));
        for request in NEAR_MISSES.iter().map(|row| spell(row)).chain([padded(493), long_host]) {
            let frame = table.request(&request)?;
            table.meters(&frame)?;
        }
        Ok(())
    })
}

#[test]
fn only_a_sound_segment_with_a_cookie_is_answered() -> Result<()> {
    let request = &http::challenge_request("token");
    each_table(|table| {
        let family = table.family;
        let timestamp = |header: &mut TcpHeader| header.set_options(&[Timestamp(1, 2)]).unwrap();
        let last = tcp(CALLER[family], API_VIPS[family], 80, |h| {
            (h.syn, h.sequence_number) = (true, u32::MAX - 9)
        });
        for frame in [
            table.after(&syn(family), request, timestamp)?,
            table.after(&tagged(syn(family), &[0x81, 0, 0, 5]), request, |_| {})?,
            table.after(&last, request, |_| {})?,
            [table.request(request)?, vec![0xee; 6]].concat(),
        ] {
            table.answers(&frame, request.len(), "token")?;
        }

        let with_fin = table.after(&syn(family), request, |header| header.fin = true)?;
        table.answers(&with_fin, request.len() + 1, "token")?;

        let tcp_at = IP + [20, 40][family];
        for frame in [
            // `token` becomes `Token`, and the checksum stays.
            patched(table.request(request)?, tcp_at + 20 + 32, b'T'),
            patched(table.request(request)?, tcp_at + 12, 0x40),
            patched(table.request(request)?, 6, 0x01),
            cut(table.request(request)?, 1),
            table.after(&syn(family), "", |header| header.fin = true)?,
        ] {
            table.meters(&frame)?;
        }

        let guessed =
            table.after(&syn(family), request, |header| header.acknowledgment_number ^= 1 << 20)?;
        let wanted = match table.hook {
            Tc => effect(TC_DROP, &guessed, &["tc_dropped_total"]),
            Xdp => effect(XDP_DROP, &guessed, &["xdp_dropped_total"]),
        };
        assert_eq!(table.run(&guessed)?, wanted);
        Ok(())
    })
}

#[test]
fn the_acks_around_an_answer_are_absorbed_a_repeat_is_answered_and_the_fin_is_reset() -> Result<()>
{
    let request = &http::challenge_request("token");
    each_table(|table| {
        let bare = table.request("")?;
        table.absorbs(&[bare, vec![0; 6]].concat())?;
        let frame = table.request(request)?;
        table.answers(&frame, request.len(), "token")?;
        let response = table.answers(&frame, request.len(), "token")?;

        let sequence = tcp_header_of(&response).acknowledgment_number;
        let (first, length) = (tcp_header_of(&response).sequence_number, data_length_of(&response));
        let after = |acknowledged: u32, has_fin| {
            answer(&response, sequence, &[], |header| {
                (header.acknowledgment_number, header.fin) =
                    (first.wrapping_add(acknowledged), has_fin);
            })
        };
        // This caller has closed its side, and may never have had the response.
        table.absorbs(&after(0, true))?;
        table.absorbs(&after(length + 1, false))?;
        let fin = after(length + 1, true);
        let reset = answer(&fin, tcp_header_of(&fin).acknowledgment_number, &[], |header| {
            (header.rst, header.ack, header.acknowledgment_number) = (true, false, 0);
        });
        let verdict = if let Tc = table.hook { TC_REDIRECT } else { XDP_TX };
        assert_eq!(table.run(&fin)?, effect(verdict, &reset, &["reset_sent"]));
        Ok(())
    })
}
