//! What an administrator, a probe or Prometheus can ask of a running agent.

mod client;
mod metrics;
mod server;
mod status;
mod text;

use std::rc::Rc;

use proxy_common::settings::Settings;

pub use self::{
    client::print_status,
    server::{bind_socket, serve},
};
use crate::{cli::Admin, datapath::DataPath, proxy::Proxy};

/// The parts that the status is read from.
pub struct Agent {
    pub settings: Rc<Settings>,
    pub admin: Admin,
    pub port: u16,
    pub landlock: bool,
    pub data_path: Rc<DataPath>,
    pub proxy: Rc<Proxy>,
}
