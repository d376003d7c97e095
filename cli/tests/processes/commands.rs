//! The commands that run and look after servers, as [transcripts](crate::transcript).

use std::fs;
use std::net::TcpListener;

use anyhow::Result;
use terse_testkit::{Cluster, Sandbox, Spec};

use crate::dev::{Dev, logged, terse};
use crate::transcript::play;

const SECRET: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// Keeps a `terse dev` that should have been refused off its well-known port.
const ANY_PORT: (&str, &str) = ("TERSE_LISTEN", "127.0.0.1:0");

#[tokio::test]
async fn a_wrong_call_gets_one_line_and_status_2() -> Result<()> {
    let transcript = r"
        $ terse router --listen 127.0.0.1:0 --join $NODE --cache-sise 1GiB
        ! error: unexpected argument '--cache-sise' found; tip: …'--cache-size'
        [exit status: 2]
        $ terse node --listen 127.0.0.1:0
        ! error: the following required arguments were not provided: --data <DIR>
        [exit status: 2]
        $ terse node --data d --listen 7000
        ! error: invalid value '7000' for '--listen <ADDR>': write HOST:PORT, …
        [exit status: 2]
        $ terse node --data d --listen 0.0.0.0:0
        ! error: --advertise is needed: others cannot connect to 0.0.0.0:0
        [exit status: 2]
        $ TERSE_SECRET= terse node --data d --listen 127.0.0.1:0
        ! error: TERSE_SECRET is not set; …
        [exit status: 2]
        $ TERSE_SECRET=hunter2 terse node --data d --listen 127.0.0.1:0 2>&1 | grep -v hunter2
        error: TERSE_SECRET: …64 hex digits…
        $ TERSE_CACHE_SIZE=256M terse dev
        ! error: TERSE_CACHE_SIZE: invalid value '256M' for …256MiB…
        [exit status: 2]
        $ TERSE_LOG=terse=loud terse dev
        ! error: TERSE_LOG: …
        [exit status: 2]
        $ TERSE_ADMIN_KEY='two words' terse dev
        ! error: TERSE_ADMIN_KEY must be visible ASCII characters, without spaces
        [exit status: 2]
        $ terse init --nodes $NODE,$NODE
        ! error: --nodes names 127.… twice
        [exit status: 2]
        $ terse init --nodes $NODE --replicas 3
        ! error: --replicas 3 needs as many nodes, but --nodes names 1
        [exit status: 2]
        $ terse shorten example.com
        ! error: no router is known; set TERSE_URL and TERSE_KEY, or run `terse dev`
        [exit status: 2]
        $ terse shorten example.com --length 3
        ! error: invalid value '3' for '--length <N>': must be from 4 to 10, not 3
        [exit status: 2]
        $ terse shorten example.com example.org --alias both
        ! error: --alias names one link, so give one URL
        [exit status: 2]
        $ terse edit spring
        ! error: nothing to change; give --url, …
        [exit status: 2]
        $ ls
        $ terse router --help | grep -c -e TERSE_STALE_FOR -e $TERSE_SECRET
        1
    ";
    let sandbox = Sandbox::new()?;
    let node = sandbox.address()?.to_string();
    play(&sandbox, &[("TERSE_SECRET", SECRET), ("NODE", &node), ANY_PORT], transcript).await
}

#[tokio::test]
async fn capacity_sizes_a_cluster_and_says_on_what_grounds() -> Result<()> {
    let transcript = r#"
        $ terse capacity | grep -v '^ '
        Links        365 billion
        Code length  7 or more
        Disk         …TiB in all…
        Nodes        63 of 4 cores and 3.6 TiB, set by disk
        Routers      …
        Measured
        Extrapolated
        Assumed
        $ terse capacity --url-size 70 | grep -c -e 'links to 365 billion' -e 'To URLs of 70 B'
        2
        $ terse capacity --creates-a-day 1k --visits-a-second 10 | grep -e ^Nodes -e 'links to'
        Nodes        3 of …, set by replicas
        $ terse capacity --creates-a-day 50k --years 2 --json
        {…"links":36500000,…}
        $ terse capacity --years ten
        ! error: invalid value 'ten' for '--years <N>': write a number such as …
        [exit status: 2]
        $ terse capacity --creates-a-day 900B --years 1k
        ! error: that is more links than the longest codes have room for
        [exit status: 1]
    "#;
    play(&Sandbox::new()?, &[], transcript).await
}

#[tokio::test]
async fn a_bad_settings_file_is_refused_by_line() -> Result<()> {
    let transcript = r#"
        $ terse dev --config terse.toml
        ! error: terse.toml: cannot read it: No such file or directory…
        [exit status: 2]
        $ echo 'zone = "a"' > terse.toml; terse dev --config terse.toml
        ! error: terse.toml: zone: not a setting of `terse dev`
        [exit status: 2]
        $ echo 'stale_for = "soon"' > terse.toml; TERSE_CONFIG=terse.toml terse dev --stale-for 1h
        ! error: terse.toml: stale_for: invalid value 'soon' …is not a duration…
        [exit status: 2]
        $ printf '\nthreads = four' > terse.toml; terse dev --config terse.toml
        ! error: terse.toml: line 2: …
        [exit status: 2]
    "#;
    play(&Sandbox::new()?, &[ANY_PORT], transcript).await
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_a_line() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let [line, variable, flag] = [sandbox.address()?, sandbox.address()?, sandbox.address()?];
    let file = sandbox.folder().join("terse.toml");
    let absent_node = sandbox.address()?;
    fs::write(&file, format!("listen = '{line}'\njoin = ['{absent_node}']\nsecret = '{SECRET}'"))?;

    let by_line = terse(&sandbox).args(["router"]).flag("--config", file.display());
    let by_variable = by_line.clone().env("TERSE_LISTEN", &variable.to_string());
    for (name, launch, expected) in [
        ("line", by_line.clone(), line),
        ("empty", by_line.env("TERSE_LISTEN", ""), line),
        ("variable", by_variable.clone(), variable),
        ("flag", by_variable.flag("--listen", flag), flag),
    ] {
        let mut router = sandbox.spawn(name, launch)?;
        assert_eq!(logged(&mut router, "router listening on ").await?, expected.to_string());
        assert!(router.terminate().await?.success(), "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_logs_the_ports_that_it_was_given() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let launch =
        terse(&sandbox).env("TERSE_SECRET", SECRET).args(["node", "--listen", "127.0.0.1:0"]);
    let launch = launch.flag("--data", sandbox.folder().join("node").display());
    let mut node = sandbox.spawn("node", launch.flag("--metrics-listen", "127.0.0.1:0"))?;
    let address = logged(&mut node, "node listening on ").await?;
    let metrics = logged(&mut node, "metrics listening on ").await?;

    let transcript = r#"
        $ TERSE_LOG=off terse node --data other --listen $NODE
        ! error: cannot listen on 127.0.0.1:…: Address already in use…
        [exit status: 1]
        $ terse init --nodes $NODE | head -1
        Cluster … is ready (nodes: 1, ranges: 16, replicas: 1).
        $ curl -sS --noproxy '*' $METRICS/-/healthy
        healthy
        $ curl -sS --noproxy '*' $METRICS/metrics | grep '^# TYPE terse_' > /dev/null
    "#;
    let variables = [("TERSE_SECRET", SECRET), ("NODE", &address), ("METRICS", &metrics)];
    play(&sandbox, &variables, transcript).await?;
    assert!(node.terminate().await?.success());
    Ok(())
}

#[tokio::test]
async fn init_shows_its_key_once_and_status_shows_the_cluster() -> Result<()> {
    let mut cluster = Cluster::start_nodes(Spec::new(env!("CARGO_BIN_EXE_terse"))).await?;
    let (secret, nodes) = (cluster.spec.secret.clone(), cluster.join());
    let variables = [("TERSE_SECRET", &*secret), ("TERSE_LOG", "off"), ("NODES", &nodes)];
    let transcript = r#"
        $ terse init --nodes $NODES --ranges 2
        Cluster … is ready (nodes: 3, ranges: 2, replicas: 3).
        Admin key, shown only now: terse_…
        $ terse init --nodes $NODES
        Cluster … already exists; nothing changed (nodes: 3, ranges: 2, replicas: 3).
        $ TERSE_ADMIN_KEY=a-second-thought-key terse init --nodes $NODES --json
        {…"admin_key":null…}
        ! warning: the cluster keeps the admin key of the first `terse init`
    "#;
    play(&cluster.sandbox, &variables, transcript).await?;

    cluster.settle().await?;
    let transcript = r"
        $ terse cluster status --join $NODES | tr -s ' '
        Cluster … is settled (replicas: 3, version: 2).
        NODE ADDRESS ZONE STATE REPLICAS LEADERS SIZE ON DISK FREE RELEASE
        … default up …B 0.…
        … default up …B 0.…
        … default up …B 0.…
        RANGE START END LINKS SIZE LEADER REPLICAS
        meta … …,…,…
        … …,…,…
        … …,…,…
    ";
    play(&cluster.sandbox, &variables, transcript).await
}

#[tokio::test]
async fn an_interrupted_init_shows_the_key_that_it_may_have_set() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let silent_node = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let init = terse(&sandbox).env("TERSE_SECRET", SECRET).args(["init"]);
    let mut init = sandbox.spawn("init", init.flag("--nodes", silent_node.local_addr()?))?;
    let _begun = tokio::time::timeout(terse_testkit::TIMEOUT, silent_node.accept()).await??;

    assert_eq!(init.terminate().await?.code(), Some(1));
    assert!(init.log().contains("it may be the cluster's admin key: terse_"), "{}", init.log());
    Ok(())
}

#[tokio::test]
async fn the_link_commands_find_dev_by_themselves() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let data = sandbox.folder().join("elsewhere").display().to_string();
    let mut dev =
        Dev::start(&sandbox, &["--data", &data, "--base-url", "https://sho.example/s"]).await?;
    let transcript = r#"
        $ terse shorten example.com/spring --alias spring --expires-at 2100-01-01T01:00:00+01:00
        https://sho.example/s/spring
        $ terse get https://sho.example/s/spring
        Short URL   https://sho.example/s/spring
        Leads to    https://example.com/spring
        State       active
        Clicks      0
        Expires     2100-01-01T00:00:00Z
        Owner       …
        Created     20…Z
        Created by  …
        Updated     20…Z
        Updated by  …
        $ terse edit spring --url example.com/summer --no-expiry --disable --json
        {"code":"spring",…"url":"https://example.com/summer",…"disabled":true,…"expires_at":null,…}
        $ terse edit spring --enable | grep State
        State       active
        $ terse shorten example.com --alias spring
        ! error: example.com: …(409 …)
        [exit status: 1]
        $ terse shorten example.com/1 ftp://example.com/2 example.com/3 --json
        {"code":…"url":"https://example.com/1"…}
        {"error":{…"status":422…}}
        {"code":…"url":"https://example.com/3"…}
        ! error: ftp://example.com/2: …scheme…
        ! error: 1 of 3 URLs failed
        [exit status: 1]
        $ { terse shorten $(seq -f example.com/%g 3000); echo "status $?" >&2; } | head -1
        https://sho.example/s/…
        ! status 0
        $ terse delete https://other.example/s/spring
        ! error: that is another site's URL; this cluster's spring is https://sho.example/s/spring
        [exit status: 1]
        $ terse delete https://sho.example/spring; terse delete https://sho.example/s/more/spring
        ! error: that is not one of this cluster's short URLs, which look like https://sho.example/s/CODE
        ! error: …(404 …)
        [exit status: 1]
        $ TERSE_KEY=wrong terse delete spring
        ! error: …(401 …)
        [exit status: 1]
        $ terse delete spring
        Deleted spring
        $ terse get spring
        ! error: …(410 …)
        [exit status: 1]
    "#;
    play(&sandbox, &[], transcript).await?;

    dev.process.kill()?;
    let transcript = r"
        $ terse get spring
        ! error: cannot reach the router at http://127.0.0.1:…/s: Connection refused…
        [exit status: 1]
    ";
    play(&sandbox, &[], transcript).await
}

#[tokio::test]
async fn the_dev_key_goes_to_no_other_url() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let dev = Dev::start(&sandbox, &[]).await?;
    let stranger = TcpListener::bind("127.0.0.1:0")?;
    let stranger_url = format!("http://{}", stranger.local_addr()?);
    let transcript = r"
        $ TERSE_URL=$STRANGER terse shorten example.com
        ! error: set TERSE_KEY to an API key for http://127.0.0.1:…
        [exit status: 2]
        $ TERSE_URL=$DEV/ http_proxy=$STRANGER terse shorten example.com
        http://127.0.0.1:…/…
    ";
    play(&sandbox, &[("STRANGER", &stranger_url), ("DEV", &dev.url)], transcript).await?;

    stranger.set_nonblocking(true)?;
    assert!(stranger.accept().is_err(), "something connected to the stranger");
    Ok(())
}
