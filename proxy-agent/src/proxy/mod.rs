//! Serves port 80: one request for each connection, which is filtered, answered and counted.

mod allowed;
mod answers;
mod challenge;
mod connections;
mod head;
mod ingress;
#[cfg(test)]
mod plain_form;
mod recent;
mod responder;
mod response;
mod server;
mod stream;
mod tally;

pub use self::{responder::Responder, server::Server};
