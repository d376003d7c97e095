//! `terse backup` and `terse restore` on real clusters.

mod increments;
mod platform;
mod s3;
mod s3_faults;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;
use terse_backup::{Backup, Location, Run, Store};
use terse_client::{Client, Link, NewKey, NewLink, Role};
use terse_model::Interval;
use terse_testkit::{Cluster, Launch, Server, Spec, until};

use crate::cluster::{
    SPREAD, TestCluster, client_of, create_all, create_links, each, new_url, redirects, spec,
    visit_all,
};
use crate::load::Load;
use crate::rollback::copy_folder;

fn one_node() -> Spec {
    Spec { nodes: 1, replicas: 1, routers: 1, ranges: 2, ..spec() }
}

/// Nodes that wait for `init`, under a secret of their own.
async fn empty_nodes(nodes: usize) -> Cluster {
    Cluster::start_nodes(Spec { nodes, ..spec() }).await.unwrap()
}

fn backup(cluster: &Cluster, dest: impl AsRef<Path>) -> Launch {
    cluster.terse().args(["backup", "--json"]).args([dest.as_ref()]).flag("--join", cluster.join())
}

fn restore(cluster: &Cluster, source: impl AsRef<Path>) -> Launch {
    let restore = cluster.terse().args(["restore", "--json"]).args([source.as_ref()]);
    restore.flag("--nodes", cluster.join())
}

/// With neither nodes nor a secret.
fn check(source: impl AsRef<Path>) -> Launch {
    Launch::new(spec().binary).args(["restore", "--check", "--json"]).args([source.as_ref()])
}

/// What a command printed: its result, and its standard error.
async fn done(cluster: &Cluster, command: &Launch) -> (Value, String) {
    let Output { status, stdout, stderr } = cluster.sandbox.run(command).await.unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "`{command}`: {stderr}");
    (serde_json::from_slice(&stdout).unwrap(), stderr)
}

async fn assert_refused(cluster: &Cluster, command: &Launch, code: i32, cause: &str) {
    let Output { status, stdout, stderr } = cluster.sandbox.run(command).await.unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(status.code() == Some(code) && stdout.is_empty(), "`{command}`: {status}: {stderr}");
    assert!(stderr.contains(cause), "`{command}`: {stderr}");
}

/// Starts a router on a restored cluster.
async fn serve(cluster: &mut Cluster, key: &str) -> Client {
    let mut router = Server::spawn(&cluster.sandbox, "router", cluster.router()).unwrap();
    router.ready().await.unwrap();
    let client = client_of(&router.url(), key);
    cluster.routers.push(router);
    client
}

/// Returns the items that a restore of `folder` would load, one on each line.
async fn items_in(folder: &Path) -> String {
    let store = Store::open(Location::Folder(folder.into()), []).unwrap();
    let (run, lines) = (Run::new(NonZeroUsize::MIN, None, &|_| ()), RefCell::new(String::new()));
    let take = async |items: Vec<_>| {
        // Routers record the use of keys in their own time.
        let all = items.iter().map(|item| format!("{item:?}\n"));
        lines.borrow_mut().extend(all.filter(|line| !line.contains("KeyUse")));
        Ok(())
    };
    Backup::open(&store, None, &run).await.unwrap().read(Interval::RING, &run, take).await.unwrap();
    lines.into_inner()
}

/// Returns all that a cluster's ranges store, one item on each line.
pub async fn stored_items(cluster: &Cluster) -> String {
    let folder = cluster.sandbox.folder().join(crate::cluster::random_code());
    done(cluster, &backup(cluster, &folder)).await;
    items_in(&folder).await
}

fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
}

/// Kills a command once it has done a part. At a byte a second it would never do them all.
async fn kill_after_a_part(cluster: &Cluster, command: Launch, folder: &Path, receipt: &str) {
    let slow = command.args(["--parallel", "1", "--rate", "1"]);
    let mut process = cluster.sandbox.spawn("killed", slow).unwrap();
    let has_done_one = async || files(folder, receipt).pop().context("no part is done");
    process.serves(has_done_one).await.unwrap();
    process.kill().unwrap();
}

fn codes(links: &[Link]) -> impl Iterator<Item = String> {
    links.iter().map(|link| link.code.clone())
}

#[tokio::test]
async fn a_backup_under_load_holds_all_before_it_and_no_later_code_is_issued_again() {
    let mut original = TestCluster::start(Spec { ranges: 5, ..spec() }).await;
    let (folder, key) = (original.sandbox.folder().join("backup"), original.spec.admin_key.clone());
    let quiet = create_links(&original.client(0), 2000).await;
    let mut load = Load::start([original.client(0), original.client(1)]);
    load.await_progress_after(Instant::now()).await;
    let before = load.stop().await;

    // It lasts until it has met a load, and a node's death.
    let load = Load::start([original.client(0), original.client(1)]);
    let slowed = backup(&original, &folder).args(["--parallel", "2", "--rate", "100KiB"]);
    let mut process = original.sandbox.spawn("backup", slowed).unwrap();
    process
        .serves(async || files(&folder.join("data"), ".json").pop().context("none"))
        .await
        .unwrap();
    original.nodes[0].process.kill().unwrap();
    assert!(process.exit().await.unwrap().success(), "{}", process.log());
    let during = load.stop().await;

    // A new router takes blocks that the backup's counters do not know of.
    original.routers[0].process.restart().unwrap();
    original.routers[0].ready().await.unwrap();
    let mut issued: HashSet<_> = codes(&create_links(&original.client(0), 500).await).collect();
    issued.extend(during.generated.iter().map(|(code, _)| code.clone()));
    let old = &mut *original;
    (old.nodes, old.routers) = (Vec::new(), Vec::new());

    for (earlier, nodes) in [4, 1].into_iter().enumerate() {
        let mut cluster = empty_nodes(nodes).await;
        let (report, _) = done(&cluster, &restore(&cluster, &folder).flag("--ranges", 3)).await;
        assert_eq!(report["earlier_restores"], earlier);
        assert_eq!(report["lengths"][3]["skipped"], (earlier as u64 + 1) * 10_000_000_000);
        let client = serve(&mut cluster, &key).await;

        visit_all(&client, &quiet).await;
        let generated = before.generated.iter().map(|(code, url)| (code, Some(url)));
        let aliases = before.aliases.iter().map(|(alias, url)| (alias, url.as_ref()));
        each(generated.chain(aliases), async |(code, url)| {
            let visit = client.visit(code).await.unwrap();
            assert!(url.map_or(visit.status == 410, |url| redirects(&visit, url)), "{visit:?}");
        })
        .await;
        let kept = each(&during.generated, async |(code, url)| {
            let visit = client.visit(code).await.unwrap();
            assert!(visit.status == 404 || redirects(&visit, url), "/{code}: {visit:?}");
            visit.status == 302
        });
        assert!(kept.await.contains(&true), "the backup met no load");
        assert_eq!(client.get(&quiet[0].code).await.unwrap().link.created_at, quiet[0].created_at);

        for code in codes(&create_links(&client, 1000).await) {
            assert!(issued.insert(code), "a code was issued twice");
        }
    }
}

#[tokio::test]
async fn restores_that_know_nothing_of_each_other_share_no_code_and_list_their_keys() {
    let original = TestCluster::start(one_node()).await;
    let [first, copy, second] =
        ["first", "copy", "second"].map(|name| original.sandbox.folder().join(name));
    let new_key = NewKey { name: Some("ci".into()), ..NewKey::new("team", Role::Viewer) };
    let key = original.client(0).create_key(&new_key).await.unwrap().about;
    let mut issued: HashSet<_> = codes(&create_links(&original.client(0), 100).await).collect();
    done(&original, &backup(&original, &first)).await;
    done(&original, &backup(&original, &second)).await;
    copy_folder(&original.sandbox, &first, &copy).await;
    original.client(0).revoke_key(&key.id).await.unwrap();

    let mut listed = Vec::new();
    for source in [first, copy, second] {
        let mut cluster = empty_nodes(1).await;
        let (report, _) = done(&cluster, &restore(&cluster, &source).flag("--ranges", 2)).await;
        assert_eq!(report["earlier_restores"], 0);
        listed.push(report["keys"][1].clone());
        let client = serve(&mut cluster, &original.spec.admin_key).await;
        for code in codes(&create_links(&client, 1000).await) {
            assert!(issued.insert(code), "a code was issued twice");
        }
    }
    assert_eq!(listed, vec![serde_json::to_value(&key).unwrap(); 3]);
}

#[tokio::test]
async fn both_commands_finish_what_a_killed_run_began() {
    let original = TestCluster::start(one_node().with_router_flags(SPREAD)).await;
    let folder = original.sandbox.folder().join("backup");
    let links = create_links(&original.client(0), 500).await;
    kill_after_a_part(&original, backup(&original, &folder), &folder.join("data"), ".json").await;
    let mut cluster = empty_nodes(2).await;
    assert_refused(&cluster, &restore(&cluster, &folder), 1, "unfinished").await;

    let (summary, said) = done(&original, &backup(&original, &folder)).await;
    assert!(said.contains("did 1 of 16 parts") && said.contains("100%, 500 links"), "{said}");
    assert_eq!(summary["links"], 500);
    assert_eq!(done(&original, &check(&folder)).await.0, summary);
    assert_refused(&original, &backup(&original, &folder), 1, "holds a finished backup").await;
    assert_refused(&original, &backup(&original, original.data(0)), 1, "holds other things").await;

    let first = restore(&cluster, &folder).flag("--skip-ids", 1000);
    kill_after_a_part(&cluster, first, &folder.join("restores"), ".loaded").await;
    // A router that is started too early must never say that a link does not exist.
    let mut early = Server::spawn(&cluster.sandbox, "early", cluster.router()).unwrap();
    let client = Client::new(early.url(), &original.spec.admin_key).unwrap();
    let visit = early.process.serves(async || Ok(client.visit(&links[0].code).await?)).await;
    assert_eq!(visit.unwrap().status, 503);

    let (report, said) = done(&cluster, &restore(&cluster, &folder)).await;
    assert!(said.contains("did 1 of 16 parts"), "{said}");
    assert_eq!(
        (&report["lengths"][3]["skipped"], &report["earlier_restores"]),
        (&1000.into(), &0.into())
    );
    let serves = async || {
        ensure!(client.visit(&links[0].code).await?.status == 302, "it does not redirect");
        Ok(())
    };
    until("the early router", serves).await.unwrap();
    visit_all(&serve(&mut cluster, &original.spec.admin_key).await, &links).await;

    // Neither a cluster that was restored nor one that was made by `init` is touched.
    assert_refused(&cluster, &restore(&cluster, &folder), 1, "needs empty nodes").await;
    assert_refused(&original, &restore(&original, &folder), 1, "needs empty nodes").await;
    assert_eq!(files(&folder.join("restores"), "").len(), 1);
    visit_all(&original.client(0), &links).await;
}

#[tokio::test]
async fn a_damaged_backup_is_refused_before_anything_is_written() {
    let original = TestCluster::start(one_node()).await;
    let folder = original.sandbox.folder().join("backup");
    create_links(&original.client(0), 500).await;
    done(&original, &backup(&original, &folder)).await;

    let cluster = Cluster::start_nodes(one_node()).await.unwrap();
    let [part, backed_up] =
        [".zst", ".bin"].map(|kind| files(&folder.join("data"), kind).remove(0));
    for file in [part, backed_up, folder.join("manifest.json")] {
        let whole = fs::read(&file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for wrong in [Some(&flipped[..]), Some(&whole[..whole.len() / 2]), None] {
            wrong.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
            for command in [restore(&cluster, &folder), check(&folder)] {
                assert_refused(&cluster, &command, 1, file.to_str().unwrap()).await;
            }
        }
        fs::write(&file, whole).unwrap();
    }
    let mistyped = restore(&cluster, "nowhere").env("TERSE_SECRET", &original.spec.secret);
    assert_refused(&cluster, &mistyped, 1, "warning: cannot reach the node").await;
    assert!(!folder.join("restores").exists());
    // Only empty nodes take this.
    cluster.init().await.unwrap();
}

#[tokio::test]
async fn the_golden_backup_serves_and_a_retired_length_is_told() {
    let mut original = TestCluster::start(Spec { routers: 0, ..one_node() }).await;
    let folder = original.sandbox.folder().join("golden");
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../lib/backup/golden/1");
    let copy = Launch::new("cp").args(["-R"]).args([&golden, &folder]);
    assert!(original.sandbox.run(&copy).await.unwrap().status.success());
    original.nodes.clear();

    let mut cluster = empty_nodes(1).await;
    let all_of_seven = restore(&cluster, &folder).flag("--skip-ids", 62u64.pow(7));
    let (report, said) = done(&cluster, &all_of_seven).await;
    assert!(said.contains("warning: the default code length, 7, is retired"), "{said}");
    assert_eq!([3, 4].map(|slot| &report["lengths"][slot]["retired"]), [true, false]);

    let client = serve(&mut cluster, "the-golden-admin-key").await;
    assert!(redirects(&client.visit("café").await.unwrap(), "https://example.com/menu?day=1#soup"));
    assert!(client.get("paused").await.unwrap().link.disabled);
    assert_eq!(client.visit("deleted").await.unwrap().status, 410);
    assert_eq!(client.create(&NewLink::new(new_url())).await.unwrap_err().status(), Some(409));
    let longer = NewLink { length: Some(8), ..NewLink::new(new_url()) };
    visit_all(&client, &create_all(&client, &[longer]).await).await;
}

#[tokio::test]
async fn a_wrong_call_is_refused_before_any_work() {
    let cluster = Cluster::empty(spec()).unwrap();
    let (folder, node) = (cluster.sandbox.folder().display(), cluster.sandbox.address().unwrap());
    for (line, cause) in [
        (format!("backup gs://links/a --join {node}"), "s3://BUCKET/PREFIX"),
        (format!("backup {folder} --join {node} --parallel 0"), "--parallel"),
        (format!("restore {folder}"), "--nodes"),
        (format!("restore {folder} --nodes {node},{node}"), "twice"),
        (format!("restore {folder} --nodes {node} --replicas 2"), "as many nodes"),
    ] {
        assert_refused(&cluster, &cluster.terse().args(line.split(' ')), 2, cause).await;
    }
}
