//! The flags that the commands share.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use model::{Problem, word};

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

    pub fn qualified(&self, Problem { reason, cause, fix }: Problem) -> Problem {
        reason.problem(self.qualify(&cause), self.qualify(&fix))
    }
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub cluster: ClusterOptions,

    /// How long to wait in all, as in 90s or 10m; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration)]
    pub timeout: Duration,

    /// Answer yes to every question
    #[arg(long, short)]
    pub yes: bool,

    /// Write nothing, and print the objects as YAML for `kubectl apply` or for git
    #[arg(long)]
    pub dry_run: bool,
}

impl Common {
    pub fn waits(&self) -> bool {
        !self.dry_run && !self.timeout.is_zero()
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let seconds = text.parse().map(Duration::from_secs);
    seconds.or_else(|_| humantime::parse_duration(&text)).map_err(|_| "write it as 90s, 10m or 1h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_people_type_it() {
        for text in ["90", "90s", " 1m30s ", "1M 30S", "1.5m"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        assert!(duration("-1").is_err() && duration("soon").is_err());
    }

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
