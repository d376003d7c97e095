//! `GET /changes`.

use std::collections::BTreeMap;

use terse_client::{Bulk, BulkAction, ChangeQuery, NewLink};

use super::*;
use crate::cluster::{SPREAD, create_all, new_url, spec};

/// Returns all changes after `cursor`, read in small pages, and the cursor after them.
pub async fn read_all(caller: &Caller, cursor: Option<&str>) -> (Vec<Value>, String) {
    let (mut changes, mut cursor) = (Vec::new(), cursor.unwrap_or_default().to_owned());
    loop {
        let page = caller.get(&format!("/changes?limit=7&cursor={cursor}")).await.expect(200);
        changes.extend_from_slice(page["changes"].as_array().unwrap());
        cursor = text(&page["next"]);
        if page["more"] == false {
            return (changes, cursor);
        }
    }
}

fn events(changes: &[Value]) -> Vec<String> {
    let event = |it: &Value| {
        format!("{} {} {}", text(&it["event"]), text(&it["code"]), it["link"]["owner"])
    };
    changes.iter().map(event).collect()
}

#[tokio::test]
async fn each_owner_reads_only_its_own_changes() {
    let cluster = TestCluster::start(small()).await;
    let [admin, other] = Caller::admins(&cluster);
    let (ann, bob) = (admin.enrol("ann", "editor").await, other.enrol("bob", "viewer").await);
    ann.post("/links", json!({"url": PAGE, "alias": "early"})).await.expect(201);
    let now = text(&admin.get("/changes?cursor=now").await.expect(200)["next"]);
    ann.post("/links", json!({"url": PAGE, "alias": "gift"})).await.expect(201);
    let transfer = json!({"links": [{"code": "gift", "url": PAGE, "owner": "bob"}]});
    admin.post("/import?overwrite=true", transfer).await.expect(200);

    let (all, end) = read_all(&other, Some(&now)).await;
    assert_eq!(events(&all), [r#"link.created gift "ann""#, r#"link.updated gift "bob""#]);
    assert_eq!(
        events(&read_all(&ann, Some(&now)).await.0),
        [r#"link.created gift "ann""#, "link.deleted gift null"]
    );
    assert_eq!(events(&read_all(&bob, None).await.0), [r#"link.created gift "bob""#]);
    assert_eq!(read_all(&admin, Some(&end)).await, (Vec::new(), end.clone()));

    let since = |time: &str| format!("/changes?since={time}");
    assert_eq!(
        admin.get(&since("2020-01-01T00:00:00Z")).await.expect(200)["changes"][0]["code"],
        "early"
    );
    assert_eq!(admin.get(&since("2999-01-01T00:00:00Z")).await.expect(200)["changes"], json!([]));
    admin.get(&since("yesterday")).await.assert_problem(422, "since: ");
    admin.get(&format!("/changes?cursor={}", &end[1..])).await.assert_problem(422, "cursor: ");
}

#[tokio::test]
async fn a_cursor_survives_splits_and_a_dead_node() {
    let spec = Spec { ranges: 1, ..spec() }.with_node_flags(&["--range-size", "40KiB"]);
    let mut cluster = TestCluster::start(spec.with_router_flags(SPREAD)).await;
    let client = cluster.client(0).with_retry(Default::default());
    let (mut copy, mut query) =
        (BTreeMap::new(), ChangeQuery { limit: Some(97), ..Default::default() });
    let mut read = async |pages: usize| {
        for _ in 0..pages {
            let page = client.changes(&query).await.unwrap();
            for change in page.changes {
                let earlier = copy.insert(change.code, change.version.clone());
                assert_eq!(earlier.map_or(0, |it| it.version) + 1, change.version.version);
            }
            assert!(page.next.len() < 100, "{}", page.next);
            query.cursor = Some(page.next);
            if !page.more {
                break;
            }
        }
    };
    let tagged = |_| NewLink { tags: vec!["t".into()], ..NewLink::new(new_url()) };
    let links = create_all(&client, &Vec::from_iter((0..1000).map(tagged))).await;
    read(2).await;
    let has_split = async || {
        ensure!(cluster.status().await?.ranges.len() >= 4);
        Ok(())
    };
    until("the range to split", has_split).await.unwrap();
    read(2).await;
    cluster.nodes[0].process.kill().unwrap();
    let bulk = Bulk { tag: Some("t".into()), ..Bulk::new(BulkAction::Disable) };
    client.bulk(&bulk).all().await.unwrap();
    read(usize::MAX).await;

    assert_eq!(copy.len(), links.len());
    for link in links {
        let last = copy[&link.code].link.as_ref().unwrap();
        assert!(last.disabled && last.url == link.url, "{last:?}");
    }
}
