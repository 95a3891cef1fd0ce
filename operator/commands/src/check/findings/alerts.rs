//! Whether anyone will hear of a failure. Only OpenShift has a Prometheus that we can know about.

use kube::ResourceExt;

use crate::{Checked, check::Survey, looked_up, skip, warn};

const PLATFORM_LABEL: &str = "openshift.io/cluster-monitoring";

pub fn are_evaluated(survey: &Survey) -> Checked {
    looked_up(&survey.snapshot.infrastructure)?;
    let proxy = survey.snapshot.proxy.found().ok_or_else(|| skip("It needs the HTTP01Proxy."))?;
    let name = proxy.namespace();
    if looked_up(&survey.alert_rules)?.is_none() {
        return Err(warn(
            "The alerts are not installed, so a missed renewal would go unnoticed.",
            "Set the chart's monitoring.monitors and monitoring.rules to true.",
        ));
    }
    let label =
        looked_up(&survey.operator_namespace)?.and_then(|it| it.labels().get(PLATFORM_LABEL));
    if label.is_some_and(|value| value == "true") {
        Ok(format!("The platform's Prometheus selects the alerts in namespace {name}."))
    } else if looked_up(&survey.user_workload_prometheus)?.is_some() {
        Ok(format!("User workload monitoring selects the alerts in namespace {name}."))
    } else {
        Err(warn(
            format!(
                "No Prometheus of OpenShift's looks at namespace {name}, so no alert can fire."
            ),
            format!("Run `oc label --overwrite namespace {name} {PLATFORM_LABEL}=true`."),
        ))
    }
}
