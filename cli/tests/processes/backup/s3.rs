//! Backups on a real S3 server: SeaweedFS, on loopback.

use terse_backup::{Cause, Closed, Page, Source};
use terse_model::{
    CipherKey, Code, Destination, DestinationRules, Key, Origin, OwnerId, RequestId, Version,
    WallTime,
};
use terse_protocol::{BackedUpCatalog, Body, Item, Record};
use terse_testkit::{Process, Sandbox};
use terse_wire::ClusterId;

use super::*;
use crate::cluster::random_code;

struct Seaweed {
    process: Process,
    variables: Vec<(String, String)>,
    /// No flag moves these into the sandbox.
    sockets: [String; 4],
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| drop(fs::remove_file(socket)));
    }
}

impl Seaweed {
    /// With an empty bucket, `links`. `None` if SeaweedFS is not installed and need not be.
    async fn start(sandbox: &Sandbox) -> Option<Seaweed> {
        if sandbox.run(&Launch::new("weed").args(["version"])).await.is_err() {
            let is_required = std::env::var_os("TERSE_REQUIRE_S3").is_some();
            assert!(!is_required, "SeaweedFS's `weed` is not on the PATH");
            eprintln!(
                "skipped: `weed` is not on the PATH; `make test` installs it with micromamba"
            );
            return None;
        }
        let folder = sandbox.folder().join("seaweedfs");
        fs::create_dir(&folder).unwrap();
        let (endpoint, secret) = (sandbox.address().unwrap(), random_code());
        let identities = serde_json::json!({"identities": [{
            "name": "terse",
            "credentials": [{"accessKey": "terse", "secretKey": secret}],
            "actions": ["Admin"],
        }]});
        fs::write(folder.join("s3.json"), identities.to_string()).unwrap();

        let (ip, folder) = (endpoint.ip(), folder.display());
        let port = || sandbox.address().unwrap().port();
        let mut weed =
            Launch::new("weed").args(["server", "-s3", "-master.telemetry=false"]).args([
                format!("-dir={folder}"),
                format!("-ip={ip}"),
                format!("-ip.bind={ip}"),
                format!("-filer.localSocket={folder}/filer.sock"),
                format!("-s3.localSocket={folder}/s3.sock"),
                format!("-s3.config={folder}/s3.json"),
            ]);
        let servers =
            [("master", port()), ("volume", port()), ("filer", port()), ("s3", endpoint.port())];
        let servers = servers.map(|(name, http)| (name, http, port()));
        for (name, http, grpc) in servers {
            weed = weed.args([format!("-{name}.port={http}"), format!("-{name}.port.grpc={grpc}")]);
        }
        let sockets =
            servers.map(|(name, _, grpc)| format!("/tmp/seaweedfs-{name}-grpc-{grpc}.sock"));
        let master = format!("{ip}:{}.{}", servers[0].1, servers[0].2);
        let weed = weed.args(["-s3.port.iceberg=0", "-volume.max=20", "-volume.minFreeSpace=0"]);
        // A bucket's first write would wait for seven volumes to be made.
        let weed = weed.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        let process = sandbox.spawn("seaweedfs", weed).unwrap();

        // Empty is unset, which shuts out the settings of whoever runs the tests.
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let inherited = inherited.filter(|name| name.starts_with("AWS_"));
        let ours = [
            ("AWS_ENDPOINT_URL", format!("http://{endpoint}")),
            ("AWS_ACCESS_KEY_ID", "terse".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", secret),
            ("NO_PROXY", ip.to_string()),
        ];
        let ours = ours.map(|(name, value)| (name.to_owned(), value));
        let variables = inherited.map(|name| (name, String::new())).chain(ours).collect();
        let mut seaweed = Seaweed { process, variables, sockets };

        let script = format!("echo s3.bucket.create -name links | weed shell -master {master}");
        let make_bucket = Launch::new("sh").args(["-c", &script]);
        let look = seaweed.with(check("s3://links/nothing"));
        let has_bucket = async || {
            tokio::net::TcpStream::connect(endpoint).await?;
            sandbox.run(&make_bucket).await?;
            let said = String::from_utf8(sandbox.run(&look).await?.stderr)?;
            ensure!(said.contains("s3://links/nothing/manifest.json is missing"), "{said}");
            Ok(())
        };
        seaweed.process.serves(has_bucket).await.unwrap();
        Some(seaweed)
    }

    fn with(&self, command: Launch) -> Launch {
        self.variables.iter().fold(command, |command, (name, value)| command.env(name, value))
    }
}

/// A cluster whose first part is too large for one request to S3.
pub(super) struct Bulky(Vec<Item>);

impl Bulky {
    pub(super) fn new() -> Bulky {
        let first_part = Interval::tiles(16).next().unwrap();
        let keys = (0..).map(|n| Key::on_default_domain(Code::parse(&format!("n{n}")).unwrap()));
        let item = |key| {
            let noise: String =
                (0..250).map(|_| format!("{:032x}", rand::random::<u128>())).collect();
            let url = format!("https://example.com/{noise}");
            let destination = Destination::parse(&url, &DestinationRules::default()).unwrap();
            let body = Body::Link(terse_model::Link::new(destination, OwnerId::ADMIN, WallTime(0)));
            let (origin, version, created_by) = (Origin::Alias, Version::FIRST, RequestId(1));
            Item::Record(
                key,
                Record {
                    provenance: Default::default(),
                    origin,
                    version,
                    created_by,
                    changed_by: None,
                    revived_by: None,
                    visits_used: 0,
                    body,
                },
            )
        };
        let keys = keys.filter(|key| first_part.contains(key.position()));
        let mut items: Vec<_> = keys.take(2500).map(item).collect();
        items.sort_by_cached_key(Item::position);
        Bulky(items)
    }
}

impl Source for Bulky {
    fn cluster(&self) -> ClusterId {
        ClusterId([1; 16])
    }

    async fn begin(&self) -> Result<(u64, Option<Closed>), Cause> {
        Ok((0, None))
    }

    async fn page(&self, interval: Interval) -> Result<Page, Cause> {
        let inside = self.0.iter().filter(|item| interval.contains(item.position()));
        let items: Vec<_> = inside.take(100).cloned().collect();
        Ok(Page { last: items.last().map_or(interval.last, Item::position), items })
    }

    async fn backed_up(&self) -> Result<BackedUpCatalog, Cause> {
        Ok(BackedUpCatalog::new(CipherKey([1; 32])))
    }
}

/// One test, since the server takes seconds to start.
#[tokio::test]
async fn a_backup_goes_to_s3_and_comes_back() {
    let original = TestCluster::start(one_node()).await;
    let Some(s3) = Seaweed::start(&original.sandbox).await else { return };
    let links = create_links(&original.client(0), 500).await;

    // First, and a part at a time: SeaweedFS stalls if a bucket's first writes come together.
    let store = Store::open("s3://links/bulky".parse().unwrap(), s3.variables.clone()).unwrap();
    let run = Run::new(NonZeroUsize::MIN, None, &|_| {});
    let summary = terse_backup::take(&store, &Bulky::new(), &run).await.unwrap();
    assert!(summary.bytes > 9 << 20, "{summary:?}");
    assert_eq!(done(&original, &s3.with(check("s3://links/bulky"))).await.0["items"], 2500);

    let place = "s3://links/nightly/2030-01-31 é";
    let (summary, _) = done(&original, &s3.with(backup(&original, place))).await;
    assert_eq!(done(&original, &s3.with(check(place))).await.0, summary);
    for earlier in 0..2 {
        let mut cluster = empty_nodes(1).await;
        let (report, said) = done(&cluster, &s3.with(restore(&cluster, place))).await;
        assert!(report["earlier_restores"] == earlier && !said.contains("warning"), "{said}");
        visit_all(&serve(&mut cluster, &original.spec.admin_key).await, &links).await;
    }

    for (dest, cause) in [
        (place, "holds a finished backup"),
        ("s3://links/nightly", "holds other things"),
        ("s3://absent/nightly", "NoSuchBucket"),
    ] {
        assert_refused(&original, &s3.with(backup(&original, dest)), 1, cause).await;
    }
    let mistyped = s3.with(check(place)).env("AWS_SECRET_ACCESS_KEY", "mistyped");
    assert_refused(&original, &mistyped, 1, "SignatureDoesNotMatch").await;
    // A prefix ends at a slash, so this one is free.
    let plain =
        s3.with(backup(&original, "s3://links/night")).env("AWS_CONDITIONAL_PUT", "disabled");
    assert_eq!(done(&original, &plain).await.0["links"], 500);
}

#[tokio::test]
async fn a_continuous_backup_on_s3_is_restored_to_its_end_or_to_before_a_mistake() {
    let mut cluster = TestCluster::start(one_node()).await;
    let Some(s3) = Seaweed::start(&cluster.sandbox).await else { return };
    increments::follow_and_restore(&mut cluster, "s3://links/live", &|it| s3.with(it)).await;
}
