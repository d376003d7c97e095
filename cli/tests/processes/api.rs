//! The HTTP API and visits, against a real `terse dev`.

mod access;
mod admin;
mod audit;
pub mod caller;
mod lists;
mod once;
mod routes;
mod site;

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use terse_client::{BatchResult, Error, LinkPatch, MAX_BATCH, NewLink};
use terse_testkit::until;

use self::caller::{OTHER_PAGE, PAGE};
use self::site::Site;

#[track_caller]
fn refused<T: Debug>(outcome: Result<T, Error>) -> u16 {
    match outcome {
        Err(Error::Refused(problem)) => problem.status,
        other => panic!("not refused: {other:?}"),
    }
}

fn aliased(alias: &str, url: &str) -> NewLink {
    NewLink { alias: Some(alias.to_owned()), ..NewLink::new(url) }
}

fn leading_to(url: &str) -> LinkPatch {
    LinkPatch { url: Some(url.to_owned()), ..LinkPatch::default() }
}

#[tokio::test]
async fn a_generated_code_has_the_length_asked_for() -> Result<()> {
    let site = Site::start(&[]).await?;
    for length in (4..=10).map(Some).chain([None]) {
        let link = site.client.create(&NewLink { length, ..NewLink::new(PAGE) }).await?;
        assert_eq!(link.code.len() as u64, length.unwrap_or(7));
        assert!(link.code.bytes().all(|byte| byte.is_ascii_alphanumeric()), "{link:?}");
        assert_eq!(link.short_url, format!("{}/{}", site.dev.url, link.code));
        assert_eq!(site.client.get(&link.code).await?.link, link);
        assert_eq!(site.visit(&link.code).await?, Ok(PAGE.into()));
    }
    for length in [3, 11] {
        let answer =
            site.json("POST /api/v1/links", json!({"url": PAGE, "length": length})).await?;
        answer.assert_problem(422, "length");
    }
    assert_eq!(site.json("POST /api/v1/links", json!({"longUrl": PAGE})).await?.status, 201);
    Ok(())
}

#[tokio::test]
async fn an_alias_names_one_link_until_it_is_deleted() -> Result<()> {
    let site = Site::start(&[]).await?;
    let client = &site.client;
    assert_eq!((site.visit("café").await?, refused(client.get("café").await)), (Err(404), 404));

    assert_eq!(client.create(&aliased("cafe\u{301}", PAGE)).await?.code, "café");
    assert_eq!(refused(client.create(&aliased("café", OTHER_PAGE)).await), 409);
    assert_eq!(site.visit("café").await?, Ok(PAGE.into()));

    client.delete("café", None).await?;
    assert_eq!(site.visit("café").await?, Err(410));
    assert_eq!(refused(client.get("café").await), 410);
    assert_eq!(refused(client.edit("café", &leading_to(PAGE), None).await), 410);
    assert_eq!(refused(client.delete("café", None).await), 410);

    client.create(&aliased("café", OTHER_PAGE)).await?;
    assert_eq!(site.visit("café").await?, Ok(OTHER_PAGE.into()));

    for alias in ["ab", "api", "robots.txt", "a b c", "end.", &"a".repeat(65)] {
        let answer = site.json("POST /api/v1/links", json!({"url": PAGE, "alias": alias})).await?;
        answer.assert_problem(422, "alias");
    }
    Ok(())
}

#[tokio::test]
async fn a_batch_answers_each_item_in_order() -> Result<()> {
    let site = Site::start(&[]).await?;
    site.client.create(&aliased("taken", PAGE)).await?;
    let mut links: Vec<_> = (0..MAX_BATCH).map(|n| NewLink::new(format!("{PAGE}/{n}"))).collect();
    links[1].url = "ftp://example.com/".into();
    links[2].alias = Some("taken".into());
    links[3].alias = Some("free".into());
    links[4].expires_in = Some(Duration::ZERO);

    let mut errors = Vec::new();
    for (index, result) in site.client.create_batch(&links).await?.into_iter().enumerate() {
        match result {
            BatchResult::Link(link) => {
                assert_eq!(site.visit(&link.code).await?.as_ref(), Ok(&links[index].url));
            }
            BatchResult::Error(problem) => errors.push((index, problem.status)),
        }
    }
    assert_eq!(errors, [(1, 422), (2, 409), (4, 422)]);

    let twins = site.client.create_batch(&[aliased("twin", PAGE), aliased("twin", PAGE)]).await?;
    assert_eq!(twins.iter().filter(|twin| matches!(twin, BatchResult::Link(_))).count(), 1);

    let too_many = vec![aliased("unmade", PAGE); MAX_BATCH + 1];
    assert!(matches!(refused(site.client.create_batch(&too_many).await), 413 | 422));
    assert_eq!(site.visit("unmade").await?, Err(404));
    Ok(())
}

#[tokio::test]
async fn if_match_guards_edits_and_deletes() -> Result<()> {
    let site = Site::start(&[]).await?;
    let client = &site.client;
    client.create(&aliased("guarded", PAGE)).await?;
    let first = client.get("guarded").await?;
    assert_eq!(site.visit("guarded").await?, Ok(PAGE.into()));

    let second = client.edit("guarded", &leading_to(OTHER_PAGE), Some(&first.etag)).await?;
    assert_ne!(second.etag, first.etag);
    assert_eq!(second.link.created_at, first.link.created_at);
    assert_eq!(refused(client.edit("guarded", &leading_to(PAGE), Some(&first.etag)).await), 412);
    assert_eq!(refused(client.delete("guarded", Some(&first.etag)).await), 412);
    assert_eq!(site.visit("guarded").await?, Ok(OTHER_PAGE.into()));
    assert_eq!(client.get("guarded").await?, second);

    client.delete("guarded", Some(&second.etag)).await?;
    client.create(&aliased("guarded", PAGE)).await?;
    for old in [first.etag, second.etag] {
        assert_eq!(refused(client.delete("guarded", Some(&old)).await), 412, "it is another link");
    }
    Ok(())
}

#[tokio::test]
async fn a_disabled_or_expired_link_is_gone_until_null_clears_the_field() -> Result<()> {
    let site = Site::start(&[]).await?;
    site.client.create(&NewLink { disabled: Some(true), ..aliased("sale", PAGE) }).await?;
    assert_eq!(site.visit("sale").await?, Err(410));
    assert_eq!(site.json("PATCH /api/v1/links/sale", json!({"disabled": null})).await?.status, 200);
    assert_eq!(site.visit("sale").await?, Ok(PAGE.into()));

    // The visits that we poll with keep the link in the cache, which must not outlive it.
    let soon = LinkPatch { expires_in: Some(Duration::from_secs(1)), ..LinkPatch::default() };
    let expiry =
        site.client.edit("sale", &soon, None).await?.link.expires_at.context("no expiry")?;
    until("the link to expire", async || {
        ensure!(site.visit("sale").await? == Err(410), "it is not gone");
        Ok(())
    })
    .await?;
    assert!(Timestamp::now() >= expiry);

    let edited = site.client.edit("sale", &leading_to(OTHER_PAGE), None).await?;
    assert_eq!(edited.link.expires_at, Some(expiry), "a field that is left out stays");
    assert_eq!(
        site.json("PATCH /api/v1/links/sale", json!({"expires_at": null})).await?.status,
        200
    );
    assert_eq!(site.visit("sale").await?, Ok(OTHER_PAGE.into()));

    let disable = LinkPatch { disabled: Some(true), ..LinkPatch::default() };
    assert!(site.client.edit("sale", &disable, None).await?.link.disabled);
    assert_eq!(site.visit("sale").await?, Err(410));
    Ok(())
}

#[tokio::test]
async fn a_bad_request_gets_a_problem_and_changes_nothing() -> Result<()> {
    let site = Site::start(&[]).await?;
    let (create, edit) = ("POST /api/v1/links", "PATCH /api/v1/links/kept");
    let kept = site.client.create(&aliased("kept", PAGE)).await?;

    site.call(create, "application/json", r#"{"url": "#).await?.assert_problem(400, "JSON");
    let valid = json!({"url": PAGE, "alias": "unmade"}).to_string();
    site.call(create, "text/xml", "<link/>").await?.assert_problem(400, "JSON");
    let padded = valid + &" ".repeat(32 << 20);
    site.call(create, "application/json", &padded).await?.assert_problem(413, "");

    for (line, body, words) in [
        (create, json!({"alias": "unmade"}), "url"),
        (create, json!({"alias": "unmade", "url": 7}), "url"),
        (create, json!({"alias": "unmade", "url": PAGE, "expires": "1h"}), "expires"),
        (create, json!({"alias": "unmade", "url": PAGE, "expires_at": "noon"}), "expires_at"),
        (create, json!({"alias": "unmade", "url": format!("{PAGE}{:a<8192}", "")}), "8192"),
        ("POST /api/v1/batch", json!({"links": 7}), "links"),
        (edit, json!({"url": null}), "url"),
        (edit, json!({"url": "javascript:alert(1)", "disabled": true}), "scheme"),
        (edit, json!({"alias": "unmade"}), "alias"),
    ] {
        site.json(line, body).await?.assert_problem(422, words);
    }
    site.json("GET /api/v1/nothing", json!({})).await?.assert_problem(404, "");
    site.json("PUT /api/v1/links/kept", json!({})).await?.assert_problem(405, "");

    assert_eq!(site.client.get("kept").await?.link, kept);
    assert_eq!(site.visit("unmade").await?, Err(404));
    Ok(())
}

#[tokio::test]
async fn oversized_headers_are_refused_and_the_router_goes_on() -> Result<()> {
    let site = Site::start(&[]).await?;
    site.client.create(&aliased("fine", PAGE)).await?;
    let cookie = |bytes| format!("Cookie: {}\r\n", "a".repeat(bytes));
    assert_eq!(site.raw("GET /fine", &cookie(1 << 20), "").await?.status, 431);
    assert_eq!(site.raw("GET /fine", &cookie(1).repeat(1000), "").await?.status, 431);
    assert_eq!(site.raw("GET /fine", &cookie(4096), "").await?.status, 302);
    Ok(())
}

#[tokio::test]
async fn every_destination_case_is_kept_or_refused_for_its_reason() -> Result<()> {
    let site = Site::start(&[]).await?;
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../lib/model/cases/destinations.json"))?;
    for case in cases {
        let answer = site.json("POST /api/v1/links", json!({"url": case["url"]})).await?;
        if let Some(reason) = case["refused"].as_str() {
            let words = reason.trim_start_matches("the ").trim_start_matches("that it is ");
            answer.assert_problem(422, words);
        } else {
            let link: terse_client::Link = serde_json::from_str(&answer.body)?;
            let location = site.client.visit(&link.code).await?.location;
            assert_eq!(location.as_deref(), case["location"].as_str(), "{case}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_visit_case_gets_its_answer() -> Result<()> {
    let site = Site::start(&[]).await?;
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../lib/model/cases/visits.json"))?;
    for case in &cases {
        let made = site.json("POST /api/v1/links", case["link"].clone()).await?;
        assert!(matches!(made.status, 201 | 409), "{made:?}");
        let path = case["path"].as_str().context("no path")?;
        let answer = site.raw(&format!("GET {path}"), "", "").await?;
        assert_eq!(answer.status, case["status"], "{case}");
        assert_eq!(answer.header("location"), case["location"].as_str(), "{case}");
    }
    Ok(())
}

#[tokio::test]
async fn a_capital_first_letter_never_leads_to_a_generated_code() -> Result<()> {
    let site = Site::start(&[]).await?;
    let made = site.client.create_batch(&vec![NewLink::new(PAGE); 100]).await?;
    let mut codes = made.into_iter().filter_map(|result| match result {
        BatchResult::Link(link) => Some(link.code),
        BatchResult::Error(_) => None,
    });
    let mut code = codes.find(|code| code.as_bytes()[0].is_ascii_lowercase()).context("none")?;
    assert_eq!(site.visit(&code).await?, Ok(PAGE.into()));
    code[..1].make_ascii_uppercase();
    assert_eq!(site.visit(&code).await?, Err(404));
    Ok(())
}

#[tokio::test]
async fn head_is_get_without_the_body_and_neither_may_be_stored() -> Result<()> {
    let site = Site::start(&[]).await?;
    site.client.create(&aliased("here", PAGE)).await?;
    site.client.create(&NewLink { disabled: Some(true), ..aliased("gone", PAGE) }).await?;
    for (path, status, location) in
        [("/here", 302, Some(PAGE)), ("/gone", 410, None), ("/none", 404, None)]
    {
        for method in ["GET", "HEAD"] {
            let answer = site.raw(&format!("{method} {path}"), "", "").await?;
            assert_eq!((answer.status, answer.header("location")), (status, location));
            assert_eq!(answer.header("cache-control"), Some("no-store"));
            let has_page = method == "GET" && location.is_none();
            assert_eq!(!answer.body.is_empty(), has_page, "{method} {path}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_base_url_with_a_path_puts_everything_under_it() -> Result<()> {
    let site = Site::start(&["--base-url", "https://example.com/s/", "--allow-private"]).await?;
    let link = site.client.create(&aliased("wiki", "http://wiki.local/")).await?;
    assert_eq!(link.short_url, "https://example.com/s/wiki");
    assert_eq!(
        site.raw("GET /s/wiki", "", "").await?.header("location"),
        Some("http://wiki.local/")
    );
    assert!(site.client.ready().await?);
    for outside in ["GET /wiki", "GET /swiki", "GET /api/v1/links/wiki"] {
        assert_eq!(site.json(outside, json!({})).await?.status, 404, "{outside}");
    }

    let looping =
        site.json("POST /s/api/v1/links", json!({"url": "http://example.com/s/wiki"})).await?;
    looping.assert_problem(422, "our own short links");
    assert_eq!(site.client.create(&NewLink::new(PAGE)).await?.url, PAGE);
    Ok(())
}
