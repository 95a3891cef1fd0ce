//! Plans and refusals, from a cluster that is a list of literals.

mod kubeadm;
mod manifests;
mod order;
mod renew;
mod serve;
mod trust;
mod wait;
mod withdraw;

use clap::{FromArgMatches, Subcommand};
use cluster::{Query, Selection};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
        apps::v1::DaemonSet,
        core::v1::{ConfigMap, Node, Pod, Secret},
        networking::v1::{IngressClass, NetworkPolicy},
        rbac::v1::{ClusterRoleBinding, Role, RoleBinding},
    },
};
use model::{
    AcmeOrder, ApiServer, Certificate, CertificateRequest, Chain, Challenge, ClusterIssuer,
    ClusterOperator, Der, Handshake, Infrastructure, Issuer, ProxyObject, Route, SERVICE_NAME,
    Seen, decide::testing::NOW,
};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use serde_json::{Value, json};

use super::{
    Command,
    installation::{Installation, PARKED, Workstation},
    plan::{Plan, Step},
};
use crate::{
    ClusterOptions, ControlPlane, Error, Location, Objects,
    kubeconfig::{Entry, Server},
    title,
};

const HOST: &str = "api.example.com";
const LIST: &str = "change APIServer cluster";
const RECORD: &str = "change HTTP01Proxy proxy/default";
const ORDER: &str = "order --server https://ca.example/dir";
/// The first and the last year of a certificate. It is 2030.
const VALID: [i32; 2] = [2029, 2031];

struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn root(&self) -> Der {
        self.0.der().clone()
    }

    /// A certificate and its key, in PEM.
    fn issue(&self, names: &[&str], [first, last]: [i32; 2]) -> [String; 2] {
        let mut params = CertificateParams::new(model::strings(names)).unwrap();
        (params.not_before, params.not_after) =
            (date_time_ymd(first, 1, 1), date_time_ymd(last, 1, 1));
        let key = KeyPair::generate().unwrap();
        [params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }
}

struct World {
    objects: Vec<Value>,
    missing_kinds: Vec<&'static str>,
    namespace: &'static str,
    /// What the API presents for [`HOST`], for internal names, and for the parked name.
    served: [Result<Chain, String>; 3],
    workstation: Workstation,
    own_ca: Ca,
    public_ca: Ca,
}

impl World {
    /// With the chart and cert-manager, before the first order.
    fn kubernetes() -> Self {
        let (own_ca, public_ca) = (Ca::new("own"), Ca::new("public"));
        let own = Chain::from_pem(own_ca.issue(&[HOST], VALID)[0].as_bytes()).unwrap();
        let workstation = Workstation {
            entries: vec![Entry { is_current: true, ..entry("lab", HOST, &[own_ca.root()]) }],
            server: Server { name: HOST.into(), port: 6443 },
            system_roots: vec![public_ca.root()],
            ..Workstation::default()
        };
        let missing_kinds = vec!["APIServer", "Infrastructure", "Route"];
        let served = [(); 3].map(|()| Ok(own.clone()));
        let mut world = Self {
            objects: vec![],
            missing_kinds,
            namespace: "kube-system",
            served,
            workstation,
            own_ca,
            public_ca,
        };
        let operator = json!({"kind": "ServiceAccount", "name": "http01-proxy-operator", "namespace": "proxy"});
        world.put("ClusterRoleBinding http01-proxy-operator", json!({"subjects": [operator]}));
        world
    }

    fn openshift() -> Self {
        let mut world =
            Self { missing_kinds: vec![], namespace: "openshift-config", ..Self::kubernetes() };
        let vips = json!({"apiServerInternalIPs": ["192.0.2.1"], "ingressIPs": ["192.0.2.2"]});
        world.put("APIServer cluster", json!({"spec": {"audit": {"profile": "None"}}}));
        world.put(
            "Infrastructure cluster",
            json!({"status": {
                "apiServerURL": "https://api.example.com:6443",
                "apiServerInternalURI": "https://api-int.example.com:6443",
                "platformStatus": {"type": "BareMetal", "baremetal": vips},
            }}),
        );
        world
    }

    /// OpenShift after an order that has succeeded.
    fn ordered() -> Self {
        let mut world = Self::openshift();
        world.run(ORDER);
        world.fill("api-certificate", &[HOST], VALID);
        world.report("Certificate", json!([{"type": "Ready", "status": "True"}]));
        world
    }

    /// The same once the API serves the certificate.
    fn serving() -> Self {
        let mut world = Self::ordered();
        world.run("serve --update-kubeconfig");
        world.served[0] = Ok(world.found("serve").chain().unwrap());
        world
    }

    /// Merges these fields into an object, as in "Issuer certs/api", which need not exist.
    fn put(&mut self, title: &str, fields: Value) {
        if self.get(title).is_null() {
            let (kind, name) = title.split_once(' ').unwrap();
            let (namespace, name) =
                name.split_once('/').map_or((None, name), |(a, b)| (Some(a), b));
            self.objects
                .push(json!({"kind": kind, "metadata": {"namespace": namespace, "name": name}}));
        }
        json_patch::merge(
            self.objects.iter_mut().find(|object| title_of(object) == title).unwrap(),
            &fields,
        );
    }

    fn get(&self, title: &str) -> &Value {
        self.objects.iter().find(|object| title_of(object) == title).unwrap_or(&Value::Null)
    }

    fn delete(&mut self, title: &str) {
        assert!(!self.get(title).is_null(), "there is no {title}");
        self.objects.retain(|object| title_of(object) != title);
    }

    /// Sets the conditions of our Issuer or Certificate.
    fn report(&mut self, kind: &str, conditions: Value) {
        self.put(
            &format!("{kind} {}/api", self.namespace),
            json!({"status": {"conditions": conditions}}),
        );
    }

    /// Fills a Secret from the public CA.
    fn fill(&mut self, secret: &str, names: &[&str], years: [i32; 2]) {
        let [certificate, key] =
            self.public_ca.issue(names, years).map(|pem| ByteString(pem.into()));
        let data = json!({"data": {"tls.crt": certificate, "tls.key": key}});
        self.put(&format!("Secret {}/{secret}", self.namespace), data);
    }

    /// Sets the named certificates, each as its Secret and a name.
    fn list(&mut self, entries: &[(&str, &str)]) {
        let entry = |(secret, name): &(&str, &str)| json!({"names": [name], "servingCertificate": {"name": secret}});
        let list = Vec::from_iter(entries.iter().map(entry));
        self.put(
            "APIServer cluster",
            json!({"spec": {"servingCerts": {"namedCertificates": list}}}),
        );
    }

    fn read(&self, kinds: impl IntoIterator<Item = Selection>) -> Objects {
        let mut objects = Objects::default();
        for selection in kinds {
            let kind = selection.resource.kind.clone();
            let all =
                Seen::Found(self.objects.iter().filter(|it| it["kind"] == kind).cloned().collect());
            objects.insert(
                selection,
                if self.missing_kinds.contains(&&*kind) { Seen::KindNotServed } else { all },
            );
        }
        objects
    }

    fn found(&self, line: &str) -> Installation {
        macro_rules! kinds {
            ($($kind:ty),*) => { [$(Query::<$kind>::all().selection),*] };
        }
        let objects = self.read(kinds![
            AcmeOrder,
            ApiServer,
            Certificate,
            CertificateRequest,
            Challenge,
            ClusterIssuer,
            ClusterOperator,
            ClusterRoleBinding,
            ConfigMap,
            DaemonSet,
            Infrastructure,
            IngressClass,
            Issuer,
            ProxyObject,
            Secret,
            ValidatingAdmissionPolicy
        ]);
        let command = parse(line);
        let options: &ClusterOptions = &command.common().cluster;
        let location = Location::of(&objects, options);
        let handshake = |(host, index): (&str, usize)| Handshake {
            host: host.into(),
            result: self.served[index].clone(),
        };
        let around = self.read(kinds![ConfigMap, DaemonSet, Node, Pod, Role, RoleBinding]);
        Installation {
            control_plane: ControlPlane::new(around, self.namespace),
            handshakes: [(HOST, 0), ("api-int.example.com", 1), (SERVICE_NAME, 1), (PARKED, 2)]
                .map(handshake)
                .into(),
            helpers: self.read(kinds![
                NetworkPolicy,
                Role,
                RoleBinding,
                Route,
                ValidatingAdmissionPolicy,
                ValidatingAdmissionPolicyBinding
            ]),
            workstation: self.workstation.clone(),
            ..Installation::new(NOW.parse().unwrap(), location, objects).unwrap()
        }
    }

    fn plan(&self, line: &str) -> Result<Plan, Error> {
        let command = parse(line);
        super::plan(&command, &self.found(line))
    }

    /// Makes the plan's writes, and gives a line for each, as in "create Issuer certs/api".
    #[track_caller]
    fn run(&mut self, line: &str) -> Vec<String> {
        let mut writes = Vec::new();
        for step in self.plan(line).unwrap().steps {
            match step {
                Step::Apply(change) | Step::Record(change) if change.is_needed() => {
                    let verb = if change.before.is_some() { "change" } else { "create" };
                    writes.push(format!("{verb} {}", title(&change.at)));
                    self.put(&title(&change.at), change.manifest());
                }
                Step::Delete(at, _) => {
                    writes.push(format!("delete {}", title(&at)));
                    self.delete(&title(&at));
                }
                Step::EditKubeconfig(entries) => {
                    for new in entries {
                        writes.push(format!("edit {}", new.name));
                        let mut old = self.workstation.entries.iter_mut();
                        old.find(|old| old.name == new.name).unwrap().roots = new.roots;
                    }
                }
                Step::Renew => writes.push("renew".into()),
                _ => {}
            }
        }
        writes
    }

    /// Gives the cause and the fix.
    #[track_caller]
    fn refuses(&self, line: &str, words: &str) -> String {
        let refusal = self.plan(line).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
        refusal
    }

    /// All that the plan tells and asks.
    #[track_caller]
    fn says(&self, line: &str) -> String {
        said(&self.plan(line).unwrap())
    }
}

/// With no roots, it uses the system's.
fn entry(name: &str, host: &str, roots: &[Der]) -> Entry {
    let server = Server { name: host.into(), port: 6443 };
    let roots = (!roots.is_empty()).then(|| roots.to_vec());
    Entry { name: name.into(), server, roots, ..Entry::default() }
}

fn said(plan: &Plan) -> String {
    let lines = plan.steps.iter().filter_map(|step| match step {
        Step::Tell(text) | Step::Advise(text) | Step::Print(text) => Some(text.clone()),
        _ => None,
    });
    Vec::from_iter(plan.questions().into_iter().chain(lines)).join("\n")
}

fn title_of(object: &Value) -> String {
    let parts = ["namespace", "name"].map(|part| object["metadata"][part].as_str());
    format!(
        "{} {}",
        object["kind"].as_str().unwrap(),
        Vec::from_iter(parts.into_iter().flatten()).join("/")
    )
}

fn parse(line: &str) -> Command {
    let parser =
        Command::augment_subcommands(clap::Command::new("certificate").no_binary_name(true));
    Command::from_arg_matches(&parser.try_get_matches_from(line.split_whitespace()).unwrap())
        .unwrap()
}
