//! Plans and refusals, from a cluster that is a list of literals.

mod kubeadm;
mod manifests;
mod order;
mod reading;
mod renew;
mod safeguard;
mod serve;
mod trust;
mod wait;
mod withdraw;

use clap::{FromArgMatches, Subcommand};
use k8s_openapi::ByteString;
use model::{Chain, Der, Problem, SAFEGUARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use serde_json::{Value, json};

use super::Command;
use crate::{
    Plan, Step, Write,
    kubeconfig::{Entry, Server},
    reading::Workstation,
    title,
    write::Change,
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
    is_out_of_reach: bool,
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
            is_out_of_reach: false,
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
        world.served[0] = Ok(world.reading("serve").chain().unwrap());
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

    fn plan(&self, line: &str) -> Result<Plan, Problem> {
        super::plan(&parse(line), &self.reading(line))
    }

    fn conclusion(&self, line: &str) -> Plan {
        super::conclusion(&parse(line), &self.reading(line)).unwrap()
    }

    fn preview(&self, writes: &[&Write]) -> Option<Change> {
        let stored = self.get(&title(&writes[0].object_ref));
        Change::new(writes, (!stored.is_null()).then(|| stored.clone()))
    }

    /// Makes the plan's writes, and gives a line for each, as in "create Issuer certs/api". The
    /// safeguard has tests of its own, and is left out.
    #[track_caller]
    fn run(&mut self, line: &str) -> Vec<String> {
        let steps = self.plan(line).unwrap().into_steps();
        steps.flat_map(|step| self.take(step)).filter(|write| !write.ends_with(SAFEGUARD)).collect()
    }

    fn take(&mut self, step: Step) -> Vec<String> {
        match step {
            Step::Write(write) => {
                let Some(change) = self.preview(&[&write]).filter(Change::is_needed) else {
                    return vec![];
                };
                let verb = if change.before.is_null() { "create" } else { "change" };
                self.put(&title(&change.object_ref), change.patch());
                vec![format!("{verb} {}", title(&change.object_ref))]
            }
            Step::Delete(object_ref) => {
                self.delete(&title(&object_ref));
                vec![format!("delete {}", title(&object_ref))]
            }
            Step::EditKubeconfig(entries) => {
                let edit = |new: Entry| {
                    let (line, mut old) =
                        (format!("edit {}", new.name), self.workstation.entries.iter_mut());
                    old.find(|old| old.name == new.name).unwrap().clone_from(&new);
                    line
                };
                entries.into_iter().map(edit).collect()
            }
            Step::Renew => vec!["renew".into()],
            _ => vec![],
        }
    }

    /// Gives the cause and the fix.
    #[track_caller]
    fn refuses(&self, line: &str, words: &str) -> String {
        let Problem { cause, fix, .. } = self.plan(line).unwrap_err();
        let refusal = format!("{cause}\nFix: {fix}");
        assert!(refusal.contains(words), "{refusal}");
        refusal
    }

    /// All that the plan tells and asks.
    #[track_caller]
    fn says(&self, line: &str) -> String {
        said(&self.plan(line).unwrap())
    }
}

impl Plan {
    fn into_steps(self) -> impl Iterator<Item = Step> {
        self.parts.into_iter().flat_map(|(_, steps)| steps).chain(self.closing)
    }
}

/// With no roots, it uses the system's.
fn entry(name: &str, host: &str, roots: &[Der]) -> Entry {
    let server = Server { name: host.into(), port: 6443 };
    let roots = (!roots.is_empty()).then(|| roots.to_vec());
    Entry { name: name.into(), server, roots, ..Entry::default() }
}

fn said(plan: &Plan) -> String {
    let lines = plan.steps().filter_map(|step| match step {
        Step::Say(text) | Step::Print(text) => Some(text.clone()),
        _ => None,
    });
    Vec::from_iter(plan.questions.iter().cloned().chain(lines)).join("\n")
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
