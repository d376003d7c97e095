//! Undoing bulk changes and imports.

use terse_client::{Bulk, BulkAction, NewLink};

use super::*;
use crate::cluster::{SPREAD, create_all, new_url, visit_all};

#[tokio::test]
async fn a_bulk_delete_is_undone_except_for_the_links_that_were_changed_since() {
    let cluster = TestCluster::start(small().with_router_flags(SPREAD)).await;
    let client = cluster.client(0);
    let tagged = |n| NewLink {
        alias: (n == 0).then(|| "reused".to_owned()),
        tags: vec!["t".into()],
        ..NewLink::new(new_url())
    };
    let links = create_all(&client, &Vec::from_iter((0..3500).map(tagged))).await;
    let bulk = Bulk { tag: Some("t".into()), ..Bulk::new(BulkAction::Delete) };
    let counted = client.bulk(&Bulk { dry_run: true, ..bulk.clone() }).all().await.unwrap();
    assert_eq!(counted.iter().map(|step| step.changed).sum::<u64>(), 3500);
    let steps = client.bulk(&bulk).all().await.unwrap();
    let operation = steps[0].operation.unwrap();
    assert!(steps.len() > 3 && steps.iter().all(|step| step.operation == Some(operation)));
    assert_eq!(steps.iter().map(|step| step.changed).sum::<u64>(), 3500);

    client.create(&NewLink { alias: Some("reused".into()), ..NewLink::new(PAGE) }).await.unwrap();
    client.erase(&links[1], None).await.unwrap();
    client.undo(&links[2], None, None).await.unwrap();
    let mut own = None;
    for expected in [(3497, 1), (0, 3498)] {
        let steps = cluster.client(1).undo_operation(operation).all().await.unwrap();
        let sums =
            steps.iter().fold((0, 0), |sums, it| (sums.0 + it.undone, sums.1 + it.unchanged));
        assert_eq!(sums, expected);
        let mut reasons =
            Vec::from_iter(steps.iter().flat_map(|it| &it.skipped).map(|it| &*it.reason));
        reasons.sort_unstable();
        assert_eq!(reasons, ["it was changed after the operation", "it was erased"]);
        own = own.or(Some(steps[0].operation));
    }
    visit_all(&client, &links[2..]).await;
    assert_eq!(client.get("reused").await.unwrap().link.url, PAGE);

    let redone = client.undo_operation(own.unwrap()).all().await.unwrap();
    assert_eq!(redone.iter().map(|step| step.undone).sum::<u64>(), 3497);
    assert_eq!(client.visit(&links[3]).await.unwrap().status, 410);
}

#[tokio::test]
async fn an_import_is_undone_as_a_whole_and_can_be_made_again() {
    let cluster = TestCluster::start(small()).await;
    let [admin, _] = Caller::admins(&cluster);
    let (ann, bob) = (admin.enrol("ann", "editor").await, admin.enrol("bob", "editor").await);
    ann.post("/links", json!({"url": PAGE, "alias": "old"})).await.expect(201);
    let row = |code: &str, page: u8| json!({"code": code, "url": format!("{OTHER_PAGE}/{page}")});
    let first = json!({"links": [row("old", 1), row("new", 1), {"url": PAGE}]});
    let answer = ann.post("/import?overwrite=true", first.clone()).await.expect(200);
    let (id, generated) = (text(&answer["operation"]), text(&answer["results"][2]["link"]["code"]));
    let second = json!({"links": [row("old", 2), row("new", 2)]});
    ann.post(&format!("/import?overwrite=true&operation={id}"), second).await.expect(200);

    let path = &format!("/operations/{id}/undo");
    bob.post(path, Value::Null).await.assert_problem(404, "no operation");
    ann.post("/operations/00000000000000000000/undo", Value::Null).await.expect(404);
    let step = ann.post(path, Value::Null).await.expect(200);
    assert_eq!(json!([step["undone"], step["skipped"], step["next"]]), json!([3, [], null]));
    assert_eq!(ann.visit("old").await.as_deref(), Ok(PAGE));
    assert_eq!([ann.visit("new").await, ann.visit(&generated).await], [Err(410), Err(410)]);

    let again = ann.post("/import", first).await.expect(200);
    let outcomes = [1, 2].map(|item| again["results"][item]["link"]["outcome"].clone());
    assert_eq!(outcomes, ["created", "created"]);
}
