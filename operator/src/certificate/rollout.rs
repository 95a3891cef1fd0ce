//! Follows OpenShift as it restarts the API servers with a new list of certificates.

use super::{
    failure::Failure,
    progress::{WaitState, detail},
    session::Session,
};
use crate::{cluster::Query, kinds::cluster_operator::ClusterOperator, text::sanitized};

/// Ask only once the API shows the change: before that, the operator may not have begun. And do
/// ask, because a handshake reaches just one of the API servers.
pub async fn settled(session: &Session) -> Result<WaitState<()>, Failure> {
    let operator = session.cluster.find(&Query::<ClusterOperator>::named("kube-apiserver")).await;
    let Some(operator) = operator.known()? else { return Ok(WaitState::Done(())) };
    let report = |type_, state, status: &str| {
        let condition = operator.status.conditions.get(type_).filter(|it| it.status == status)?;
        Some(format!(
            "ClusterOperator kube-apiserver is {state}: {}",
            sanitized(&condition.message)
        ))
    };
    let busy = report("Progressing", "progressing", "True");
    if let Some(state) = busy.or_else(|| report("Available", "unavailable", "False")) {
        return Ok(WaitState::Waiting(state));
    }
    // That may have nothing to do with us, so it is no reason to wait.
    report("Degraded", "degraded", "True").into_iter().for_each(detail);
    Ok(WaitState::Done(()))
}
