//! `proxy-operator certificate`: orders the API's certificate, serves it, renews it, has clients
//! trust it, and withdraws it.
//!
//! Each command reads once, makes a plan with a pure function, and hands it to the executor. So a
//! refusal changes nothing. All state is in the cluster, so a second run finishes an interrupted one.

pub(crate) mod console;
mod directory;
pub(crate) mod execute;
pub(crate) mod installation;
mod kubeconfig;
mod manifests;
mod named;
pub(crate) mod options;
pub(crate) mod order;
pub(crate) mod plain;
pub(crate) mod plan;
pub(crate) mod read;
mod renew;
mod roots;
mod serve;
#[cfg(test)]
mod tests;
mod trust;
pub(crate) mod wait;
mod withdraw;
mod write;

use model::CERTIFICATE_NAME as NAME;

pub use self::options::{Command, EXAMPLES};
use self::{
    console::{Console, detail, output, say},
    execute::Executor,
    installation::Installation,
    options::{Common, KubeconfigUpdate, Order, Serve, Trust, Withdraw},
    plan::{Plan, Step},
    wait::Awaited,
};
use crate::{Error, Result};

pub async fn run(command: &Command) -> Result<()> {
    let result = read_plan_execute(command).await;
    result.map_err(|error| Error { fix: command.common().cluster.qualify(&error.fix), ..error })
}

async fn read_plan_execute(command: &Command) -> Result<()> {
    let (connection, found) = read::all(command).await?;
    let (console, planned) = (Console::new(command.common()), plan(command, &found)?);
    let mut executor = Executor { connection, console, outcome: None };
    executor.execute(&planned, &found).await?;
    // These depend on what cert-manager has done meanwhile.
    let Some(found) = executor.outcome.take() else { return Ok(()) };
    match command {
        Command::Order(options) => executor.execute(&order::advice(&found, options)?, &found).await,
        Command::Renew(_) => executor.execute(&renew::summary(&found), &found).await,
        Command::Serve(_) | Command::Withdraw(_) | Command::Trust(_) => Ok(()),
    }
}

fn plan(command: &Command, found: &Installation) -> Result<Plan> {
    match command {
        Command::Order(options) => order::plan(found, options),
        Command::Serve(options) => serve::plan(found, options),
        Command::Renew(_) => renew::plan(found),
        Command::Withdraw(options) => withdraw::plan(found, options),
        Command::Trust(options) => trust::plan(found, options),
    }
}
