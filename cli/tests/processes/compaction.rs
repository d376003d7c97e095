//! `terse cluster compact`.

use serde_json::Value;
use terse_client::NewLink;
use terse_testkit::Spec;

use crate::cluster::{TestCluster, create_all, each, new_url, spec, visit_all};

#[tokio::test]
async fn compaction_frees_the_room_of_erased_links_and_keeps_the_rest() {
    let cluster =
        TestCluster::start(Spec { nodes: 1, replicas: 1, routers: 1, ranges: 2, ..spec() }).await;
    let (client, node) = (cluster.client(0), cluster.nodes[0].address.to_string());
    let long = |_| NewLink::new(String::from_iter((0..20).map(|_| new_url())));
    let links = create_all(&client, &Vec::from_iter((0..200).map(long))).await;
    let compact = async || {
        let said = cluster.operate(&["compact", &node, "--json"]).await.unwrap();
        serde_json::from_str::<Value>(&said).unwrap()["bytes"].as_u64().unwrap()
    };
    let full = compact().await;

    let (kept, doomed) = links.split_at(20);
    each(doomed, async |link| client.erase(&link.code, None).await.unwrap()).await;
    let emptied = compact().await;
    assert!(emptied < full / 3, "{emptied} of {full} bytes are left");
    visit_all(&client, kept).await;
    assert_eq!(client.visit(&doomed[0].code).await.unwrap().status, 410);
}
