//! Importing an export over the links that it came from.

use super::*;

async fn import(caller: &Caller, flags: &str, row: &Value) -> Value {
    let answer = caller.post(&format!("/import?{flags}"), json!({"links": [row]})).await;
    let result = &answer.expect(200)["results"][0];
    result.get("link").map_or(result["error"]["detail"].clone(), |link| link["outcome"].clone())
}

async fn export(caller: &Caller) -> Value {
    caller.get("/export").await.expect(200)["links"][0].clone()
}

#[tokio::test]
async fn an_exported_row_gives_exactly_its_link_but_reverts_a_later_edit_only_by_force() {
    let cluster = TestCluster::start(small()).await;
    let [admin, _] = Caller::admins(&cluster);
    let ann = admin.enrol("ann", "editor").await;
    // A time without milliseconds would stand for its whole second.
    let old = json!({"code": "menu", "url": PAGE, "created_at": "2020-01-01T00:00:00.5Z"});
    assert_eq!(import(&ann, "", &old).await, "created");
    let plain = export(&ann).await;
    let guards = json!({
        "expires_in": "1h",
        "password": "open sesame",
        "targets": [{"url": OTHER_PAGE, "device": ["ios"]}],
    });
    ann.patch("/links/menu", guards).await.expect(200);
    let guarded = export(&ann).await;

    for flags in ["overwrite=true", "overwrite=true&dry_run=true"] {
        assert!(text(&import(&ann, flags, &plain).await).contains("changed here since"));
    }
    // An editor's export has no password hashes, so the link keeps its own.
    assert_eq!(import(&ann, "overwrite=true", &guarded).await, "unchanged");
    let mut retitled = guarded.clone();
    retitled["title"] = json!("Lunch");
    assert_eq!(import(&ann, "overwrite=true", &retitled).await, "overwritten");
    assert_eq!(export(&ann).await["protected"], true);

    assert_eq!(import(&ann, "overwrite=true&force=true", &plain).await, "overwritten");
    let mut now = export(&ann).await;
    now.as_object_mut().unwrap().remove("updated_at");
    assert_eq!(now, plain);
    assert_eq!(import(&ann, "overwrite=true", &plain).await, "unchanged");
    assert!(
        text(&import(&ann, "overwrite=true&force=true", &guarded).await).starts_with("password: ")
    );
    ann.post("/import?force=true", json!({"links": []})).await.assert_problem(422, "force: ");
}

#[tokio::test]
async fn an_import_over_a_deleted_link_loses_no_edit_no_block_and_no_used_visit() {
    let cluster = TestCluster::start(small()).await;
    let [admin, _] = Caller::admins(&cluster);
    let ann = admin.enrol("ann", "editor").await;
    let old = json!({"code": "once", "url": PAGE, "max_visits": 1, "created_at": "2020-01-01T00:00:00.5Z"});
    assert_eq!(import(&ann, "", &old).await, "created");
    let row = export(&ann).await;
    let delete = async || _ = ann.delete("/links/once").await.expect(204);

    delete().await;
    assert_eq!(import(&ann, "overwrite=true", &row).await, "created");
    ann.with_header("user-agent", BROWSER).visit("once").await.unwrap();
    assert_eq!(undo(&ann, "once", json!({"to": 1})).await.expect(200)["visits_left"], 0);

    ann.patch("/links/once", json!({"password": "open sesame"})).await.expect(200);
    delete().await;
    assert!(text(&import(&ann, "overwrite=true", &row).await).contains("undo the delete"));
    assert_eq!(import(&ann, "overwrite=true&force=true", &row).await, "created");

    admin.patch("/links/once", json!({"blocked": true})).await.expect(200);
    let mut row = export(&admin).await;
    row["blocked"] = json!(false);
    delete().await;
    ann.delete("/links/once?erase=true").await.assert_problem(403, "only an admin");
    assert_eq!(import(&admin, "overwrite=true", &row).await, "created");
    assert_eq!(export(&admin).await["blocked"], true);

    // An admin has unblocked it only with another destination.
    admin.patch("/links/once", json!({"blocked": false, "url": OTHER_PAGE})).await.expect(200);
    assert_eq!(undo(&ann, "once", json!({})).await.expect(200)["blocked"], true);
}
