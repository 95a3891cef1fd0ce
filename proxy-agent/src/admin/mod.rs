//! What an administrator, a probe or Prometheus can ask of a running agent.

mod client;
mod metrics;
mod server;
mod status;
mod text;

pub use self::{
    client::print_status,
    server::{bind_socket, serve},
    status::Agent,
};
