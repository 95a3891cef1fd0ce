//! The agent's life: start the sweeper, bind, attach, drop privilege, serve, detach, drain.

use std::{io, rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use proxy_common::settings::Settings;
use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    signal::unix::{SignalKind, signal},
    task::spawn_local,
};
use tracing::info;

use crate::{
    admin::{self, Agent},
    cli::Admin,
    datapath::{DataPath, Namespace},
    listeners::Listeners,
    logging,
    node::Node,
    privileges,
    proxy::{Responder, Server},
    sweeper::{self, Reports, Sweeper},
};

/// All of the work is on one thread, so nothing needs a lock.
pub fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread().enable_all().build_local(LocalOptions::default())
}

pub fn run(settings: Settings, admin: Admin, sweep_interval: Duration) -> Result<()> {
    settings.check()?;
    let admin_ip = admin.admin_address.ip();
    ensure!(
        !settings.is_vip(admin_ip),
        "--admin-address is on the VIP {admin_ip}, so use the node's own address or loopback"
    );
    privileges::raise()?;
    let (_child, reports) = sweeper::start(&settings.api_vips, sweep_interval)
        .context("cannot start the process that sweeps conntrack")?;
    runtime()?.block_on(serve(Rc::new(settings), admin, reports))
}

async fn serve(settings: Rc<Settings>, admin: Admin, reports: Reports) -> Result<()> {
    let log = logging::start(settings.log_level, settings.log_format);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let listeners = Listeners::bind(&settings.api_vips, settings.port)?;
    let node = Rc::new(Node::watch()?);
    let namespace = Namespace::open()?;
    // Before loading, as aya would otherwise read the kernel's BTF: 20 MB that we have no use for.
    privileges::confine(admin.admin_socket.as_deref())?;
    let sweeper = Rc::new(Sweeper::default());
    let data_path =
        DataPath::attach(settings.clone(), node.clone(), sweeper.clone(), namespace, &listeners);
    let data_path = Rc::new(data_path?);
    // Last of what can fail, because it may take the socket's path from an agent that is running.
    let admin_socket = admin.admin_socket.as_deref().map(admin::bind_socket).transpose()?;
    let landlock = privileges::confine(None)?;
    privileges::drop_capabilities()?;
    log.start_writer().context("cannot start the thread that writes the log")?;

    let port = listeners.port;
    let server = Rc::new(Server::new(Responder::new(settings.clone(), node), settings.guard.on));
    spawn_local(sweeper.follow(reports));
    let following = spawn_local(data_path.clone().follow());
    let serving = server.clone().serve(listeners)?;
    admin::serve(
        Agent {
            settings,
            admin,
            port,
            landlock,
            data_path: data_path.clone(),
            server: server.clone(),
        },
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
    server.drain(serving).await;
    logging::report_left_out();
    info!("stopped");
    logging::flush();
    Ok(())
}
