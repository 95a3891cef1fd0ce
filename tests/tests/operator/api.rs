//! What the API server accepts and refuses, with no operator running.

use anyhow::Result;
use proxy_lab::{
    binary,
    cluster::{CRD, fixtures::object},
};
use serde_json::{Value, json};

use crate::Lab;

#[test]
fn the_schema_and_each_rule_refuse_what_they_should() -> Result<()> {
    let lab = Lab::new()?;
    let submit = |object: &Value| -> Result<Value> {
        let stored =
            lab.kubectl.feed("create --dry-run=server -o json -f -", &object.to_string())?;
        Ok(serde_json::from_str::<Value>(&stored)?["spec"].take())
    };
    let custom =
        |settings| object(json!({"mode": "CustomDeployment", "customDeployment": settings}));

    let mut smallest = object(json!({}));
    smallest.as_object_mut().map(|parts| parts.remove("spec"));
    assert_eq!(submit(&smallest)?["mode"], "DefaultDeployment");
    assert_eq!(submit(&object(json!({})))?["managementState"], "Managed");
    assert_eq!(submit(&custom(json!({})))?["customDeployment"]["internalPort"], 8888);
    for port in [1024, 65535] {
        submit(&custom(json!({"internalPort": port})))?;
    }
    assert_eq!(submit(&object(json!({"floodGuard": {}})))?["floodGuard"]["enabled"], true);

    let mut misnamed = object(json!({}));
    misnamed["metadata"]["name"] = "second".into();
    for (object, complaint) in [
        (misnamed, "its name must be 'default'"),
        (object(json!({"mode": "CustomDeployment"})), "needs customDeployment"),
        (object(json!({"customDeployment": {}})), "no other mode takes it"),
        (custom(json!({"internalPort": 1023})), "greater than or equal to 1024"),
        (custom(json!({"internalPort": 65536})), "less than or equal to 65535"),
        (object(json!({"ingressPort": 0})), "spec.ingressPort"),
        (object(json!({"steering": "xdp"})), "supported values"),
        (object(json!({"apiVIPs": vec!["192.0.2.1"; 17]})), "at most 16"),
        (object(json!({"floodGuard": {"sourceRate": 0}})), "spec.floodGuard.sourceRate"),
        (object(json!({"floodGuard": {"xdpInterfaces": ["eth0,eth1"]}})), "xdpInterfaces[0]"),
        (object(json!({"tolerations": vec![json!({}); 65]})), "at most 64"),
        (
            object(json!({"tolerations": [{"key": "a".repeat(513)}]})),
            "tolerations[0].key: Too long",
        ),
        (object(json!({"nodeSelector": {"a".repeat(513): "b"}})), "a key may have at most 512"),
        (object(json!({"resources": {"limits": {"cpu": "1".repeat(513)}}})), "Too long"),
        (object(json!({"account": {}})), "exactly one of"),
        (
            object(
                json!({"account": {"thumbprint": "a", "issuer": {"namespace": "a", "name": "b"}}}),
            ),
            "exactly one of",
        ),
        (object(json!({"account": {"issuer": {"name": "b"}}})), "a ClusterIssuer cannot be used"),
        (
            object(
                json!({"account": {"issuer": {"namespace": "a", "name": "b", "kind": "ClusterIssuer"}}}),
            ),
            "every namespace can order",
        ),
        (object(json!({"apiVips": ["192.0.2.1"]})), "unknown field"),
    ] {
        let error = submit(&object).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }

    // The command prints the same definition.
    let installed = lab.kubectl.get(CRD)?["spec"].take();
    let printed = lab.host.run(&format!("{} crd", binary("proxy-operator")?.display()))?;
    lab.kubectl.feed("replace -f -", &printed)?;
    assert_eq!(lab.kubectl.get(CRD)?["spec"], installed);
    Ok(())
}
