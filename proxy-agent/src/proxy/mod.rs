//! Serves port 80: one request for each connection, which is filtered, answered and counted.

mod challenge;
mod connections;
mod ingress;
mod orphans;
mod recent;
mod responder;
mod responses;
mod server;
mod stream;
mod tally;

pub use self::{responder::Responder, responses::text, server::Server};
