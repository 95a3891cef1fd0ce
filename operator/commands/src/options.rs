//! The flags that say which cluster a command works with, and where in it.

use std::path::PathBuf;

use clap::Args;
use model::word;

#[derive(Args, Default)]
pub struct ClusterOptions {
    /// The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The context to use, in place of the current one
    #[arg(long)]
    pub context: Option<String>,

    /// The namespace of the HTTP01Proxy; it is found if this is left out
    #[arg(long, short, value_parser = word)]
    pub namespace: Option<String>,

    /// The namespace of the API's Certificate; it is found if this is left out. A first order uses
    /// openshift-config on OpenShift, and kube-system elsewhere
    #[arg(long, value_name = "NAMESPACE", value_parser = word)]
    pub certificate_namespace: Option<String>,
}

impl ClusterOptions {
    /// A command line for the user to run, with the flags that make it act on the same cluster.
    pub fn command(&self, line: &str) -> String {
        let flags = [
            ("kubeconfig", self.kubeconfig.as_ref().map(|file| file.display().to_string())),
            ("context", self.context.clone()),
            ("namespace", self.namespace.clone()),
            ("certificate-namespace", self.certificate_namespace.clone()),
        ];
        let known_flags = match line.split(' ').next() {
            Some("proxy-operator") => &flags[..],
            Some("kubectl" | "oc" | "cmctl") => &flags[..2],
            _ => &[],
        };
        let given = known_flags.iter().filter_map(|(flag, value)| {
            Some(format!(" --{flag} {}", shlex::try_quote(value.as_ref()?).ok()?))
        });
        format!("{line}{}", String::from_iter(given))
    }

    /// Does [`Self::command`] for each command that a message has in backquotes.
    pub fn qualify(&self, message: &str) -> String {
        let parts = message.split('`').zip([false, true].into_iter().cycle());
        let parts =
            parts.map(|(part, is_quoted)| if is_quoted { self.command(part) } else { part.into() });
        Vec::from_iter(parts).join("`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_command_acts_on_the_same_cluster() {
        let options = ClusterOptions {
            kubeconfig: Some("my config".into()),
            certificate_namespace: Some("certs".into()),
            ..ClusterOptions::default()
        };
        let message =
            "Run `proxy-operator check`, `oc get routes` or `nft list ruleset`, as oc says.";
        assert_eq!(
            options.qualify(message),
            "Run `proxy-operator check --kubeconfig 'my config' --certificate-namespace certs`, \
             `oc get routes --kubeconfig 'my config'` or `nft list ruleset`, as oc says."
        );
        assert_eq!(ClusterOptions::default().qualify(message), message);
    }
}
