//! The manual's commands for installing and uninstalling, run as they are typed there.

use anyhow::{Result, ensure};
use proxy_lab::{
    Lan,
    cluster::{ControlPlane, NAMESPACE, OBJECT, fixtures},
    lan::API_NAME,
    manual, wait_for,
};
use serde_json::json;

#[test]
fn one_command_installs_and_uninstalling_warns_while_the_api_serves_the_certificate() -> Result<()>
{
    let lan = Lan::new()?;
    let control_plane = ControlPlane::start(&lan)?;
    let (kubectl, typed) = (&control_plane.kubectl, |line: &str| manual::run(&control_plane, line));
    let install = manual::command("README.md", "helm upgrade")?;
    let manual = |start| manual::command("docs/install.md", start);
    assert_eq!(install, manual("helm upgrade")?);

    // Plain Kubernetes, where the namespace is new.
    typed(&install.replace(NAMESPACE, "new"))?;
    kubectl.get("deployment/http01-proxy-operator -n new")?;
    typed(&manual("helm uninstall")?.replace(NAMESPACE, "new"))?;
    typed(&manual("kubectl delete crd")?)?;

    // OpenShift, where the namespace exists. Repeating the command does no harm.
    kubectl.define(&[fixtures::API_SERVER, fixtures::SCC])?;
    typed(&install)?;
    typed(&install)?;
    wait_for("the CRD", || kubectl.apply(&fixtures::explicit_object()))?;
    kubectl.patch(
        &format!("{OBJECT} --subresource status"),
        &json!({"status": {"hosts": [API_NAME]}}),
    )?;
    let delete = manual("kubectl -n cert-manager-operator delete http01")?;
    let named =
        |name: &str| json!({"servingCerts": {"namedCertificates": [{}, {"names": [name]}]}});
    for (spec, warns) in [
        (named(&API_NAME.to_uppercase()), true),
        (named("other.example"), false),
        (named(API_NAME), true),
        (json!({}), false),
    ] {
        kubectl.apply(&fixtures::API_SERVER.object("cluster", json!({"spec": spec})))?;
        wait_for("the policy", || {
            let said = typed(&format!("{delete} --dry-run=server"))?;
            let is_right =
                if warns { said.contains("certificate withdraw") } else { said.is_empty() };
            ensure!(is_right, "{spec} gave {said:?}");
            Ok(())
        })?;
    }

    typed(&delete)?;
    typed(&manual("helm uninstall")?)?;
    typed(&manual("kubectl -n cert-manager-operator delete lease")?)?;
    typed(&manual("kubectl delete crd")?)?;
    let left =
        "deployments,clusterroles,roles,securitycontextconstraints,validatingadmissionpolicies";
    assert!(!kubectl.run(&format!("get {left} -A"))?.contains("http01"));
    Ok(())
}
