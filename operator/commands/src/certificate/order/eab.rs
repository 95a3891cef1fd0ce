//! Checks the key for external account binding, which cert-manager reads only once it registers.

use model::secret;

use crate::{ClusterOptions, Reading, Result, fail};

pub fn check(reading: &Reading, name: &str, key: &str, options: &ClusterOptions) -> Result<()> {
    let (namespace, stored) =
        (reading.namespace(), reading.secret(name).cloned().unwrap_or_default());
    let create = format!("kubectl create secret generic {name} -n {namespace}");
    // cert-manager takes base64url with no padding, and ignores nothing but line ends.
    let mut text = secret::entry(&stored, key).to_vec();
    text.retain(|byte| !b"\r\n".contains(byte));
    if text.is_empty() {
        let cause = format!("There is no Secret {namespace}/{name} with the entry {key}.");
        return Err(fail(cause, format!("Run `{create} --from-literal {key}=HMAC_KEY`.")));
    } else if is_base64url(&text) {
        return Ok(());
    }

    let cause = format!(
        "The entry {key} of Secret {namespace}/{name} is not in base64url without padding."
    );
    text.retain(|byte| !b"= \t".contains(byte));
    text.iter_mut().filter(|byte| b"+/".contains(byte)).for_each(|byte| *byte = b'-');
    if !is_base64url(&text) {
        return Err(fail(cause, "Put the HMAC key there as the CA gave it, and nothing else."));
    }
    // The key passes through pipes, so that it is neither shown nor kept in a shell's history.
    let template = format!(r#"'{{{{index .data "{key}" | base64decode}}}}'"#);
    let pipeline = [
        options.command(&format!(
            "kubectl get secret {name} -n {namespace} -o go-template={template}"
        )),
        r"tr -d '= \t\r\n' | tr '+/' '\055_'".to_owned(),
        options.command(&format!("{create} --from-file {key}=/dev/stdin --dry-run=client -o yaml")),
        options.command("kubectl apply --server-side --force-conflicts -f -"),
    ];
    Err(fail(cause, format!("This corrects it:\n  {}", pipeline.join(" | "))))
}

fn is_base64url(text: &[u8]) -> bool {
    text.len() % 4 != 1 && text.iter().copied().all(proxy_common::settings::is_base64url)
}
