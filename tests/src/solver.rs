//! Small HTTP servers that remember each request, so a test can tell who was reached with what.

use std::{
    io::{BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::Result;
use socket2::SockRef;

use crate::{Host, http::read_head};

/// The solver's account. An agent with `--account` of the same gives the same answers.
pub const THUMBPRINT: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFG";

/// What a solver says to `token`.
pub fn answer(token: &str) -> String {
    format!("{token}.{THUMBPRINT}")
}

pub fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// The last segment of the path in a request's head.
pub fn token(head: &str) -> &str {
    head.split(' ').nth(1).and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub from: SocketAddr,
    pub head: String,
}

pub struct Server {
    listener: TcpListener,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    /// Answers every token, as a solver answers its own.
    pub fn solver(host: &Host, address: &str) -> Result<Self> {
        Self::start(host, address, |head, mut stream| {
            Ok(stream.write_all(ok(&answer(token(head))).as_bytes())?)
        })
    }

    /// Answers with its own name.
    pub fn named(host: &Host, address: &str, name: &'static str) -> Result<Self> {
        Self::start(host, address, move |_, mut stream| Ok(stream.write_all(ok(name).as_bytes())?))
    }

    /// Calls `respond` with each request's head. An error closes that connection.
    pub fn start(
        host: &Host,
        address: &str,
        respond: impl Fn(&str, &TcpStream) -> Result<()> + Clone + Send + 'static,
    ) -> Result<Self> {
        let listener = host.enter(|| TcpListener::bind(address))?;
        let server = Self { listener: listener.try_clone()?, seen: Arc::default() };
        let seen = Arc::clone(&server.seen);
        thread::spawn(move || {
            while let Ok((stream, from)) = listener.accept() {
                let (seen, respond) = (Arc::clone(&seen), respond.clone());
                let from = SocketAddr::new(from.ip().to_canonical(), from.port());
                thread::spawn(move || -> Result<()> {
                    let mut reader = BufReader::new(&stream);
                    loop {
                        let head = read_head(&mut reader)?;
                        seen.lock()
                            .expect("no holder panics")
                            .push(Seen { from, head: head.clone() });
                        respond(&head, &stream)?;
                    }
                });
            }
        });
        Ok(server)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().expect("no holder panics").clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This ends the blocked `accept`, and so the thread.
        let _ = SockRef::from(&self.listener).shutdown(Shutdown::Both);
    }
}
