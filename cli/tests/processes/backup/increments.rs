//! Incremental and continuous backups, and restores to a point in time.

use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::api::caller::{Caller, OTHER_PAGE, PAGE, text};
use crate::history::{await_rollups, click, with_quick_clicks};

/// Gives a command the settings for the place of its backup.
pub(super) type WithStore<'a> = &'a dyn Fn(Launch) -> Launch;

fn admin(cluster: &Cluster, key: &str) -> Caller {
    Caller::new(&cluster.routers[0].url(), key)
}

async fn restored(
    source: &str,
    flags: &[&str],
    with: WithStore<'_>,
    key: &str,
) -> (Cluster, Caller) {
    let mut cluster = empty_nodes(1).await;
    done(&cluster, &with(restore(&cluster, source).args(flags))).await;
    serve(&mut cluster, key).await;
    let admin = admin(&cluster, key);
    (cluster, admin)
}

async fn export(cluster: &Cluster, source: &str, flags: &[&str]) -> Result<Vec<Value>, String> {
    let export = Launch::new(spec().binary).args(["export", "--json", "--from-backup", source]);
    let Output { status, stdout, stderr } = cluster.sandbox.run(&export.args(flags)).await.unwrap();
    let links = serde_json::Deserializer::from_slice(&stdout).into_iter().map(Result::unwrap);
    if status.success() { Ok(links.collect()) } else { Err(String::from_utf8(stderr).unwrap()) }
}

/// Returns a time after all changes so far, and before all later ones.
async fn moment() -> String {
    let now = Timestamp::now();
    let has_passed = async || {
        (Timestamp::now().as_millisecond() > now.as_millisecond()).then_some(()).context("")
    };
    until("the next millisecond", has_passed).await.unwrap();
    now.to_string()
}

#[tokio::test]
async fn increments_hold_everything_that_a_full_backup_would() {
    let cluster = TestCluster::start(with_quick_clicks(one_node())).await;
    let (dest, key) = (cluster.sandbox.folder().join("backup"), &cluster.spec.admin_key);
    let (admin, source) = (admin(&cluster, key), dest.to_str().unwrap());
    let age =
        async || cluster.nodes[0].metrics().await.unwrap().sum("terse_backup_age_seconds", &[]);
    assert_eq!(age().await, f64::INFINITY);
    let links = create_links(&cluster.client(0), 500).await;
    admin
        .post("/links", json!({"url": PAGE, "alias": "ticket", "max_visits": 9}))
        .await
        .expect(201);
    admin.post("/rules", json!({"pattern": "old.example", "action": "block"})).await.expect(200);
    click(&admin, "ticket", 1).await;
    let first_full = done(&cluster, &backup(&cluster, &dest)).await.0;
    assert!(age().await.is_finite());

    let add = backup(&cluster, &dest).args(["--incremental"]);
    for round in 0..3 {
        let ann = admin.enrol(&format!("team {round}"), "editor").await;
        ann.with_header("idempotency-key", "k")
            .post("/links", json!({"url": PAGE}))
            .await
            .expect(201);
        let [edited, deleted, erased, reported] = [0, 1, 2, 3].map(|n| &links[4 * round + n].code);
        admin.patch(&format!("/links/{edited}"), json!({"url": OTHER_PAGE})).await.expect(200);
        admin.delete(&format!("/links/{deleted}")).await.expect(204);
        click(&admin, erased, 1).await;
        admin.delete(&format!("/links/{erased}?erase=true")).await.expect(204);
        admin.post("/reports", json!({"code": reported, "reason": "spam"})).await.expect(202);
        click(&admin, "ticket", 2 + round as u64).await;
        if round == 1 {
            admin.delete("/rules?pattern=old.example").await.expect(204);
            admin
                .post("/rules", json!({"pattern": "new.example", "action": "block"}))
                .await
                .expect(200);
            let dismiss = format!("/reports/{}/resolve", links[3].code);
            admin.post(&dismiss, json!({"action": "dismiss"})).await.expect(204);
        }
        await_rollups(&cluster).await;
        let report = done(&cluster, &add).await.0;
        assert_eq!(report["kind"], "incremental");
        assert!(report["increment"]["bytes"].as_u64().unwrap() < 4000, "{report}");
    }
    let sorted = |items: String| BTreeSet::from_iter(items.lines().map(String::from));
    let (chained, full) = (sorted(items_in(&dest).await), sorted(stored_items(&cluster).await));
    assert_eq!(Vec::from_iter(chained.symmetric_difference(&full)), [""; 0]);
    let live = admin.get("/export?owner=team 2").await.expect(200)["links"].clone();
    let flags = ["--owner", "team 2", "--base-url", &cluster.routers[0].url()];
    assert_eq!(json!(export(&cluster, source, &flags).await.unwrap()), live);
    assert_eq!(export(&cluster, source, &["--code", "ticket"]).await.unwrap()[0]["clicks"], 4);
    let deleted = export(&cluster, source, &["--code", &links[1].code]).await.unwrap_err();
    assert!(deleted.contains("give --at with an earlier time"), "{deleted}");

    let (_restored, admin) = restored(source, &[], &|command| command, key).await;
    admin.post(&format!("/links/{}/undo", links[1].code), Value::Null).await.expect(200);
    assert_eq!(admin.visit(&links[1].code).await.as_deref(), Ok(&*links[1].url));

    // If a minute has ended meanwhile, a merge begins where the first increment does.
    let start = |file: &PathBuf| file.file_name()?.to_str()?.split('-').nth(3).map(String::from);
    let documents = files(&dest.join("increments"), ".json");
    let first = start(documents.iter().min().unwrap());
    documents.iter().filter(|it| start(it) == first).for_each(|it| fs::remove_file(it).unwrap());
    assert_refused(&cluster, &check(&dest), 1, "follows an increment that is missing").await;
    let began_at = text(&first_full["began_at"]);
    let before_gap =
        async |code| export(&cluster, source, &["--at", &began_at, "--code", code]).await;
    assert_eq!(before_gap(&links[1].code).await.unwrap()[0]["url"], links[1].url);
    assert!(before_gap(&links[10].code).await.unwrap_err().contains("was erased"));
    done(&cluster, &add).await;
    done(&cluster, &check(&dest)).await;

    let last = files(&dest.join("increments"), ".zst").into_iter().max().unwrap();
    fs::remove_file(last).unwrap();
    assert_refused(&cluster, &check(&dest), 1, "A damaged increment").await;
    done(&cluster, &add).await;
    done(&cluster, &check(&dest)).await;
}

/// Follows a cluster through a mistake until it is destroyed, and restores it in two ways.
pub(super) async fn follow_and_restore(cluster: &mut TestCluster, dest: &str, with: WithStore<'_>) {
    let (key, client) = (cluster.spec.admin_key.clone(), cluster.client(0));
    let admin = admin(cluster, &key);
    let tagged = |_| NewLink { tags: vec!["print".into()], ..NewLink::new(new_url()) };
    let mut printed = create_all(&client, &Vec::from_iter((0..200).map(tagged))).await;
    let leaver = admin.enrol("ann", "editor").await;
    let follow = with(backup(cluster, dest).args(["--follow"]));
    let mut process = cluster.sandbox.spawn("follow", follow).unwrap();
    let is_following =
        async || process.log().contains("now follows").then_some(()).context("not yet");
    until("the first backup", is_following).await.unwrap();

    printed.extend(create_all(&client, &Vec::from_iter((0..200).map(tagged))).await);
    let before = moment().await;
    admin.post("/bulk", json!({"action": "delete", "tag": "print"})).await.expect(200);
    let erased = printed.pop().unwrap();
    client.erase(&erased, None).await.unwrap();
    let leaver_id = text(&leaver.get("/me").await.expect(200)["key_id"]);
    client.revoke_key(&leaver_id).await.unwrap();
    let (newcomer, later) = (admin.enrol("bob", "editor").await, create_links(&client, 200).await);
    let end = Timestamp::now();
    let has_all = async || {
        let output = cluster.sandbox.run(&with(check(dest))).await?;
        let summary: Value = serde_json::from_slice(&output.stdout)?;
        ensure!(text(&summary["began_at"]).parse::<Timestamp>()? > end, "{summary}");
        Ok(())
    };
    // An idle cluster gets an increment only once a minute.
    let keep_busy = async {
        loop {
            create_links(&client, 1).await;
        }
    };
    tokio::select! {
        caught_up = until("the backup to catch up", has_all) => caught_up.unwrap(),
        () = keep_busy => {}
    }
    cluster.nodes.iter_mut().for_each(|node| node.process.kill().unwrap());
    assert!(process.terminate().await.unwrap().success(), "{}", process.log());

    let (newest, admin) = restored(dest, &[], with, &key).await;
    visit_all(&client_of(&newest.routers[0].url(), &key), &later).await;
    assert_eq!(admin.visit(&printed[0].code).await, Err(410));
    admin.with_key(newcomer.key.as_deref()).get("/me").await.expect(200);
    drop(newest);

    let (earlier, admin) = restored(dest, &["--at", &before], with, &key).await;
    visit_all(&client_of(&earlier.routers[0].url(), &key), &printed).await;
    assert_eq!(
        [admin.visit(&erased.code).await, admin.visit(&later[0].code).await],
        [Err(410), Err(404)]
    );
    for caller in [leaver, newcomer] {
        admin.with_key(caller.key.as_deref()).get("/me").await.expect(401);
    }
    let too_early = with(check(dest).args(["--at", "2020-01-01T00:00:00Z"]));
    assert_refused(cluster, &too_early, 1, "does not cover 2020-01-01T00:00:00Z").await;
}

#[tokio::test]
async fn a_continuous_backup_is_restored_to_its_end_or_to_before_a_mistake() {
    let mut cluster = TestCluster::start(one_node()).await;
    let dest = cluster.sandbox.folder().join("backup");
    follow_and_restore(&mut cluster, dest.to_str().unwrap(), &|command| command).await;
}

#[tokio::test]
async fn a_full_backup_is_taken_when_the_history_has_ended_and_old_ones_are_removed() {
    let cluster = TestCluster::start(one_node().with_node_flags(&["--keep-history", "1s"])).await;
    let (dest, admin) =
        (cluster.sandbox.folder().join("backup"), admin(&cluster, &cluster.spec.admin_key));
    let (source, add) = (dest.to_str().unwrap(), backup(&cluster, &dest).args(["--incremental"]));
    for code in ["kept", "erased"] {
        admin.post("/links", json!({"url": PAGE, "alias": code})).await.expect(201);
    }
    assert_eq!(done(&cluster, &add).await.0["full_because"], "first");
    let before = moment().await;
    assert_eq!(done(&cluster, &add).await.0["kind"], "incremental");

    admin.delete("/links/erased?erase=true").await.expect(204);
    admin.patch("/links/kept", json!({"url": OTHER_PAGE})).await.expect(200);
    let is_trimmed = async || {
        (admin.get("/changes").await.json["changes"] == json!([])).then_some(()).context("")
    };
    until("the changes to be trimmed", is_trimmed).await.unwrap();
    let (report, said) = done(&cluster, &add).await;
    assert_eq!(report["full_because"], "history_ended");
    assert!(said.contains("history no longer reaches the last backup"), "{said}");
    let urls = async |flags: &[&str]| {
        Vec::from_iter(
            export(&cluster, source, flags).await.unwrap().iter().map(|it| text(&it["url"])),
        )
    };
    assert_eq!(urls(&[]).await, [OTHER_PAGE]);
    assert_eq!(urls(&["--at", &before]).await, [PAGE]);

    let has_pruned = async || {
        done(&cluster, &add.clone().args(["--keep", "1s"])).await;
        ensure!(!dest.join("manifest.json").exists() && !dest.join("full-00001").exists());
        Ok(())
    };
    until("the old backups to be removed", has_pruned).await.unwrap();
    assert!(!dest.join("data").exists());
    assert_eq!(urls(&[]).await, [OTHER_PAGE]);
    assert!(
        export(&cluster, source, &["--at", &before]).await.unwrap_err().contains("does not cover")
    );

    let other = Cluster::start(one_node()).await.unwrap();
    assert_refused(&other, &backup(&other, &dest).args(["--incremental"]), 1, "another cluster")
        .await;
}

#[tokio::test]
async fn a_rollback_ends_cursors_and_chains_even_after_later_writes() {
    let mut cluster = TestCluster::start(one_node()).await;
    let (dest, copy) =
        (cluster.sandbox.folder().join("backup"), cluster.sandbox.folder().join("copy"));
    let (admin, data) = (admin(&cluster, &cluster.spec.admin_key), cluster.data(0));
    let add = backup(&cluster, &dest).args(["--incremental"]);
    let create = async |alias: &str| {
        let attempt = async || {
            let answer = admin.post("/links", json!({"url": PAGE, "alias": alias})).await;
            (answer.status != 503).then_some(()).context("it is unavailable")
        };
        until("a create", attempt).await.unwrap();
    };
    create("kept").await;
    cluster.nodes[0].process.kill().unwrap();
    copy_folder(&cluster.sandbox, &data, &copy).await;
    cluster.nodes[0].process.restart().unwrap();
    create("lost").await;
    let cursor = text(&admin.get("/changes").await.expect(200)["next"]);
    done(&cluster, &add).await;

    cluster.nodes[0].process.kill().unwrap();
    fs::remove_dir_all(&data).unwrap();
    fs::rename(&copy, &data).unwrap();
    cluster.nodes[0].process.restart().unwrap();
    create("later").await;
    admin.get(&format!("/changes?cursor={cursor}")).await.assert_problem(410, "rolled back");
    assert_eq!(done(&cluster, &add).await.0["full_because"], "history_ended");
}
