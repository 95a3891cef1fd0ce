//! The node's open TCP connections, from /proc. Asking over netlink would load a module.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek},
    net::{IpAddr, SocketAddr},
};

const TIME_WAIT: &str = "06";

/// The tables are kept open, as the sweeper can open no file once it runs.
pub struct Sockets(Vec<File>);

impl Sockets {
    pub fn open() -> io::Result<Self> {
        let mut tables = vec![File::open("/proc/self/net/tcp")?];
        // It is absent on a kernel without IPv6.
        tables.extend(File::open("/proc/self/net/tcp6"));
        Ok(Self(tables))
    }

    /// Calls `each` with the two ends of every connection that has not ended.
    pub fn each_open(&self, mut each: impl FnMut([SocketAddr; 2])) -> io::Result<()> {
        for mut table in &self.0 {
            table.rewind()?;
            for line in BufReader::new(table).lines() {
                if let Some(ends) = parse(&line?) {
                    each(ends);
                }
            }
        }
        Ok(())
    }
}

fn parse(line: &str) -> Option<[SocketAddr; 2]> {
    let mut fields = line.split_ascii_whitespace().skip(1);
    let (local, remote, state) = (fields.next()?, fields.next()?, fields.next()?);
    if state == TIME_WAIT { None } else { Some([parse_end(local)?, parse_end(remote)?]) }
}

/// An address is printed as words of 32 bits, each in the host's byte order.
fn parse_end(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let address = match words.len() {
        8 => IpAddr::from(word(0)?),
        _ => {
            let words = [word(0)?, word(8)?, word(16)?, word(24)?];
            IpAddr::from(*words.as_flattened().first_chunk::<16>()?).to_canonical()
        }
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}
