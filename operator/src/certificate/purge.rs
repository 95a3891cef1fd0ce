//! `certificate withdraw --purge`: deletes what `order` made, as far as that is safe.
//!
//! The Secrets stay. A CAA record may name the account, and an API server that restarts with an
//! earlier revision of its settings fails without the certificate.

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{ResourceExt, api::DeleteParams};
use serde_json::Value;

use super::{
    change::{is_ours, title},
    failure::Failure,
    order::{objects, reservation},
    progress::{Progress, detail},
    session::Session,
    setup::Setup,
};
use crate::{
    api::{ManagementState, Spec},
    cluster::Query,
    kinds::openshift::Route,
    names,
};

pub struct Purge {
    /// As they are stored, in the order of their deletion.
    objects: Vec<Value>,
    /// cert-manager can be set to make a Secret go with its Certificate.
    secret_has_owner: bool,
    kept: Vec<String>,
}

impl Purge {
    pub async fn plan(session: &Session, setup: &Setup) -> Result<Self, Failure> {
        let home = &setup.namespace;
        let mut kept = vec![format!("{} and the ACME account's key stay.", setup.secret_title())];
        let mut helpers = vec![objects::solver_policy(home)];

        let daemon_sets = session.cluster.list(&Query::<DaemonSet>::named(names::DAEMON_SET)).await;
        let is_removed = |spec: &Spec| spec.management_state == ManagementState::Removed;
        let agents_run = daemon_sets.known()?.is_some_and(|found| !found.is_empty())
            || setup.proxy.as_ref().is_some_and(|proxy| !proxy.spec.as_ref().is_ok_and(is_removed));
        if agents_run {
            kept.push(
                "The name stays reserved while agents run. To release it, delete the HTTP01Proxy \
                 and run this command again."
                    .to_owned(),
            );
        } else {
            helpers.extend(objects::challenge_role(home, ""));
            helpers.extend(reservation::all_policies());
            let routes = session.cluster.list(&Query::<Route>::all().within(home)).await;
            let names = routes.known()?.into_iter().flatten().map(ResourceExt::name_any);
            helpers.extend(names.map(|name| reservation::route_object(home, &name)));
        }

        let mut found = Vec::new();
        for object in objects::certificate_and_issuer(home) {
            found.extend(session.stored(&object).await?);
        }
        for object in helpers {
            found.extend(session.stored(&object).await?.filter(is_ours));
        }
        let secret_has_owner =
            setup.secret.as_ref().is_some_and(|it| !it.owner_references().is_empty());
        Ok(Self { objects: found, secret_has_owner, kept })
    }

    pub fn concerns(&self) -> impl Iterator<Item = String> {
        let foreign = self.objects.iter().filter(|object| !is_ours(object));
        foreign
            .map(|it| format!("{} was not made by this command, and will be deleted.", title(it)))
    }

    pub async fn run(self, session: &Session, progress: &mut Progress) -> Result<(), Failure> {
        progress.step("Delete the Certificate and the Issuer");
        for object in &self.objects {
            if progress.dry_run {
                detail(format_args!("{} would be deleted.", title(object)));
                continue;
            }
            let params = match self.secret_has_owner && object["kind"] == "Certificate" {
                true => DeleteParams::orphan(),
                false => DeleteParams::background(),
            };
            session.cluster.delete_json(object, &params).await?;
            detail(format_args!("{} is deleted.", title(object)));
        }
        self.kept.into_iter().for_each(detail);
        Ok(())
    }
}
