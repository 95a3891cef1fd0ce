//! Kubeconfigs and chains as people have them. After `serve`, the real kubectl must get in.

use std::{env, fs};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use proxy_lab::cluster::openshift_api::CONFIG_NAMESPACE;

use super::{SERVE, Setup, VALID};
use crate::Lab;

const CA_FILE: &str = "certificate-authority: ca.pem";

#[test]
fn whatever_the_files_hold_kubectl_gets_in_after_serve() -> Result<()> {
    let mut setup = Setup::before_serve(Lab::new()?)?;
    // The first case has the API serve our Secret. The others find it so, and are locked out.
    setup.run_each(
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
        Setup::start_afresh,
    )
}

/// Runs `serve` with these roots, and gives the CAs that it has added.
fn serve(setup: &Setup, roots: &[&str]) -> Result<String> {
    setup.write("root.pem", &roots.concat())?;
    setup.run(SERVE)?.success("The CAs have changed")?;
    setup.gets_in("")?;
    Ok(setup.listed()?.replace(&setup.read("ca.pem")?, ""))
}

fn several_entries(setup: &mut Setup) -> Result<()> {
    setup.store_chain("accounts", &[])?;
    let original = setup.read("config")?;
    setup.administrator.shell("oc project default")?.success("")?;
    let entries = setup.administrator.kubectl("config get-clusters")?;
    ensure!(entries.contains("api-cluster-example:6443"), "oc has added no entry:\n{entries}");
    let files = [
        ("second", CA_FILE),
        ("careless", "insecure-skip-tls-verify: true"),
        ("public", "certificate-authority: root.pem"),
    ];
    for (name, authority) in files {
        setup.write(name, &original.replace("lab", name).replace(CA_FILE, authority))?;
    }
    let names = ["config", "second", "careless", "public"];
    setup.administrator.kubeconfigs =
        env::join_paths(names.map(|it| setup.administrator.path(it)))?;
    let untouched = [setup.read("careless")?, setup.read("public")?];

    setup.roll_out(SERVE)?.success("The API serves the certificate")?;
    for flags in ["", "--context admin", "--kubeconfig second", "--kubeconfig public"] {
        setup.gets_in(flags)?;
    }
    ensure!([setup.read("careless")?, setup.read("public")?] == untouched, "it changed too much");

    let published = setup.lab.control_plane.path("ca.pem");
    let file = format!("-n {CONFIG_NAMESPACE} --from-file ca.crt={}", published.display());
    setup.lab.kubectl.run(&format!("create configmap kube-root-ca.crt {file}"))?;
    setup.refuses("withdraw --yes", "cluster public in")?;
    setup.roll_out("withdraw --yes --update-kubeconfig")?.success("no longer serves")?;
    setup.gets_in("--kubeconfig public")?;
    setup.roll_out(SERVE)?.success("The CAs have changed")?;
    setup.roll_out(SERVE)?.success("It needs no further CA").map(drop)
}

fn wrapped_or_empty_data(setup: &mut Setup) -> Result<()> {
    let wrapped = setup.administrator.shell("base64 -w 76 ca.pem | sed 's/^/      /'")?.stdout;
    let original = setup.read("config")?;
    for authority in [
        format!("certificate-authority-data: |\n{}", wrapped.trim_end()),
        format!("certificate-authority-data: ''\n    {CA_FILE}"),
        format!("certificate-authority: ''\n    certificate-authority-data: |\n{wrapped}"),
    ] {
        setup.write("config", &original.replace(CA_FILE, &authority))?;
        setup.gets_in("--tls-server-name api-int.cluster.example")?;
        serve(setup, &[&setup.read("root.pem")?])?;
    }
    Ok(())
}

fn client_certificate(setup: &mut Setup) -> Result<()> {
    let original = setup.read("config")?;
    let log_in = |flags| {
        let (certificate, key) = setup.lab.control_plane.pki().client(flags)?;
        let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        let user = format!("client-certificate-data: {certificate}, client-key-data: {key}");
        setup.write("config", &original.replace("token: admin", &user))?;
        setup.administrator.kubectl("get nodes --tls-server-name api-int.cluster.example")
    };
    log_in("")?;
    setup.refuses(SERVE, "X.509 version 1")?;
    log_in("-addext extendedKeyUsage=clientAuth")?;
    serve(setup, &[&setup.read("root.pem")?]).map(drop)
}

fn other_shapes(setup: &mut Setup) -> Result<()> {
    let original = setup.read("config")?;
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
        setup.write("config", &config)?;
        setup.gets_in("--tls-server-name api-int.cluster.example")?;
        serve(setup, &[&setup.read("root.pem")?])?;
    }
    setup.write("config", &with("users:\n", "- {name: odd, user: {token: [s3cret]}}\n"))?;
    let said = setup.refuses(SERVE, "/config, a field of user odd")?.stderr;
    ensure!(!said.contains("s3cret"), "{said}");
    Ok(())
}

/// As after `sudo cp` and `sudo chown $USER`.
fn roots_group(setup: &mut Setup) -> Result<()> {
    let program = setup.administrator.program.display();
    let user = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let script = format!(
        "touch /run/ours; mount --bind {program} /run/ours; chown -R 65534 .; chmod 640 config
        {user} kubectl config set-context --current --namespace default
        {user} /run/ours certificate {SERVE}; stat -c '%n %u %g %a' config config.backup-1"
    );
    let files = setup.administrator.shell(&script)?.success("The CAs have changed")?.stdout;
    ensure!(files.ends_with("config 65534 0 640\nconfig.backup-1 65534 65534 600\n"), "{files}");
    setup.gets_in("")
}

fn files_run_together(setup: &mut Setup) -> Result<()> {
    serve(setup, &[setup.read("ca.pem")?.trim_end(), &setup.read("root.pem")?]).map(drop)
}

fn lock(setup: &mut Setup) -> Result<()> {
    setup.write("config.lock", "")?;
    let refusal = setup.administrator.shell("kubectl config use-context guest")?;
    ensure!(refusal.stderr.contains("config.lock"), "kubectl has another lock: {refusal:?}");
    setup.refuses(SERVE, "config.lock")?;
    fs::remove_file(setup.administrator.path("config.lock"))?;
    serve(setup, &[&setup.read("root.pem")?])?;
    setup.administrator.kubectl("config use-context guest").map(drop)
}

fn mounted_file(setup: &mut Setup) -> Result<()> {
    let serve = |mode| {
        setup
            .administrator
            .shell(&format!("mount --bind -o {mode} config config; $certificate {SERVE}"))
    };
    let before = setup.state()?;
    serve("ro")?.failure("Cannot update")?;
    ensure!(setup.state()? == before, "it has left something behind");
    serve("rw")?.success("config.backup-1")?;
    setup.gets_in("")
}

/// A new root, and the certificate of a new CA below it.
fn two_levels(setup: &Setup, root: &str, lower: &str) -> Result<[String; 2]> {
    let pki = setup.lab.control_plane.pki();
    pki.authority(lower)?;
    Ok([pki.authority(root)?, pki.certify(lower, root, VALID, "sha256")?])
}

fn whole_chain(setup: &mut Setup) -> Result<()> {
    let [root, lower] = two_levels(setup, "root", "r1")?;
    let twin = setup.lab.control_plane.pki().certify("root", "root", VALID, "sha384")?;
    let leaf = setup.renew("r1", &[&lower])?;
    let added = serve(setup, &[&leaf, &lower, &root, &setup.read("root.pem")?, &twin])?;
    ensure!(added == [lower.clone(), root, twin].concat(), "it added:\n{added}");
    setup.renew("r1", &[&lower])?;
    setup.gets_in("")
}

fn expired_root(setup: &mut Setup) -> Result<()> {
    let [root, lower] = two_levels(setup, "root", "r1")?;
    let pki = setup.lab.control_plane.pki();
    pki.authority("ancient")?;
    let expired = pki.certify("ancient", "ancient", ["-90days", "-1day"], "sha256")?;
    let crossed = pki.certify("root", "ancient", VALID, "sha256")?;
    setup.renew("r1", &[&lower, &crossed])?;
    ensure!(!serve(setup, &[&expired, &root])?.contains(&expired), "it added the expired root");
    setup.start_afresh()?;
    setup.write("root.pem", &expired)?;
    setup.refuses(SERVE, "the root CN=ancient, which has expired").map(drop)
}

fn cross_signed_root(setup: &mut Setup) -> Result<()> {
    let [_, lower] = two_levels(setup, "new", "r1")?;
    let pki = setup.lab.control_plane.pki();
    let (old, crossed) = (pki.authority("old")?, pki.certify("new", "old", VALID, "sha256")?);
    pki.authority("r2")?;
    let next = pki.certify("r2", "new", VALID, "sha256")?;
    setup.renew("r1", &[&lower, &crossed])?;
    serve(setup, &[&old])?;
    setup.renew("r2", &[&next])?;
    setup.gets_in("")
}

fn sha_512(setup: &mut Setup) -> Result<()> {
    let [root, _] = two_levels(setup, "root", "r1")?;
    let lower = setup.lab.control_plane.pki().certify("r1", "root", VALID, "sha512")?;
    setup.renew("r1", &[&lower])?;
    setup.write("root.pem", &root)?;
    setup.gets_in("--certificate-authority root.pem")?;
    setup.refuses(SERVE, "ecdsa-with-SHA512")?;
    setup.write("ca.pem", &root)?;
    setup.refuses("withdraw --yes", "ECDSA with SHA-512").map(drop)
}
