//! Red Hat's operator replaces our CRD with its own, and the manual's commands move us out of its way.

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    cluster::{DAEMON_SET, OBJECT},
    json::items,
    lan::API_NAME,
    manual,
};
use serde_json::{Value, json};

use super::{Desk, ORDER};

const CRD: &str = "crd/http01proxies.operator.openshift.io";
const MOVED: &str = "http01proxies.http01.example.com/default";

#[test]
fn another_projects_crd_changes_no_agent_and_survives_our_move() -> Result<()> {
    replace_and_move(|mut crd| {
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        for (part, kept) in
            [("spec", ["mode", "customDeployment"]), ("status", ["conditions", "proxyImage"])]
        {
            let fields = schema[part]["properties"].as_object_mut().context("no fields")?;
            fields.retain(|name, _| kept.contains(&name.as_str()));
        }
        crd["metadata"] = json!({"name": crd["metadata"]["name"]});
        Ok(crd.to_string())
    })
}

#[test]
#[ignore = "needs other projects' CRDs: see docs/contributing.md"]
fn the_reference_crd_does_the_same() -> Result<()> {
    let dir = env::var("REFERENCE_DIR").context("set REFERENCE_DIR")?;
    replace_and_move(|_| {
        Ok(fs::read_to_string(format!("{dir}/openshift/http01proxies-upstream.crd.yaml"))?)
    })
}

fn replace_and_move(theirs: impl Fn(Value) -> Result<String>) -> Result<()> {
    let desk = Desk::openshift()?;
    let (lab, kubectl) = (&desk.lab, &desk.lab.kubectl);
    desk.cert_manager()?;
    let mut operator = lab.operator("")?;
    let order = format!("{ORDER} --host {API_NAME},second.example --skip-dns-check --timeout 0");
    desk.run(&order)?.success("")?;
    lab.wait_for_arguments(&["--account=pending"])?;
    let identity = |agents: Value| ["uid", "generation"].map(|key| agents["metadata"][key].clone());
    let before = identity(kubectl.get(DAEMON_SET)?);

    let ours = kubectl.get(CRD)?;
    let theirs = theirs(ours.clone())?;
    kubectl.feed("replace -f -", &theirs)?;
    let words = "CRD http01proxies.operator.openshift.io is another project's";
    lab.degraded("ForeignCRD", words)?;
    desk.finds("fail agents", words)?;
    desk.refuses(&order, words)?;

    // Any write stores the pruned spec, so putting our CRD back does not bring the fields back.
    kubectl.wait_until(OBJECT, |object| object["spec"]["account"].is_null())?;
    kubectl.run(&format!("label {OBJECT} written=since"))?;
    kubectl.patch(CRD, &json!({"spec": ours["spec"]}))?;
    lab.degraded("SpecPruned", "lost fields")?;
    kubectl.feed("replace -f -", &theirs)?;
    lab.degraded("ForeignCRD", words)?;

    let command = |start| manual::command("docs/migrating.md", start);
    let (annotate, upgrade) = (command("kubectl annotate")?, command("helm upgrade")?);
    let typed = |line: &str| manual::run(&lab.control_plane, line);
    let refusal =
        |result: Result<String>| result.err().map(|error| error.to_string()).unwrap_or_default();
    let same_group = refusal(kubectl.install(""));
    ensure!(
        same_group.contains("--set apiGroup=") && same_group.contains(&annotate),
        "{same_group}"
    );
    let unprotected = refusal(typed(&upgrade));
    ensure!(unprotected.contains(&annotate), "{unprotected}");

    typed(&annotate)?;
    typed(&upgrade)?;
    operator.daemon.stop()?;
    let _operator = lab.operator("--api-group http01.example.com")?;
    kubectl.run("wait --for condition=Established crd --all")?;
    desk.run(&order)?.success("Issuer openshift-config/api is in place")?;
    let owner = kubectl.get(MOVED)?["metadata"]["uid"].take();
    let moved = kubectl.wait_until(DAEMON_SET, |agents| {
        items(&agents["metadata"]["ownerReferences"]).map(|each| &each["uid"]).eq([&owner])
    })?;
    assert_eq!(identity(moved), before, "the agents have changed");

    // Their CRD and its object have survived, and later upgrades do not mind them.
    typed(&command("kubectl -n")?)?;
    kubectl.run(&format!("annotate {CRD} helm.sh/resource-policy-"))?;
    typed(&upgrade)?;
    ensure!(!kubectl.get(CRD)?.to_string().contains("floodGuard"));
    Ok(())
}
