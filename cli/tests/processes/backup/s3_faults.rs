//! Backups to an S3 server that stalls, and that loses or garbles its answers.

mod bucket;

use std::num::NonZeroUsize;
use std::time::Duration;

use futures_util::future::join_all;
use terse_backup::{Backup, Run, Store};
use terse_testkit::Sandbox;

use self::bucket::{Bucket, Fault};
use super::s3::Bulky;
use super::*;

const PLACE: &str = "s3://links/nightly";
const MANIFEST: &str = "nightly/manifest.json";

type Faults = Vec<(&'static str, &'static str, Fault)>;

async fn bucket_with(sandbox: &Sandbox, faults: Faults) -> Bucket {
    let bucket = Bucket::start(sandbox.address().unwrap()).await;
    bucket.contents.lock().faults = faults;
    bucket
}

/// An empty variable is unset, which shuts out the settings of whoever runs the tests.
fn variables(bucket: &Bucket) -> Vec<(String, String)> {
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let inherited = inherited.filter(|name| name.starts_with("AWS_"));
    let ours = [
        ("AWS_ENDPOINT_URL", format!("http://{}", bucket.address)),
        ("AWS_ACCESS_KEY_ID", "terse".to_owned()),
        ("AWS_SECRET_ACCESS_KEY", "unchecked".to_owned()),
        ("NO_PROXY", bucket.address.ip().to_string()),
    ];
    let ours = ours.map(|(name, value)| (name.to_owned(), value));
    inherited.map(|name| (name, String::new())).chain(ours).collect()
}

fn on(bucket: &Bucket, command: Launch) -> Launch {
    variables(bucket).iter().fold(command, |command, (name, value)| command.env(name, value))
}

/// Takes a backup under `faults`, and returns what went wrong, if anything did.
async fn trouble(cluster: &TestCluster, faults: Faults) -> Option<String> {
    let bucket = bucket_with(&cluster.sandbox, faults.clone()).await;
    let command = on(&bucket, backup(cluster, PLACE)).env("AWS_TIMEOUT", "3s");
    let Output { status, stderr, .. } = cluster.sandbox.run(&command).await.unwrap();
    let said = String::from_utf8(stderr).unwrap();
    if !status.success() || said.contains("warning") {
        return Some(format!("{:?}: {}", faults[0], said.lines().last().unwrap_or_default()));
    }
    assert_eq!(done(cluster, &on(&bucket, check(PLACE))).await.0["links"], 50);
    let unmet = &bucket.contents.lock().faults;
    (!unmet.is_empty()).then(|| format!("no request met {unmet:?}"))
}

#[tokio::test]
async fn a_backup_outlasts_stalls_and_false_errors() {
    let cluster = TestCluster::start(one_node()).await;
    create_links(&cluster.client(0), 50).await;
    let cases = [
        vec![("PUT", MANIFEST, Fault::Stall); 2],
        vec![("PUT", MANIFEST, Fault::LoseAnswer)],
        vec![("PUT", MANIFEST, Fault::FailAfterwards)],
        // S3 answers 409 while another write of the name is under way, which may yet fail.
        vec![("PUT", MANIFEST, Fault::Refuse(409))],
        // The manifest is stored at the first attempt, and that and all ten retries get a 500.
        vec![("PUT", MANIFEST, Fault::FailAfterwards); 11],
        vec![("PUT", "unfinished.json", Fault::LoseAnswer), ("PUT", "ledger", Fault::Stall)],
        vec![("PUT", ".zst", Fault::Stall), ("HEAD", ".zst", Fault::Stall)],
        vec![("GET", "list-type", Fault::StallBody)],
        vec![("POST", "delete", Fault::Stall)],
    ];
    let troubles = join_all(cases.map(|faults| trouble(&cluster, faults))).await;
    let troubles: Vec<_> = troubles.into_iter().flatten().collect();
    assert!(troubles.is_empty(), "{troubles:#?}");
}

#[tokio::test]
async fn a_manifest_that_was_not_stored_fails_the_backup() {
    let cluster = TestCluster::start(one_node()).await;
    let bucket = bucket_with(&cluster.sandbox, vec![("PUT", MANIFEST, Fault::Refuse(403))]).await;
    assert_refused(&cluster, &on(&bucket, backup(&cluster, PLACE)), 1, "403 Forbidden").await;
    assert!(!bucket.contents.lock().files.contains_key(MANIFEST));
}

#[tokio::test]
async fn a_multipart_upload_whose_last_answer_was_an_error_counts() {
    let sandbox = Sandbox::new().unwrap();
    let bucket = bucket_with(&sandbox, vec![("POST", "uploadId", Fault::FailAfterwards)]).await;
    let store = Store::open(PLACE.parse().unwrap(), variables(&bucket)).unwrap();
    let run = Run::new(NonZeroUsize::MIN, None, &|_| {});
    terse_backup::take(&store, &Bulky::new(), &run).await.unwrap();
    let backup = Backup::open(&store, None, &run).await.unwrap();
    assert_eq!(terse_backup::check(backup, &run).await.unwrap().0.summary().links, 2500);
    assert_eq!(bucket.contents.lock().faults, []);
}

/// This waits out the default timeout of two minutes.
#[tokio::test]
#[ignore = "long"]
async fn a_stalled_request_is_repeated_with_the_default_timeout() {
    let cluster = TestCluster::start(one_node()).await;
    let bucket = bucket_with(&cluster.sandbox, vec![("PUT", ".zst", Fault::Stall)]).await;
    let mut process =
        cluster.sandbox.spawn("backup", on(&bucket, backup(&cluster, PLACE))).unwrap();
    let ends = async {
        // Each of these waits gives up after a minute.
        loop {
            if let Ok(status) = process.exit().await {
                return status;
            }
        }
    };
    let status = tokio::time::timeout(Duration::from_secs(300), ends).await.unwrap();
    assert!(status.success(), "{}", process.log());
    assert_eq!(bucket.contents.lock().faults, []);
}
