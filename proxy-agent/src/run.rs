//! The agent's life: bind, attach, drop privilege, serve, detach, drain.

use std::rc::Rc;

use anyhow::Result;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::spawn_local,
};
use tracing::info;

use crate::{
    admin::{self, Agent},
    config::Config,
    datapath::{DataPath, Namespace, Node},
    logging, privileges,
    proxy::{Listeners, Proxy},
};

pub async fn run(config: Config) -> Result<()> {
    let config = Rc::new(config);
    logging::start(config.log_level, config.log_format);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    privileges::raise()?;
    let admin_socket = config.admin.admin_socket.as_deref().map(admin::bind_socket).transpose()?;
    let listeners = Listeners::bind(&config.api_vips, config.port)?;
    let node = Rc::new(Node::watch()?);
    let namespace = Namespace::open()?;
    // Before loading, as aya would otherwise read the kernel's BTF: 20 MB that we have no use for.
    let landlock = privileges::confine()?;
    let data_path = Rc::new(DataPath::attach(config.clone(), node.clone(), namespace, &listeners)?);
    privileges::drop_capabilities()?;

    let port = listeners.port;
    let proxy = Rc::new(Proxy::new(config.clone(), node));
    let following = spawn_local(data_path.clone().follow());
    let serving = proxy.clone().serve(listeners)?;
    admin::serve(
        Agent { config, port, landlock, data_path: data_path.clone(), proxy: proxy.clone() },
        admin_socket,
    );
    info!(version = env!("CARGO_PKG_VERSION"), port, landlock, "serving");

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    // From here new callers go to a newer agent, if there is one.
    following.abort();
    data_path.detach();
    info!("detached, draining");
    proxy.drain(serving).await;
    logging::report_left_out();
    info!("stopped");
    Ok(())
}
