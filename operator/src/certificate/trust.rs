//! Keeps the current kubeconfig trusting the API when the API's certificate changes.

use std::{fs, path::Path};

use super::{
    failure::Failure,
    kubeconfig::Edit,
    progress::{Progress, detail},
    session::Session,
};
use crate::{
    cli::certificate::Trust,
    x509::{self, Chain, Der},
};

/// An edit of the kubeconfig that must be made before the API changes its certificate.
pub struct Update {
    edit: Edit,
    roots: Vec<Der>,
}

/// The certificates in the file that `flag` names, or none if it was not given.
pub fn read_pem(flag: &str, file: Option<&Path>) -> Result<Vec<Der>, Failure> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let pem = fs::read(file).map_err(|error| error.to_string());
    pem.and_then(|pem| x509::certificates(&pem).map_err(|error| error.to_string())).map_err(|why| {
        let fix = "Give a file of certificates that each begin with -----BEGIN CERTIFICATE-----.";
        Failure::new(format!("Cannot use {flag} {}: {why}.", file.display()), fix)
    })
}

pub fn system_roots() -> Vec<Der> {
    rustls_native_certs::load_native_certs().certs
}

/// Decides what the kubeconfig needs in order to trust `next`, whose root should be among
/// `candidates`. Refuses if it needs a change that was not asked for, or cannot be made.
pub async fn plan(
    session: &Session,
    next: &Chain,
    candidates: Vec<Der>,
    options: &Trust,
) -> Result<Option<Update>, Failure> {
    let kubeconfig = &session.kubeconfig;
    let listed = kubeconfig.config.root_cert.as_ref();
    let mut roots =
        listed.map_or_else(system_roots, |it| it.iter().cloned().map(Der::from).collect());
    if kubeconfig.config.accept_invalid_certs || roots.iter().any(|root| next.leads_to(root)) {
        return Ok(None);
    }

    let cause = format!(
        "The current kubeconfig would stop trusting the API, whose next certificate is from {}.",
        next.issuer()
    );
    let Some(root) = candidates.into_iter().find(|root| next.leads_to(root)) else {
        let fix = match &options.roots {
            Some(file) => {
                format!("{} does not hold that CA's root. Give one that does.", file.display())
            }
            None => {
                "Add --update-kubeconfig, and give that CA's root with --roots FILE.".to_owned()
            }
        };
        return Err(Failure::new(cause, fix));
    };
    if !options.update_kubeconfig {
        return Err(Failure::new(
            cause,
            "Add --update-kubeconfig, which adds that CA's root to it.",
        ));
    }
    if listed.is_none() {
        // A kubeconfig that lists a CA no longer uses the system's, so it must list today's too.
        let present = session.served(&kubeconfig.server_name()).await?;
        roots.retain(|root| present.leads_to(root));
    }
    roots.push(root);
    Ok(Some(Update { edit: Edit::prepare(&kubeconfig.files, &kubeconfig.cluster, &roots)?, roots }))
}

pub fn apply(
    update: Option<Update>,
    session: &mut Session,
    progress: &mut Progress,
) -> Result<(), Failure> {
    progress.step("Keep the current kubeconfig trusting the API");
    let Some(Update { edit, roots }) = update else {
        detail("It needs no change.");
        return Ok(());
    };
    let file = edit.path.display();
    if progress.dry_run {
        detail(format_args!("The root would be added to {file}. Do that before you apply this."));
        return Ok(());
    }
    let backup = edit.write()?;
    detail(format_args!("The root is added to {file}. Its backup is {}.", backup.display()));
    session.trust(&roots)
}
