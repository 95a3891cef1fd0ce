//! The manual's commands for installing and uninstalling, run as they are typed there.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    Lan, binary,
    cluster::{ControlPlane, NAMESPACE, OBJECT, fixtures},
    lan::API_NAME,
    wait_for, workspace,
};
use serde_json::json;

/// The first command in `page` that begins with `start`, with any lines that continue it.
fn command_in(page: &str, start: &str) -> Result<String> {
    let text = fs::read_to_string(workspace().join(page))?.replace("\\\n", "");
    let line = text.lines().find(|line| line.starts_with(start));
    line.map(str::to_owned).with_context(|| format!("{page} has no `{start}`"))
}

/// Runs it in the checkout, and gives what it wrote to standard error.
fn typed(control_plane: &ControlPlane, line: &str) -> Result<String> {
    let operator = binary("proxy-operator")?;
    let ours = operator.parent().unwrap_or(Path::new("")).display();
    let mut shell = control_plane.host.command("sh");
    shell.args(["-ec", line]).current_dir(workspace());
    shell.env("KUBECONFIG", control_plane.path("admin.json"));
    shell.env("KUBECACHEDIR", control_plane.path("cache"));
    let output = shell.env("PATH", format!("{ours}:{}", std::env::var("PATH")?)).output()?;
    let said = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "`{line}` failed: {said}");
    Ok(said)
}

#[test]
fn one_command_installs_and_uninstalling_warns_while_the_api_serves_the_certificate() -> Result<()>
{
    let lan = Lan::new()?;
    let control_plane = ControlPlane::start(&lan)?;
    let (kubectl, typed) = (&control_plane.kubectl, |line: &str| typed(&control_plane, line));
    let manual = |start| command_in("docs/install.md", start);
    let install = command_in("README.md", "helm upgrade")?;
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
    let delete = manual("kubectl -n cert-manager-operator delete http01proxy")?;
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
