//! Opens copies of the data that earlier releases made, and expects the answers that they gave.
//!
//! cli/tests/golden/README.md describes the data.

mod calls;
mod scanner;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde::Deserialize;
use serde_json::{Value, json};
use terse_client::NewLink;
use terse_testkit::{Cluster, Launch, Sandbox, Server, Spec, until};

use self::calls::{Call, difference, replay};
use self::scanner::Scanner;
use crate::api::caller::Caller;
use crate::cluster::{TestCluster, client_of, create_all, new_url, spec};
use crate::dev::terse;
use crate::lone_router::await_metric;

const ADMIN_KEY: &str = "the-golden-admin-key";

/// The answers were recorded with the first four flags. With small blocks, a counter that went back
/// would issue old codes at once.
const ROUTER_FLAGS: &[&str] = &[
    "--base-url=https://sho.example",
    "--rate-limits=off",
    "--trusted-proxies=127.0.0.0/8",
    "--country-header=X-Country",
    "--max-id-block=8",
    "--click-flush=100ms",
];

/// The nodes' first start leaves the inbox alone, and the second rolls it up.
const SLOW_ROLLUPS: (&str, &str) = ("TERSE_ROLLUP_EVERY", "24h");
const QUICK_ROLLUPS: (&str, &str) = ("TERSE_ROLLUP_EVERY", "1s");

/// A file of expected answers.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expected {
    /// These calls prepare an empty cluster for an import.
    setup: Vec<Call>,
    /// These calls change nothing.
    repeatable: Vec<Call>,
    /// These calls count clicks and use up visits, so they come last.
    #[serde(rename = "final")]
    last: Vec<Call>,
    /// The scanner is yet to be asked these questions.
    scans: Vec<Value>,
    /// These are all codes that were generated, those of deleted links included.
    generated: Vec<String>,
}

impl Expected {
    fn load(name: &str) -> Expected {
        serde_json::from_slice(&fs::read(golden(name)).unwrap()).unwrap()
    }

    /// Checks all that can be checked more than once.
    async fn check(&self, router: &Server) {
        replay(&router.url(), &self.repeatable).await;
        self.check_new_codes(router).await;
    }

    /// On an old code's own domain a router would silently pass over it, so this uses an empty one.
    /// The new links are deleted again, which keeps them out of the lists.
    async fn check_new_codes(&self, router: &Server) {
        let request = |length| NewLink {
            domain: Some("empty.example".into()),
            length: Some(length),
            ..NewLink::new(new_url())
        };
        let count = |length| if length == 7 { 150 } else { 20 };
        let requests = (4..=10).flat_map(|length| (0..count(length)).map(move |_| request(length)));
        let client = client_of(&router.url(), ADMIN_KEY);
        for link in create_all(&client, &Vec::from_iter(requests)).await {
            assert!(!self.generated.contains(&link.code), "{} was issued again", link.code);
        }
        let admin = Caller::new(&router.url(), ADMIN_KEY);
        let mut step = json!({"action": "delete", "owner": "admin", "domain": "empty.example"});
        loop {
            step["cursor"] = admin.post("/bulk", step.clone()).await.expect(200)["next"].take();
            if step["cursor"].is_null() {
                break;
            }
        }
    }

    /// Checks the rest, on a router that was started with `scanner`.
    async fn check_once(&self, router: &Server, scanner: &Scanner) {
        assert!(!self.scans.is_empty());
        until("the pending scans", async || {
            let asked = scanner.questions.lock();
            let is_asked = |scan| asked.iter().any(|it| difference(scan, it).is_none());
            ensure!(self.scans.iter().all(is_asked), "it was asked only {asked:?}");
            Ok(())
        })
        .await
        .unwrap();

        // One of the last calls visits this link, and its click must be added to the old ones.
        let client = client_of(&router.url(), ADMIN_KEY);
        let before = client.get("titled").await.unwrap().link.clicks.unwrap();
        replay(&router.url(), &self.last).await;
        until("a new click to be counted", async || {
            let clicks = client.get("titled").await?.link.clicks;
            ensure!(clicks == Some(before + 1), "{before} clicks have become {clicks:?}");
            Ok(())
        })
        .await
        .unwrap();
    }
}

fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name)
}

async fn run(sandbox: &Sandbox, command: Launch) {
    let output = sandbox.run(&command).await.unwrap();
    assert!(output.status.success(), "`{command}`: {}", String::from_utf8_lossy(&output.stderr));
}

/// Unpacks an archive's one folder as `target`.
async fn unpack(sandbox: &Sandbox, archive: &str, target: &Path) {
    fs::create_dir_all(target).unwrap();
    let tar = Launch::new("tar").args(["--strip-components=1", "-xzf"]).args([golden(archive)]);
    run(sandbox, tar.args(["-C"]).args([target])).await;
}

/// Starts nodes on the folders that are in the sandbox, at addresses that are new to them.
fn start_nodes(cluster: &mut Cluster) {
    let mut addresses = Vec::new();
    addresses.resize_with(cluster.spec.nodes, || cluster.sandbox.address().unwrap());
    let join = addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    for (index, address) in addresses.into_iter().enumerate() {
        let metrics_address = cluster.sandbox.address().unwrap();
        let node = cluster.node(index).flag("--join", &join).env(SLOW_ROLLUPS.0, SLOW_ROLLUPS.1);
        let node = node.flag("--listen", address).flag("--metrics-listen", metrics_address);
        let process = cluster.sandbox.spawn(&format!("node-{index}"), node).unwrap();
        cluster.nodes.push(Server { process, address, metrics_address });
    }
}

async fn start_router(cluster: &mut Cluster) {
    let mut router = Server::spawn(&cluster.sandbox, "router", cluster.router()).unwrap();
    router.ready().await.unwrap();
    cluster.routers.push(router);
}

/// Kills and starts every server, and checks everything once the inboxes have been rolled up.
async fn check_after_a_restart(cluster: &mut Cluster, expected: &Expected) {
    let scanner = Scanner::start(&cluster.sandbox).await;
    cluster.routers[0].process.kill().unwrap();
    cluster.nodes.iter_mut().for_each(|node| node.process.kill().unwrap());
    for node in &mut cluster.nodes {
        node.process.set_env(QUICK_ROLLUPS.0, QUICK_ROLLUPS.1);
        node.process.restart().unwrap();
    }
    cluster.settle().await.unwrap();
    for node in &cluster.nodes {
        await_metric(node, "terse_click_inbox_bytes", &[], 0.0).await.unwrap();
    }

    let router = &mut cluster.routers[0];
    router.process.set_env("TERSE_SCANNER_URL", &scanner.url);
    router.process.restart().unwrap();
    router.ready().await.unwrap();
    expected.check(router).await;
    expected.check_once(router, &scanner).await;
}

fn cluster_of(nodes: usize) -> Spec {
    let router_flags = ROUTER_FLAGS.iter().map(|&flag| flag.to_owned()).collect();
    Spec { nodes, router_flags, admin_key: ADMIN_KEY.to_owned(), ..spec() }
}

async fn start_dev(sandbox: &Sandbox, name: &str, data: &Path) -> Server {
    let dev = terse(sandbox).args(["dev", "--data"]).args([data]).args(ROUTER_FLAGS);
    let dev = dev.env("TERSE_ADMIN_KEY", ADMIN_KEY).env(SLOW_ROLLUPS.0, SLOW_ROLLUPS.1);
    let mut dev = Server::spawn(sandbox, name, dev).unwrap();
    dev.ready().await.unwrap();
    dev
}

#[tokio::test]
async fn a_cluster_of_format_1_serves_all_that_it_held() {
    let (mut cluster, expected) =
        (TestCluster::empty(cluster_of(3)).await, Expected::load("1/cluster.json"));
    unpack(&cluster.sandbox, "1/cluster.tar.gz", cluster.sandbox.folder()).await;
    start_nodes(&mut cluster);
    cluster.settle().await.unwrap();
    start_router(&mut cluster).await;

    expected.check(&cluster.routers[0]).await;
    cluster.await_identical().await;

    let format = || fs::read_to_string(cluster.data(0).join("FORMAT")).unwrap();
    assert_eq!(format(), "terse node data, format 1\n");
    let admin = Caller::new(&cluster.routers[0].url(), ADMIN_KEY);
    let new_in_format_2 = [
        ("/links", json!({"url": new_url(), "alias": "new/code"})),
        ("/links", json!({"url": new_url(), "forward_path": true})),
        ("/domains", json!({"host": "any-case.example", "ignore_case": true})),
    ];
    for (path, body) in new_in_format_2.clone() {
        admin.post(path, body).await.assert_problem(422, "terse cluster upgrade");
    }
    assert!(cluster.operate(&["upgrade"]).await.unwrap().contains("is now 2"));
    // The running router knows of it at once, so this is refused only for its other field.
    let both = json!({"url": new_url(), "alias": "new/code", "redirect": 200});
    admin.post("/links", both).await.assert_problem(422, "redirect");
    assert!(cluster.operate(&["upgrade"]).await.unwrap().contains("nothing changed"));
    assert_eq!(format(), "terse node data, format 2\n");
    expected.check(&cluster.routers[0]).await;

    check_after_a_restart(&mut cluster, &expected).await;
    let admin = Caller::new(&cluster.routers[0].url(), ADMIN_KEY);
    for (path, body) in new_in_format_2 {
        admin.post(path, body).await.expect(201);
    }
    let client = cluster.client(0);
    let links = client.links(&Default::default()).all().await.unwrap();
    let are_counted = async || {
        for owner in client.owners(&Default::default()).all().await? {
            let count = links.iter().filter(|link| link.owner == owner.name).count() as u64;
            ensure!(owner.links == Some(count), "{owner:?} has {count}");
        }
        Ok(())
    };
    until("each owner's links to be counted", are_counted).await.unwrap();
    cluster.await_identical().await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores_all_that_it_held() {
    let (mut cluster, expected) =
        (TestCluster::empty(cluster_of(1)).await, Expected::load("1/cluster.json"));
    let backup = cluster.sandbox.folder().join("backup");
    unpack(&cluster.sandbox, "1/backup.tar.gz", &backup).await;
    start_nodes(&mut cluster);
    cluster.nodes[0].ready().await.unwrap();
    // The default skip grows with the backup's age, and retires the short lengths.
    let restore = cluster.terse().args(["restore", "--skip-ids=1000", "--ranges=2"]).args([backup]);
    run(&cluster.sandbox, restore.flag("--nodes", cluster.join())).await;
    start_router(&mut cluster).await;

    expected.check(&cluster.routers[0]).await;
    check_after_a_restart(&mut cluster, &expected).await;
}

#[tokio::test]
async fn a_dev_folder_of_format_1_serves_all_that_it_held() {
    let (cluster, expected) =
        (TestCluster::empty(cluster_of(1)).await, Expected::load("1/dev.json"));
    let data = cluster.sandbox.folder().join("dev");
    unpack(&cluster.sandbox, "1/dev.tar.gz", &data).await;
    let mut dev = start_dev(&cluster.sandbox, "dev", &data).await;
    expected.check(&dev).await;
    assert!(fs::read_to_string(data.join("node-1/FORMAT")).unwrap().ends_with("format 2\n"));

    let scanner = Scanner::start(&cluster.sandbox).await;
    dev.process.set_env("TERSE_SCANNER_URL", &scanner.url);
    dev.process.set_env(QUICK_ROLLUPS.0, QUICK_ROLLUPS.1);
    dev.process.restart().unwrap();
    dev.ready().await.unwrap();
    await_metric(&dev, "terse_click_inbox_bytes", &[], 0.0).await.unwrap();
    expected.check(&dev).await;
    expected.check_once(&dev, &scanner).await;
}

#[tokio::test]
async fn the_exports_of_format_1_import_as_the_same_links() {
    let (cluster, expected) =
        (TestCluster::empty(cluster_of(1)).await, Expected::load("1/export.json"));
    for format in ["csv", "jsonl"] {
        let mut dev =
            start_dev(&cluster.sandbox, format, &cluster.sandbox.folder().join(format)).await;
        replay(&dev.url(), &expected.setup).await;
        let import =
            terse(&cluster.sandbox).env("TERSE_URL", &dev.url()).env("TERSE_KEY", ADMIN_KEY);
        let import = import.args(["import"]).args([golden(&format!("1/export.{format}"))]);
        run(
            &cluster.sandbox,
            import.args(["--rejects"]).args([cluster.sandbox.folder().join("rejects")]),
        )
        .await;
        replay(&dev.url(), &expected.repeatable).await;

        dev.process.restart().unwrap();
        dev.ready().await.unwrap();
        replay(&dev.url(), &expected.repeatable).await;
        replay(&dev.url(), &expected.last).await;
    }
}
