use super::*;

fn page(codes: &[&str], next: Option<&str>) -> String {
    let links: Vec<_> = codes.iter().copied().map(link).collect();
    response(200, "", json!({"links": links, "next": next}))
}

#[tokio::test]
async fn a_list_goes_on_past_empty_pages_and_failures() {
    let responses =
        [&*page(&["a", "b"], Some("1")), &page(&[], Some("2")), "", &page(&["c"], None)];
    let (read, requests) = converse(&responses, async |client| {
        let query = LinkQuery { tag: Some("a&b".into()), limit: Some(2), ..LinkQuery::default() };
        let mut links = client.with_retry(Retry::NEVER).links(&query);
        let mut read = Vec::new();
        while let Some(link) = links.next().await.transpose() {
            read.push(link.map_or_else(|_| "failed".into(), |link| link.code));
        }
        read
    })
    .await;
    assert_eq!(read, ["a", "b", "failed", "c"]);
    let targets: Vec<_> = requests.iter().filter_map(|request| request.split(' ').nth(1)).collect();
    let target = |cursor| format!("/s/api/v1/links?tag=a%26b&limit=2{cursor}");
    assert_eq!(targets, ["", "&cursor=1", "&cursor=2", "&cursor=2"].map(target));
}

#[tokio::test]
async fn a_cursor_that_stands_still_ends_the_list() {
    let stuck = page(&["a"], Some("1"));
    let list = async |client: Client| client.links(&LinkQuery::default()).all().await;
    assert!(matches!(converse(&[&stuck, &stuck], list).await.0, Err(Error::BadAnswer { .. })));
}

#[tokio::test]
async fn a_lost_step_is_taken_again_from_its_cursor() {
    let step = |next| {
        response(
            200,
            "",
            json!({"changed": 1, "examined": 2, "next": next, "operation": "0123456789abcdef0123"}),
        )
    };
    let begun = response(200, "", json!({"operation": "0123456789abcdef0123"}));
    let bulk = Bulk { tag: Some("t".into()), ..Bulk::new(BulkAction::Disable) };
    let run = async |client: Client| client.bulk(&bulk).all().await.unwrap();
    let (steps, requests) = converse(&[&begun, &step(Some("1")), "", &step(None)], run).await;
    assert_eq!((steps.len(), &requests[2]), (2, &requests[3]));
    assert!(
        requests[3].ends_with(
            r#"{"action":"disable","tag":"t","operation":"0123456789abcdef0123","cursor":"1"}"#
        ),
        "{requests:?}"
    );
}
