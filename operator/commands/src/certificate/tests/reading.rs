//! What a command would read from a [`World`].

use cluster::{Object, Query, Selection};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::DynamicObject};
use model::{
    Handshake, OPERATOR, Reason, SAFEGUARD, SERVICE_NAME, Seen, Snapshot,
    decide::{
        copier,
        testing::{NOW, from_json},
    },
};
use serde_json::Value;

use super::{HOST, World, parse};
use crate::{
    ControlPlane, Reading,
    control_plane::{Copiers, copiers},
    reading::{CertManager, Issuance, Location, Monitoring, PARKED, Surroundings, helpers},
    reservation::{Claims, acme},
    write::is_ours,
};

impl World {
    fn all<K: Object<DynamicType = ()>>(&self, namespace: Option<&str>) -> Seen<Vec<K>> {
        let kind = K::kind(&());
        if self.missing_kinds.contains(&&*kind) {
            return Seen::KindNotServed;
        }
        let is_wanted = |object: &&Value| {
            object["kind"] == *kind
                && namespace.is_none_or(|namespace| object["metadata"]["namespace"] == namespace)
        };
        let parse = |object: &Value| {
            let mut object = object.clone();
            object["apiVersion"] = K::api_version(&()).into();
            from_json(object)
        };
        Seen::Found(self.objects.iter().filter(is_wanted).map(parse).collect())
    }

    fn one<K: Object<DynamicType = ()>>(&self, namespace: Option<&str>, name: &str) -> Seen<K> {
        self.all::<K>(namespace)
            .and_then(|all| all.into_iter().find(|one| one.name_any() == name).into())
    }

    /// Where the matching objects of these kinds are.
    fn places(&self, kinds: &[Selection], keep: impl Fn(&DynamicObject) -> bool) -> Vec<Selection> {
        let mut places = Vec::new();
        for kind in kinds {
            let all = self.objects.iter().filter(|object| object["kind"] == *kind.resource.kind);
            for object in all.map(|object| from_json(object.clone())).filter(&keep) {
                let within = Selection { namespace: object.namespace(), ..kind.clone() };
                places.push(Query::of(within).name(&object.name_any()).selection);
            }
        }
        places
    }

    pub(super) fn reading(&self, line: &str) -> Reading {
        let command = parse(line);
        let (options, is_openshift) =
            (&command.common().cluster, !self.missing_kinds.contains(&"APIServer"));
        let proxy = self.one(None, "default");
        let reserving = self.one(None, acme::POLICY);
        let location = Location {
            operator_namespace: Location::of_operator(options, self.one(None, OPERATOR).found()),
            certificate_namespace: Location::of_certificate(
                options,
                proxy.found(),
                is_openshift,
                reserving.found(),
            ),
            is_openshift,
            error: None,
        };
        let home = Some(location.namespace_to_write());
        let handshake = |(host, index): (&str, usize)| Handshake {
            host: host.into(),
            result: if self.is_out_of_reach {
                Err(String::new())
            } else {
                self.served[index].clone()
            },
        };
        let secrets = self.all::<Secret>(home).items().to_vec().into_iter();
        Reading {
            snapshot: Snapshot {
                now: NOW.parse().unwrap(),
                proxy,
                infrastructure: self.one(None, "cluster"),
                ..Snapshot::default()
            },
            issuance: Issuance {
                certificate: self.one(home, "api"),
                issuers: self.all(home),
                requests: self.all(home),
                orders: self.all(home),
                challenges: self.all(home),
                solver_pods: self.all(home),
            },
            secrets: secrets.map(|secret| (secret.name_any(), Seen::Found(secret))).collect(),
            root_bundle: self.one(home, "kube-root-ca.crt"),
            safeguard: self.one(None, SAFEGUARD),
            safeguard_binding: self.one(None, SAFEGUARD),
            api_server: self.one(None, "cluster"),
            api_server_operator: self.one(None, "kube-apiserver"),
            control_plane: self.control_plane(),
            surroundings: self.surroundings(),
            handshakes: [(HOST, 0), ("api-int.example.com", 1), (SERVICE_NAME, 1), (PARKED, 2)]
                .map(handshake)
                .into(),
            no_handshakes: self
                .is_out_of_reach
                .then(|| Reason::OutOfReach.problem("It cannot be seen from here.", "")),
            workstation: self.workstation.clone(),
            location,
            ..Reading::default()
        }
    }

    fn control_plane(&self) -> ControlPlane {
        let (stored, pods) = (self.one(Some("kube-system"), "kubeadm-config"), self.all(None));
        let grants = self.places(&copiers::grant_kinds(), |object| {
            is_ours(&object.metadata) && object.name_any() == copier::NAME
        });
        let mut control_plane =
            ControlPlane::new(self.all(None).items(), stored.found(), pods.items(), &[]);
        control_plane.copiers =
            Copiers::new(self.all(None).items(), pods.items(), grants, self.namespace);
        control_plane
    }

    fn surroundings(&self) -> Surroundings {
        Surroundings {
            claims: Claims {
                routes: self.all(None),
                policies: self.all(None),
                bindings: self.all(None),
                ..Claims::default()
            },
            certificates: self.all(None),
            proxies: self.all(None),
            helpers: Seen::Found(self.places(&helpers::kinds(self.namespace), helpers::is_one)),
            certificate_namespace: self.one(None, self.namespace),
            ingress_classes: self.all(None),
            cert_manager: CertManager { cluster_issuers: self.all(None), ..CertManager::default() },
            monitoring: Monitoring {
                operator_namespace: self.one(None, "proxy"),
                alert_rules: self.one(None, OPERATOR),
                user_workload_prometheus: self.one(None, "prometheus-user-workload"),
            },
            ..Surroundings::default()
        }
    }
}
