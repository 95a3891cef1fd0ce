//! When the policy that protects the served certificate comes and goes. The API server's tests show
//! what it refuses.

use super::{HOST, World};

const POLICY: &str = "ValidatingAdmissionPolicy http01-proxy-in-use";

#[test]
fn it_is_there_before_the_api_is_given_the_certificate() {
    let mut world = World::ordered();
    let steps = world.plan("serve --update-kubeconfig").unwrap().into_steps();
    let writes = Vec::from_iter(steps.flat_map(|step| world.take(step)));
    assert_eq!((&*writes[1], &*writes[3]), (&*format!("create {POLICY}"), super::LIST));
    world.run("withdraw");
    assert!(world.get(POLICY).is_null());
}

#[test]
fn a_parked_entry_keeps_only_its_secret_protected() {
    let mut world = World::serving();
    world.list(&[("api-certificate", HOST), ("a", "a.example"), ("b", "a.example")]);
    world.run("withdraw");
    let protected = world.get(POLICY)["spec"]["variables"][0]["expression"].as_str().unwrap();
    assert!(
        protected.ends_with(r#" in [["openshift-config","secrets","api-certificate"]]"#),
        "{protected}"
    );
}
