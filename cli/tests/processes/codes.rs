//! A code names one link (P2). Some of these speak to the nodes as a router does, to set up what
//! chance would take years to.

use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use terse_client::{ImportOptions, ImportResult, NewLink, PortableLink};
use terse_model::{Alphabet, Cipher, Code, Id, Key, Length, RequestId, Shape};
use terse_protocol::{
    Action, Block, Catalog, Outcome, Write,
    message::{Read, ReadFrom, ReadReply, Request, RpcError},
};
use terse_testkit::Spec;
use terse_wire::{Channel, Credentials, ExpectedPeer, connect};

use crate::cluster::{TestCluster, create_all, create_links, new_url, redirects, spec, visit_all};

fn one_node() -> Spec {
    Spec { nodes: 1, replicas: 1, routers: 1, ..spec() }
}

fn aliased(alias: &str) -> NewLink {
    NewLink { alias: Some(alias.to_owned()), ..NewLink::new(new_url()) }
}

async fn ask<A: DeserializeOwned>(cluster: &TestCluster, request: Request) -> A {
    let credentials = Credentials::new(&cluster.spec.secret.parse().unwrap());
    let address = cluster.nodes[0].address.to_string();
    let (_, cluster_id) =
        connect(&credentials, &address, ExpectedPeer::Any, Channel::Admin).await.unwrap();
    let cluster_id = ExpectedPeer::Cluster(cluster_id.unwrap());
    let timeout = Duration::from_secs(60);
    terse_wire::call_once(&credentials, &address, cluster_id, Channel::Service, &request, timeout)
        .await
        .unwrap()
}

async fn catalog(cluster: &TestCluster) -> Catalog {
    ask::<Option<Catalog>>(cluster, Request::Catalog).await.unwrap()
}

#[tokio::test]
async fn generated_codes_step_over_aliases() {
    // From blocks as small as these, codes are dealt in the order of their IDs.
    let cluster = TestCluster::start(one_node().with_router_flags(&["--max-id-block", "8"])).await;
    let (client, cipher) =
        (cluster.client(0), Cipher::new(&catalog(&cluster).await.backed_up.cipher_key));
    let code = |id| cipher.code(Shape::mixed_case(Length::DEFAULT), Id(id)).to_string();
    let aliases = create_all(&client, &[0, 1, 2].map(|id| aliased(&code(id)))).await;
    client.delete(&code(2), None).await.unwrap();

    let generated = create_links(&client, 1).await;
    assert_eq!(generated[0].code, code(3));
    visit_all(&client, &aliases[..2]).await;

    client.delete(&code(3), None).await.unwrap();
    assert_eq!(client.create(&aliased(&code(3))).await.unwrap_err().status(), Some(409));
}

#[tokio::test]
async fn generated_codes_go_round_imported_ones() {
    const IMPORTED: u64 = 200;
    let cluster = TestCluster::start(one_node().with_router_flags(&["--max-id-block", "15"])).await;
    let (client, cipher) =
        (cluster.client(0), Cipher::new(&catalog(&cluster).await.backed_up.cipher_key));
    let code = |id| cipher.code(Shape::mixed_case(Length::DEFAULT), Id(id)).to_string();
    let portable = |id| PortableLink { code: Some(code(id)), ..PortableLink::new(new_url()) };
    let rows = Vec::from_iter((0..IMPORTED).map(portable));
    let results = client.import(&rows, ImportOptions::default()).await.unwrap();
    assert!(results.iter().all(|result| matches!(result, ImportResult::Link(_))));

    let later = create_links(&client, 2 * IMPORTED as usize).await;
    assert!(later.iter().any(|link| link.code == code(IMPORTED)), "the codes were not foretold");
    visit_all(&client, &later).await;
    for (id, row) in (0..).zip(&rows) {
        assert!(redirects(&client.visit(&code(id)).await.unwrap(), &row.url));
    }
}

#[tokio::test]
async fn a_counter_can_be_moved_ahead_and_never_back() {
    let mut cluster = TestCluster::start(one_node()).await;
    let earlier = create_links(&cluster.client(0), 10).await;
    let unasked = cluster.operate(&["advance", "--to", "3500000000000"]).await.unwrap_err();
    assert!(format!("{unasked:#}").contains("99.4% of the codes"), "{unasked:#}");
    for to in ["5000000000", "7"] {
        let said = cluster.operate(&["advance", "--to", to, "--yes"]).await.unwrap();
        assert!(said.contains("begins at 5000000000,"), "{said}");
    }
    let refused =
        cluster.operate(&["advance", "--length", "4", "--to", "14776336"]).await.unwrap_err();
    assert!(format!("{refused:#}").contains("would use up length 4"), "{refused:#}");

    cluster.routers[0].process.restart().unwrap();
    cluster.routers[0].ready().await.unwrap();
    let (client, cipher) =
        (cluster.client(0), Cipher::new(&catalog(&cluster).await.backed_up.cipher_key));
    let later = create_links(&client, 1).await;
    let (_, id) = cipher.id(Alphabet::MixedCase, &Code::parse(&later[0].code).unwrap()).unwrap();
    assert!(id >= Id(5_000_000_000), "{id:?}");
    visit_all(&client, &[earlier, later].concat()).await;
}

#[tokio::test]
async fn a_length_that_is_used_up_says_so() {
    let cluster = TestCluster::start(one_node()).await;
    let (client, length) = (cluster.client(0), Length::new(4).unwrap());
    let all_but_two = Request::Grant { length, size: length.capacity() - 2 };
    ask::<Result<Option<Block>, RpcError>>(&cluster, all_but_two).await.unwrap().unwrap();

    let short = || NewLink { length: Some(4), ..NewLink::new(new_url()) };
    visit_all(&client, &create_all(&client, &[short(), short()]).await).await;
    let refused = client.create(&short()).await.unwrap_err();
    assert_eq!(refused.status(), Some(409));
    assert!(refused.to_string().contains("length: has no codes left"), "{refused}");
    create_links(&client, 1).await;
}

#[tokio::test]
async fn a_range_neither_writes_nor_reads_a_key_of_another() {
    let cluster = TestCluster::start(one_node()).await;
    let key = Key::on_default_domain(Code::parse("astray").unwrap());
    let map = catalog(&cluster).await.directory.ranges;
    let range = map.ranges().iter().find(|r| !r.interval.contains(key.position())).unwrap().id;

    let write = Write {
        author: None,
        key: key.clone(),
        request: RequestId(1),
        action: Action::Confirm,
        queue_for_scanner: false,
    };
    let ops = vec![terse_protocol::Op::Write(write)];
    let written: Result<Vec<Outcome>, RpcError> =
        ask(&cluster, Request::Write { range, ops }).await;
    assert_eq!(written, Ok(vec![Outcome::NotOwned]));
    let read = Request::Read(vec![Read { range, key, from: ReadFrom::Leader }]);
    assert_eq!(ask::<Vec<ReadReply>>(&cluster, read).await, [Err(RpcError::NotOwned)]);
}

/// Five nodes, so that each lacks some ranges and two lack the meta group.
#[tokio::test]
async fn one_of_many_racing_claims_wins_also_after_a_delete() {
    let cluster = TestCluster::start(Spec { nodes: 5, ..spec() }).await;
    let clients = [cluster.client(0), cluster.client(1)];
    for _ in 0..3 {
        let claims = (0..100).map(async |n| clients[n % 2].create(&aliased("prize")).await);
        let (won, lost): (Vec<_>, Vec<_>) =
            join_all(claims).await.into_iter().partition(Result::is_ok);
        let won: Vec<_> = won.into_iter().flatten().collect();
        assert_eq!(won.len(), 1);
        assert!(lost.into_iter().all(|lost| lost.unwrap_err().status() == Some(409)));
        for client in &clients {
            assert_eq!(visit_all(client, &won).await, 0);
        }
        clients[0].delete("prize", None).await.unwrap();
    }
}
