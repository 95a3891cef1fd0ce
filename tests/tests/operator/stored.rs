//! What earlier releases stored keeps its meaning.
//!
//! Each file in `stored/` has an object with every field set and the objects that a release made of
//! it, as the API server returned them. Never edit one: add one for each release.

use anyhow::Result;
use proxy_lab::cluster::{DAEMON_SET, OBJECT};
use serde_json::{Value, json};

use crate::Lab;

/// Takes the agent's arguments out of a DaemonSet's spec, and the image, which names a release.
fn take_arguments(spec: &mut Value) -> Vec<String> {
    let container = &mut spec["template"]["spec"]["containers"][0];
    container["image"].take();
    serde_json::from_value(container["args"].take()).unwrap_or_default()
}

#[test]
fn an_object_of_the_first_release_gives_the_same_agents() -> Result<()> {
    let stored: Value = serde_json::from_str(include_str!("stored/0.1.0.json"))?;
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    kubectl.apply(&stored["object"])?;
    kubectl.patch(
        &format!("{OBJECT} --subresource status"),
        &json!({"status": stored["object"]["status"]}),
    )?;
    let object = kubectl.get(OBJECT)?;
    assert_eq!(object["status"], stored["object"]["status"]);
    for (field, value) in stored["object"]["spec"].as_object().into_iter().flatten() {
        assert_eq!(object["spec"][field], *value, "{field}");
    }
    kubectl.apply(&stored["daemonSet"])?;
    let uid = kubectl.get(DAEMON_SET)?["metadata"]["uid"].take();

    let _operator = lab.operator("")?;
    let mut daemon_set =
        kubectl.wait_until(DAEMON_SET, |it| it["metadata"]["ownerReferences"].is_array())?;
    assert_eq!(daemon_set["metadata"]["uid"], uid);
    let (mut old, mut new) = (stored["daemonSet"]["spec"].clone(), daemon_set["spec"].take());
    let (old_arguments, mut arguments) = (take_arguments(&mut old), take_arguments(&mut new));
    assert_eq!(new, old);
    assert!(old_arguments.iter().all(|it| arguments.contains(it)), "{arguments:?}");
    // Any further argument must only spell out what used to be the default.
    arguments.retain(|it| !old_arguments.contains(it));
    assert_eq!(arguments, ["--log-format=text"]);

    let policy = kubectl.wait_until(crate::OWNED[3], |_| true)?;
    assert_eq!(policy["spec"], stored["allowPolicy"]["spec"]);
    Ok(())
}
