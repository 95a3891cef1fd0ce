//! Whether anyone will hear of a failure. Only OpenShift has a Prometheus that we can know about.

use crate::{Checked, Reading, looked_up, reading::Monitoring, skip, warn};

pub fn are_evaluated(reading: &Reading) -> Checked {
    looked_up(&reading.snapshot.infrastructure)?;
    let proxy = reading.snapshot.proxy.found().ok_or_else(|| skip("It needs the HTTP01Proxy."))?;
    let (name, monitoring) = (proxy.namespace(), &reading.surroundings.monitoring);
    if looked_up(&monitoring.alert_rules)?.is_none() {
        return Err(warn(
            "The alerts are not installed, so a missed renewal would go unnoticed.",
            "Set the chart's monitoring.monitors and monitoring.rules to true.",
        ));
    }
    looked_up(&monitoring.operator_namespace)?;
    if monitoring.label() == Some("true") {
        return Ok(format!("The platform's Prometheus selects the alerts in namespace {name}."));
    }
    looked_up(&monitoring.user_workload_prometheus)?;
    if monitoring.is_user_workload() {
        return Ok(format!("User workload monitoring selects the alerts in namespace {name}."));
    }
    Err(warn(
        format!("No Prometheus of OpenShift's looks at namespace {name}, so no alert can fire."),
        format!("Run `oc label --overwrite namespace {name} {}=true`.", Monitoring::LABEL),
    ))
}
