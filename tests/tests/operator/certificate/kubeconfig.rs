//! Kubeconfigs and chains as people have them. After `serve`, the real kubectl must get in.

use std::{env, fs};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use proxy_lab::cluster::openshift_api::CONFIG_NAMESPACE;

use super::{Desk, SERVE, VALID};
use crate::Lab;

const CA_FILE: &str = "certificate-authority: ca.pem";

#[test]
fn whatever_the_files_hold_kubectl_gets_in_after_serve() -> Result<()> {
    let mut desk = Desk::before_serve(Lab::new()?)?;
    // The first case has the API serve our Secret. The others find it so, and are locked out.
    desk.run_each(
        &[
            ("several entries", several_entries),
            ("wrapped or empty data", wrapped_or_empty_data),
            ("a client certificate", client_certificate),
            ("other shapes", other_shapes),
            ("root's group", roots_group),
            ("files run together", files_run_together),
            ("a lock", lock),
            ("a mounted file", mounted_file),
            ("a whole chain", whole_chain),
            ("an expired root", expired_root),
            ("a cross-signed root", cross_signed_root),
            ("SHA-512", sha_512),
        ],
        Desk::start_afresh,
    )
}

/// Runs `serve` with these roots, and gives the CAs that it has added.
fn serve(desk: &Desk, roots: &[&str]) -> Result<String> {
    desk.write("root.pem", &roots.concat())?;
    desk.run(SERVE)?.success("The CAs have changed")?;
    desk.gets_in("")?;
    Ok(desk.listed()?.replace(&desk.read("ca.pem")?, ""))
}

fn several_entries(desk: &mut Desk) -> Result<()> {
    desk.store_chain("accounts", &[])?;
    let original = desk.read("config")?;
    desk.administrator.shell("oc project default")?.success("")?;
    let entries = desk.administrator.kubectl("config get-clusters")?;
    ensure!(entries.contains("api-cluster-example:6443"), "oc has added no entry:\n{entries}");
    let files = [
        ("second", CA_FILE),
        ("careless", "insecure-skip-tls-verify: true"),
        ("public", "certificate-authority: root.pem"),
    ];
    for (name, authority) in files {
        desk.write(name, &original.replace("lab", name).replace(CA_FILE, authority))?;
    }
    let names = ["config", "second", "careless", "public"];
    desk.administrator.kubeconfigs = env::join_paths(names.map(|it| desk.administrator.path(it)))?;
    let untouched = [desk.read("careless")?, desk.read("public")?];

    desk.roll_out(SERVE)?.success("The API serves the certificate")?;
    for flags in ["", "--context admin", "--kubeconfig second", "--kubeconfig public"] {
        desk.gets_in(flags)?;
    }
    ensure!([desk.read("careless")?, desk.read("public")?] == untouched, "it changed too much");

    let published = desk.lab.control_plane.path("ca.pem");
    let file = format!("-n {CONFIG_NAMESPACE} --from-file ca.crt={}", published.display());
    desk.lab.kubectl.run(&format!("create configmap kube-root-ca.crt {file}"))?;
    desk.refuses("withdraw --yes", "cluster public in")?;
    desk.roll_out("withdraw --yes --update-kubeconfig")?.success("no longer serves")?;
    desk.gets_in("--kubeconfig public")?;
    desk.roll_out(SERVE)?.success("The CAs have changed")?;
    desk.roll_out(SERVE)?.success("It needs no further CA").map(drop)
}

fn wrapped_or_empty_data(desk: &mut Desk) -> Result<()> {
    let wrapped = desk.administrator.shell("base64 -w 76 ca.pem | sed 's/^/      /'")?.stdout;
    let original = desk.read("config")?;
    for authority in [
        format!("certificate-authority-data: |\n{}", wrapped.trim_end()),
        format!("certificate-authority-data: ''\n    {CA_FILE}"),
        format!("certificate-authority: ''\n    certificate-authority-data: |\n{wrapped}"),
    ] {
        desk.write("config", &original.replace(CA_FILE, &authority))?;
        desk.gets_in("--tls-server-name api-int.cluster.example")?;
        serve(desk, &[&desk.read("root.pem")?])?;
    }
    Ok(())
}

fn client_certificate(desk: &mut Desk) -> Result<()> {
    let original = desk.read("config")?;
    let log_in = |flags| {
        let (certificate, key) = desk.lab.control_plane.pki().client(flags)?;
        let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        let user = format!("client-certificate-data: {certificate}, client-key-data: {key}");
        desk.write("config", &original.replace("token: admin", &user))?;
        desk.administrator.kubectl("get nodes --tls-server-name api-int.cluster.example")
    };
    log_in("")?;
    desk.refuses(SERVE, "X.509 version 1")?;
    log_in("-addext extendedKeyUsage=clientAuth")?;
    serve(desk, &[&desk.read("root.pem")?]).map(drop)
}

fn other_shapes(desk: &mut Desk) -> Result<()> {
    let original = desk.read("config")?;
    let with = |list: &str, entries: &str| original.replace(list, &format!("{list}{entries}"));
    let contexts = "- {name: a, context: {user: admin}}\n- {name: b, context: null}\n- {context: {cluster: null}}\n";
    let users = "- {name: a, user: {auth-provider: {name: oidc, config: {id-token: null}}}}\n\
                 - {name: b, user: {exec: {command: c, env: null, provideClusterInfo: null}}}\n- {name: c, user: null}\n";
    let clusters =
        "- {name: a, cluster: null}\n- {name: b, cluster: {server: null, extensions: null}}\n";
    for config in [
        with("contexts:\n", contexts),
        with("users:\n", users),
        with("clusters:\n", clusters) + "preferences:\n",
    ] {
        desk.write("config", &config)?;
        desk.gets_in("--tls-server-name api-int.cluster.example")?;
        serve(desk, &[&desk.read("root.pem")?])?;
    }
    desk.write("config", &with("users:\n", "- {name: odd, user: {token: [s3cret]}}\n"))?;
    let said = desk.refuses(SERVE, "/config, a field of user odd")?.stderr;
    ensure!(!said.contains("s3cret"), "{said}");
    Ok(())
}

/// As after `sudo cp` and `sudo chown $USER`.
fn roots_group(desk: &mut Desk) -> Result<()> {
    let program = desk.administrator.program.display();
    let user = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let script = format!(
        "touch /run/ours; mount --bind {program} /run/ours; chown -R 65534 .; chmod 640 config
        {user} kubectl config set-context --current --namespace default
        {user} /run/ours certificate {SERVE}; stat -c '%n %u %g %a' config config.backup-1"
    );
    let files = desk.administrator.shell(&script)?.success("The CAs have changed")?.stdout;
    ensure!(files.ends_with("config 65534 0 640\nconfig.backup-1 65534 65534 600\n"), "{files}");
    desk.gets_in("")
}

fn files_run_together(desk: &mut Desk) -> Result<()> {
    serve(desk, &[desk.read("ca.pem")?.trim_end(), &desk.read("root.pem")?]).map(drop)
}

fn lock(desk: &mut Desk) -> Result<()> {
    desk.write("config.lock", "")?;
    let refusal = desk.administrator.shell("kubectl config use-context guest")?;
    ensure!(refusal.stderr.contains("config.lock"), "kubectl has another lock: {refusal:?}");
    desk.refuses(SERVE, "config.lock")?;
    fs::remove_file(desk.administrator.path("config.lock"))?;
    serve(desk, &[&desk.read("root.pem")?])?;
    desk.administrator.kubectl("config use-context guest").map(drop)
}

fn mounted_file(desk: &mut Desk) -> Result<()> {
    let serve = |mode| {
        desk.administrator
            .shell(&format!("mount --bind -o {mode} config config; $certificate {SERVE}"))
    };
    let before = desk.state()?;
    serve("ro")?.failure("Cannot update")?;
    ensure!(desk.state()? == before, "it has left something behind");
    serve("rw")?.success("config.backup-1")?;
    desk.gets_in("")
}

/// A new root, and the certificate of a new CA below it.
fn two_levels(desk: &Desk, root: &str, lower: &str) -> Result<[String; 2]> {
    let pki = desk.lab.control_plane.pki();
    pki.authority(lower)?;
    Ok([pki.authority(root)?, pki.certify(lower, root, VALID, "sha256")?])
}

fn whole_chain(desk: &mut Desk) -> Result<()> {
    let [root, lower] = two_levels(desk, "root", "r1")?;
    let twin = desk.lab.control_plane.pki().certify("root", "root", VALID, "sha384")?;
    let leaf = desk.renew("r1", &[&lower])?;
    let added = serve(desk, &[&leaf, &lower, &root, &desk.read("root.pem")?, &twin])?;
    ensure!(added == [lower.clone(), root, twin].concat(), "it added:\n{added}");
    desk.renew("r1", &[&lower])?;
    desk.gets_in("")
}

fn expired_root(desk: &mut Desk) -> Result<()> {
    let [root, lower] = two_levels(desk, "root", "r1")?;
    let pki = desk.lab.control_plane.pki();
    pki.authority("ancient")?;
    let expired = pki.certify("ancient", "ancient", ["-90days", "-1day"], "sha256")?;
    let crossed = pki.certify("root", "ancient", VALID, "sha256")?;
    desk.renew("r1", &[&lower, &crossed])?;
    ensure!(!serve(desk, &[&expired, &root])?.contains(&expired), "it added the expired root");
    desk.start_afresh()?;
    desk.write("root.pem", &expired)?;
    desk.refuses(SERVE, "the root CN=ancient, which has expired").map(drop)
}

fn cross_signed_root(desk: &mut Desk) -> Result<()> {
    let [_, lower] = two_levels(desk, "new", "r1")?;
    let pki = desk.lab.control_plane.pki();
    let (old, crossed) = (pki.authority("old")?, pki.certify("new", "old", VALID, "sha256")?);
    pki.authority("r2")?;
    let next = pki.certify("r2", "new", VALID, "sha256")?;
    desk.renew("r1", &[&lower, &crossed])?;
    serve(desk, &[&old])?;
    desk.renew("r2", &[&next])?;
    desk.gets_in("")
}

fn sha_512(desk: &mut Desk) -> Result<()> {
    let [root, _] = two_levels(desk, "root", "r1")?;
    let lower = desk.lab.control_plane.pki().certify("r1", "root", VALID, "sha512")?;
    desk.renew("r1", &[&lower])?;
    desk.write("root.pem", &root)?;
    desk.gets_in("--certificate-authority root.pem")?;
    desk.refuses(SERVE, "ecdsa-with-SHA512")?;
    desk.write("ca.pem", &root)?;
    desk.refuses("withdraw --yes", "ECDSA with SHA-512").map(drop)
}
