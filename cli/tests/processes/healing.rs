//! What nodes lose is rebuilt: by the cluster while a majority lives, and by `recover` if not.

use std::fs;
use std::time::Instant;

use anyhow::ensure;
use terse_client::{Link, LinkPatch, NewLink};
use terse_testkit::{Spec, until};

use crate::cluster::{TestCluster, create_links, new_url, spec, visit_all};
use crate::failover::assert_nothing_lost;
use crate::load::Load;

#[tokio::test]
#[ignore = "long"]
async fn a_dead_nodes_replicas_are_rebuilt_and_it_can_come_back() {
    let spec = Spec { nodes: 4, ranges: 8, ..spec() }.with_node_flags(&["--dead-after", "5s"]);
    let mut cluster = TestCluster::start(spec).await;
    let mut load = Load::start([cluster.client(0), cluster.client(1)]);
    load.await_progress_after(Instant::now()).await;

    let leader = cluster.settled().await.unwrap().meta.leader.unwrap();
    let victim = cluster.nodes.iter().position(|node| node.address.to_string() == leader).unwrap();
    cluster.nodes[victim].process.kill().unwrap();
    let status = cluster.settled().await.unwrap();
    assert_eq!((&*status.nodes[victim].state, status.nodes[victim].replicas), ("dead", 0));
    assert!(status.groups().all(|g| g.replicas.len() == 3 && !g.replicas.contains(&leader)));

    cluster.nodes[victim].process.restart().unwrap();
    assert_eq!(cluster.settle().await.unwrap().nodes[victim].replicas, 6);
    assert_nothing_lost(&cluster.client(0), &load.stop().await).await;
    cluster.await_identical().await;
}

#[tokio::test]
#[ignore = "long"]
async fn a_wiped_node_is_a_new_one_and_takes_the_place_of_its_former_self() {
    let mut cluster = TestCluster::start(Spec { routers: 1, ..spec() }).await;
    let links = create_links(&cluster.client(0), 500).await;

    cluster.nodes[2].process.kill().unwrap();
    let refused = cluster.refusal(&["remove", "3"]).await;
    assert!(refused.contains("add a node"), "{refused}");
    fs::remove_dir_all(cluster.data(2)).unwrap();
    let join = cluster.join();
    cluster.nodes[2].process.set_env("TERSE_JOIN", &join);
    cluster.nodes[2].process.restart().unwrap();
    // As a Compose file or a Job would, at every start.
    cluster.init().await.unwrap();

    let ids: Vec<_> = cluster.settled().await.unwrap().nodes.iter().map(|node| node.id).collect();
    assert_eq!(ids, [1, 2, 4]);
    cluster.await_identical().await;
    visit_all(&cluster.client(0), &links).await;
}

#[tokio::test]
async fn a_node_that_a_majority_needs_cannot_be_drained() {
    let mut cluster = TestCluster::start(Spec { nodes: 4, routers: 0, ..spec() }).await;
    cluster.nodes[3].process.kill().unwrap();
    let has_elected = async || {
        let status = cluster.status().await?;
        ensure!(status.groups().all(|group| group.leader.is_some()), "{status:?}");
        Ok(())
    };
    until("new leaders", has_elected).await.unwrap();
    let refused = cluster.refusal(&["drain", "1"]).await;
    assert!(refused.contains("for its majority"), "{refused}");

    cluster.operate(&["remove", "4"]).await.unwrap();
    assert_eq!(cluster.settled().await.unwrap().nodes.len(), 3);
}

/// Creates until every range takes writes again.
async fn create_again(cluster: &TestCluster, router: usize) -> Vec<Link> {
    let (client, mut links) = (cluster.client(router), Vec::new());
    while links.len() < 100 {
        let create = async || Ok(client.create(&NewLink::new(new_url())).await?);
        links.push(until("a create", create).await.unwrap());
    }
    links
}

#[tokio::test]
async fn a_lost_majority_is_recovered_from_one_survivor() {
    let mut cluster = TestCluster::start(Spec { ranges: 4, ..spec() }).await;
    let mut links = create_links(&cluster.client(0), 500).await;
    let rule = terse_client::Rule::new("bad.example", terse_client::RuleAction::Block);
    cluster.client(0).set_rules(std::slice::from_ref(&rule)).await.unwrap();
    cluster.await_identical().await;
    assert!(cluster.operate(&["recover"]).await.unwrap().contains("nothing to recover"));
    visit_all(&cluster.client(1), &links).await;

    cluster.nodes[..2].iter_mut().for_each(|node| node.process.kill().unwrap());
    let has_noticed = async || {
        let status = cluster.status().await?;
        ensure!(status.groups().all(|group| group.leader.is_none()), "{status:?}");
        Ok(status.problems.join("\n"))
    };
    let problems = until("the leaders to go", has_noticed).await.unwrap();
    assert!(problems.contains("4 ranges have lost") && problems.contains("cluster recover"));
    let warning = cluster.refusal(&["recover"]).await;
    assert!(warning.contains("lost for good") && warning.contains("--yes"), "{warning}");

    cluster.operate(&["recover", "--yes"]).await.unwrap();
    links.extend(create_again(&cluster, 0).await);
    // The other router has this link in its cache from before.
    let patch = LinkPatch { url: Some(new_url()), ..LinkPatch::default() };
    links[0] = cluster.client(0).edit(&links[0].code, &patch, None).await.unwrap().link;
    cluster.await_filters(1).await;
    visit_all(&cluster.client(1), &links).await;
    assert_eq!(cluster.client(1).rules().all().await.unwrap(), [rule]);
    let left = cluster.nodes[2].metrics().await.unwrap();
    let [left, all] =
        ["terse_ids_left", "terse_ids_capacity"].map(|m| left.sum(m, &[("length", "7")]));
    assert!(all - left > 1e9, "the counters were not moved ahead");

    for _ in 0..2 {
        cluster.add_node(&[]).await.unwrap();
    }
    let status = cluster.settled().await.unwrap();
    assert!(status.groups().all(|group| group.replicas.len() == 3));
    cluster.await_identical().await;

    // Together the lost nodes are the old majority, yet they find that they have no say.
    cluster.nodes[..2].iter_mut().for_each(|node| node.process.restart().unwrap());
    for node in &mut cluster.nodes[..2] {
        assert!(node.process.exit().await.unwrap().success());
    }
    visit_all(&cluster.client(0), &links).await;
}

#[tokio::test]
#[ignore = "long"]
async fn a_recovery_that_is_cut_short_is_finished_without_the_nodes_that_it_gave_up() {
    let mut cluster = TestCluster::start(Spec { ranges: 24, routers: 1, ..spec() }).await;
    let links = create_links(&cluster.client(0), 500).await;
    cluster.await_identical().await;
    cluster.nodes[..2].iter_mut().for_each(|node| node.process.kill().unwrap());
    let is_lost = async || {
        ensure!(cluster.status().await?.groups().all(|group| group.leader.is_none()), "one leads");
        Ok(())
    };
    until("the leaders to go", is_lost).await.unwrap();

    // Ranges are rebuilt one at a time, so the first is followed by many more.
    let mut first_run =
        cluster.sandbox.spawn("recover", cluster.command(&["recover", "--yes"])).unwrap();
    while !cluster.nodes[2].process.log().contains("the range's only one") {
        first_run.check_alive().unwrap();
    }
    first_run.kill().unwrap();
    let problems = cluster.status().await.unwrap().problems.join("\n");
    assert!(problems.contains("a recovery is unfinished"), "{problems}");

    cluster.nodes[..2].iter_mut().for_each(|node| node.process.restart().unwrap());
    let keep_silent = async || {
        let nodes = cluster.status().await?.nodes;
        ensure!(
            nodes[..2]
                .iter()
                .all(|node| node.state != "down" && node.state != "dead" && node.bytes == 0),
            "{nodes:?}"
        );
        Ok(())
    };
    until("the nodes that were given up to withdraw", keep_silent).await.unwrap();

    cluster.operate(&["recover", "--yes"]).await.unwrap();
    create_again(&cluster, 0).await;
    cluster.await_filters(0).await;
    visit_all(&cluster.client(0), &links).await;
    assert_eq!(
        cluster.status().await.unwrap().meta.replicas,
        [cluster.nodes[2].address.to_string()]
    );
}

#[tokio::test]
async fn a_recovery_leaves_sound_ranges_alone_and_reports_those_without_a_survivor() {
    let spec = Spec { nodes: 3, replicas: 1, ranges: 3, routers: 1, ..spec() };
    let mut cluster = TestCluster::start(spec).await;
    let links = create_links(&cluster.client(0), 100).await;

    // It holds the meta group's only replica, and one range's.
    cluster.nodes[0].process.kill().unwrap();
    let warning = cluster.refusal(&["recover", "--yes"]).await;
    assert!(warning.contains("1 ranges have no survivor"), "{warning}");
    let status = cluster.status().await.unwrap();
    assert_eq!(status.groups().filter(|group| group.leader.is_none()).count(), 1, "{status:?}");

    // Nothing was thrown away, so the range is back when its node is. Then it moves off that node.
    cluster.nodes[0].process.restart().unwrap();
    assert!(cluster.nodes[0].process.exit().await.unwrap().success());
    assert_eq!(cluster.settled().await.unwrap().nodes.len(), 2);
    cluster.await_filters(0).await;
    visit_all(&cluster.client(0), &links).await;
    let is_counted = async || {
        let links = cluster.client(0).get_owner("admin").await?.links;
        ensure!(links == Some(100), "{links:?}");
        Ok(())
    };
    until("the links to be counted anew", is_counted).await.unwrap();
}
