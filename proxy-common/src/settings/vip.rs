//! Which addresses can be VIPs. They are compared as addresses, never as text.

use std::net::IpAddr;

use super::MAX_VIPS;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadVip {
    #[error("{text:?} is not an IP address{hint}")]
    Malformed { text: String, hint: &'static str },
    #[error("{address} is {kind} address, so it cannot be a VIP")]
    Unusable { address: IpAddr, kind: &'static str },
    #[error("{0} is both an API VIP and an ingress VIP, so challenges would loop")]
    InBothLists(IpAddr),
    #[error("a list has {0} VIPs, and the limit is {MAX_VIPS}")]
    TooMany(usize),
}

/// Reads an address in any common spelling: padded, bracketed or IPv4-mapped.
pub fn parse_address(text: &str) -> Result<IpAddr, BadVip> {
    let bare = text.trim();
    let bare = bare.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(bare);
    let address: IpAddr =
        bare.parse().map_err(|_| BadVip::Malformed { text: text.to_owned(), hint: hint(bare) })?;
    Ok(address.to_canonical())
}

fn hint(text: &str) -> &'static str {
    let is_padded = |part: &str| part.len() > 1 && part.starts_with('0');
    if text.contains("://") {
        ": it is a URL"
    } else if text.contains('/') {
        ": leave out the prefix length"
    } else if text.parse::<std::net::SocketAddr>().is_ok() {
        ": leave out the port"
    } else if text.contains('.') && text.split('.').any(is_padded) {
        ": leave out leading zeros, which some programs read as octal"
    } else {
        ""
    }
}

/// Reads an address that another host could call.
pub fn parse_vip(text: &str) -> Result<IpAddr, BadVip> {
    let address = parse_address(text)?;
    let kind = match address {
        _ if address.is_loopback() => "a loopback",
        _ if address.is_multicast() => "a multicast",
        _ if address.is_unspecified() => "the unspecified",
        IpAddr::V4(v4) if v4.is_broadcast() => "the broadcast",
        IpAddr::V6(v6) if v6.is_unicast_link_local() => "a link-local",
        _ => return Ok(address),
    };
    Err(BadVip::Unusable { address, kind })
}

/// Checks the two lists against the limit and against each other.
pub fn check_vips(api: &[IpAddr], ingress: &[IpAddr]) -> Result<(), BadVip> {
    let longest = api.len().max(ingress.len());
    if longest > MAX_VIPS {
        return Err(BadVip::TooMany(longest));
    }
    api.iter()
        .find(|vip| ingress.contains(vip))
        .map_or(Ok(()), |vip| Err(BadVip::InBothLists(*vip)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_address_agree() {
        for (text, clean) in [
            (" 192.0.2.1\r\n", "192.0.2.1"),
            ("::ffff:192.0.2.1", "192.0.2.1"),
            ("[2001:DB8::1]", "2001:db8::1"),
            ("2001:0db8:0:0:0:0:0:1", "2001:db8::1"),
        ] {
            assert_eq!(parse_vip(text).unwrap().to_string(), clean);
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("127.0.0.1", "loopback"),
            ("::ffff:127.0.0.1", "loopback"),
            ("ff02::1", "multicast"),
            ("0.0.0.0", "unspecified"),
            ("255.255.255.255", "broadcast"),
            ("fe80::1", "link-local"),
            ("192.0.2.1/32", "prefix length"),
            ("192.0.2.1:80", "port"),
            ("192.0.2.010", "leading zeros"),
            ("http://192.0.2.1", "URL"),
            ("api.example.com", "not an IP address"),
        ] {
            let error = parse_vip(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn lists_may_not_overlap_or_exceed_the_limit() {
        let vips: Vec<_> = (1..=17).map(|n| IpAddr::from([192, 0, 2, n])).collect();
        assert_eq!(check_vips(&vips[..16], &vips[16..]), Ok(()));
        assert_eq!(check_vips(&vips[..2], &vips[1..3]), Err(BadVip::InBothLists(vips[1])));
        assert_eq!(check_vips(&vips, &[]), Err(BadVip::TooMany(17)));
    }
}
