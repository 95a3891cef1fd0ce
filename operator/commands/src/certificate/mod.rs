//! `proxy-operator certificate`: orders the API's certificate, serves it, renews it, has clients
//! trust it, and withdraws it.
//!
//! Each command reads once, makes a plan with a pure function, and hands it to the executor. All
//! state is in the cluster, so a second run finishes an interrupted one.

pub(crate) mod kubeadm;
mod named;
mod options;
pub(crate) mod order;
mod purge;
pub(crate) mod read;
mod renew;
mod roots;
pub(crate) mod safeguard;
mod serve;
#[cfg(test)]
mod tests;
mod trust;
mod withdraw;

pub use self::options::{Command, EXAMPLES};
use crate::{Plan, Reading, Result, console::Console, execute::Executor};

pub async fn run(command: &Command) -> Result<()> {
    let console = Console::new(command.common());
    let (connection, reading) = read::all(command, &console).await?;
    let plan = plan(command, &reading)?;
    let mut executor = Executor::new(connection, console, reading);
    executor.execute(&plan).await?;
    if executor.has_skipped_wait {
        return Ok(());
    }
    if let Command::Order(_) = command {
        // An older claim to the name outlives the reservation, and may not have hindered this order.
        executor.show_failures(|check| ["host-claim", "challenges"].contains(&check)).await;
    }
    let conclusion = conclusion(command, &executor.reading)?;
    executor.execute(&conclusion).await
}

fn plan(command: &Command, reading: &Reading) -> Result<Plan> {
    match command {
        Command::Order(options) => order::plan(reading, options),
        Command::Serve(options) => serve::plan(reading, options),
        Command::Renew(_) => renew::plan(reading),
        Command::Withdraw(options) => withdraw::plan(reading, options),
        Command::Trust(options) => trust::plan(reading, options),
    }
}

/// What can be planned only once the waits have ended.
fn conclusion(command: &Command, reading: &Reading) -> Result<Plan> {
    let closing = match command {
        Command::Order(options) => order::conclusion(reading, options)?,
        Command::Renew(_) => renew::conclusion(reading),
        Command::Withdraw(options) => roots::take_back(reading, &options.kubeconfig),
        Command::Serve(_) | Command::Trust(_) => Vec::new(),
    };
    Ok(Plan { closing, ..Plan::default() })
}
