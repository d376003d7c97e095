//! With no node left, a router serves what it has, says that it is stale, and guesses nothing (P4).

use anyhow::ensure;
use terse_client::NewLink;
use terse_rig::until;

use crate::bed::{Bed, create_links, each, new_url, random_code, spec, visit_all};

/// Enough to have some in every range.
const LINKS: usize = 200;

#[tokio::test]
async fn cached_links_outlive_all_nodes_and_the_rest_comes_back_with_them() {
    let mut bed = Bed::start(spec()).await;
    let (writer, reader) = (bed.client(0), bed.client(1));
    let cached = create_links(&writer, LINKS).await;
    let uncached = create_links(&writer, LINKS / 10).await;
    bed.await_filters(1).await;
    let all_cached = async || {
        let before = bed.visits(1, "cache").await;
        visit_all(&reader, &cached).await;
        let hits = bed.visits(1, "cache").await - before;
        ensure!(hits == LINKS, "it holds {hits}");
        Ok(())
    };
    until("the cache to hold every link", all_cached).await.unwrap();

    for node in &mut bed.nodes {
        node.process.kill().unwrap();
    }
    let stale_count_is = async |expected: usize| {
        let stale = visit_all(&reader, &cached).await;
        ensure!(stale == expected, "{stale} of {LINKS} answers are marked stale");
        Ok(())
    };
    until("the leases to lapse", async || stale_count_is(LINKS).await).await.unwrap();

    let unknown = (0..uncached.len()).map(|_| random_code());
    each(uncached.iter().map(|link| link.code.clone()).chain(unknown), async |code| {
        assert_eq!(reader.visit(&code).await.unwrap().status, 503, "/{code}");
    })
    .await;
    let (code, link) = (&cached[0].code, NewLink::new(new_url()));
    let (get, create, delete) = tokio::join!(
        reader.get(code),
        reader.create(&link),
        reader.delete(&uncached[0].code, None)
    );
    for error in [get.unwrap_err(), create.unwrap_err(), delete.unwrap_err()] {
        assert_eq!(error.status(), Some(503), "{error:?}");
    }
    assert!(reader.ready().await.unwrap(), "a load balancer would take the router away");

    for node in &mut bed.nodes {
        node.process.restart().unwrap();
    }
    bed.settle().await.unwrap();
    bed.await_filters(1).await;
    until("the leases to return", async || stale_count_is(0).await).await.unwrap();
    // Not the first: a delete that got a 503 may or may not have happened.
    visit_all(&reader, &uncached[1..]).await;
    visit_all(&bed.client(0), &create_links(&reader, LINKS).await).await;
}

#[tokio::test]
async fn a_stop_signal_ends_every_server_cleanly_and_keeps_the_links() {
    let mut bed = Bed::start(spec()).await;
    let links = create_links(&bed.client(0), LINKS).await;
    let cluster = &mut *bed;

    for server in cluster.routers.iter_mut().chain(&mut cluster.nodes) {
        let status = server.process.terminate().await.unwrap();
        assert!(status.success(), "{}: {status}", server.process.name());
    }
    for server in cluster.nodes.iter_mut().chain(&mut cluster.routers) {
        server.process.restart().unwrap();
    }
    bed.settle().await.unwrap();
    bed.routers[1].ready().await.unwrap();
    visit_all(&bed.client(1), &links).await;
}
