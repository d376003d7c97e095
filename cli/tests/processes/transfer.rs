//! Import, export and `shorten --file`, through the command and real clusters.

mod commands;
mod fetch;
mod services;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use terse_client::{
    Client, ImportOptions, LinkPatch, LinkQuery, NewDomain, NewKey, NewLink, PortableLink, Role,
    Target,
};
use terse_testkit::{Launch, Sandbox, until};

use crate::cluster::{self, TestCluster, create_links, new_url, redirects};
use crate::dev::{Dev, terse};

const FLAGS: [&str; 4] = ["--base-url", "https://sho.example", "--rate-limits", "off"];

fn against(sandbox: &Sandbox, url: &str, key: &str) -> Launch {
    terse(sandbox).env("TERSE_URL", url).env("TERSE_KEY", key)
}

/// Runs a command that must succeed, and returns its output.
async fn run(sandbox: &Sandbox, launch: Launch) -> Result<String> {
    let output = sandbox.run(&launch).await?;
    ensure!(output.status.success(), "{launch}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

async fn import(sandbox: &Sandbox, terse: &Launch, file: &Path) -> Result<Value> {
    let tally = run(sandbox, terse.clone().args(["import", "--json"]).args([file])).await?;
    Ok(serde_json::from_str(&tally)?)
}

async fn everything(client: &Client) -> Result<Vec<PortableLink>> {
    let mut links = client.export(&LinkQuery::default()).all().await?;
    links.sort_by(|a, b| a.short_url.cmp(&b.short_url));
    Ok(links)
}

#[tokio::test]
async fn every_sample_gives_its_expected_links() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let dev = Dev::start(&sandbox, &FLAGS).await?;
    let (client, terse) = (dev.client(), against(&sandbox, &dev.url, &dev.key));
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../lib/sheets/samples");
    let expected: Value = serde_json::from_slice(&fs::read(samples.join("expected.json"))?)?;
    // Beside the samples lie that file and the folder `unsafe`.
    assert_eq!(expected.as_object().unwrap().len() + 2, fs::read_dir(&samples)?.count());

    for (name, links) in expected.as_object().unwrap() {
        let links = links.as_array().unwrap();
        let mut command = terse.clone().args(["import", "--json"]).args([samples.join(name)]);
        if ["dub.csv", "shlink.csv"].contains(&&**name) {
            assert_eq!(sandbox.run(&command).await?.status.code(), Some(2), "{name}");
            command = command.args(["--assume-plain"]);
        }
        for outcome in ["created", "unchanged"] {
            let tally: Value = serde_json::from_str(&run(&sandbox, command.clone()).await?)?;
            assert_eq!(tally[outcome], links.len(), "{name}");
        }
        for link in links {
            let code = link["code"].as_str().unwrap();
            let stored = serde_json::to_value(client.get(code).await?.link)?;
            for (field, mut value) in link.as_object().unwrap().clone() {
                // A link's tags are a set.
                value
                    .as_array_mut()
                    .into_iter()
                    .for_each(|tags| tags.sort_by_key(Value::to_string));
                assert_eq!(stored[&field], value, "{name}: {field} of {code}");
            }
            let visit = client.visit(code).await?;
            let leads_to = link["url"].as_str().filter(|_| link["disabled"] != true);
            assert_eq!(visit.location.as_deref(), leads_to, "{name}: {code}");
        }
    }
    assert_eq!(client.get("autumn-menu").await?.link.clicks, Some(0));
    // A capital falls back to a name that a person chose, never to a code that may be generated.
    for (path, status) in [("Launch", 302), ("Autumn-menu", 302), ("Docs", 404), ("K7Rt2", 404)] {
        assert_eq!(client.visit(path).await?.status, status, "{path}");
    }
    Ok(())
}

async fn fill(dev: &Dev) -> Result<()> {
    let admin = dev.client();
    let key = admin.create_key(&NewKey::new("ann", Role::Editor)).await?.key;
    let (ann, plain) = (cluster::client_of(&dev.url, &key), || NewLink::new(new_url()));
    let named = |alias: &str| NewLink { alias: Some(alias.into()), ..plain() };
    create_links(&ann, 1100).await;
    ann.create(&NewLink { password: Some("open sesame".into()), ..named("secret") }).await?;
    ann.create(&NewLink { max_visits: Some(2), ..named("twice") }).await?;
    admin
        .create(&NewLink {
            domain: Some("go.example".into()),
            title: Some("=HYPERLINK(\"x\", 'é')".into()),
            tags: vec!["a,b".into(), "+1".into()],
            starts_at: Some("2001-01-01T00:00:00Z".parse()?),
            expires_at: Some("2002-01-01T00:00:00Z".parse()?),
            redirect: Some(308),
            forward_query: Some(true),
            forward_path: Some(true),
            fallback_url: Some(new_url()),
            targets: vec![Target {
                country: vec!["DE".into()],
                weight: Some(3),
                ..Target::new(new_url())
            }],
            ..named("-größe")
        })
        .await?;
    ann.create(&named("bad")).await?;
    admin
        .edit(
            "bad",
            &LinkPatch { blocked: Some(true), disabled: Some(true), ..LinkPatch::default() },
            None,
        )
        .await?;
    let old =
        PortableLink { code: Some("1".into()), clicks: Some(40), ..PortableLink::new(new_url()) };
    admin.import(&[old], ImportOptions::default()).await?;

    let browser = reqwest::Client::builder()
        .user_agent("Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0");
    let browser = browser.redirect(reqwest::redirect::Policy::none()).build()?;
    for code in ["twice", "1"] {
        assert_eq!(browser.get(format!("{}/{code}", dev.url)).send().await?.status(), 302);
    }
    until("the clicks to be counted", async || {
        let clicks = [admin.get("1").await?.link.clicks, admin.get("twice").await?.link.clicks];
        ensure!(clicks == [Some(41), Some(1)], "{clicks:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_export_gives_an_empty_cluster_the_same_links() -> Result<()> {
    let start = async |sandbox| {
        let dev = Dev::start(sandbox, &FLAGS).await?;
        dev.client().create_domain(&NewDomain::new("go.example")).await?;
        anyhow::Ok(dev)
    };
    let sandboxes = [Sandbox::new()?, Sandbox::new()?, Sandbox::new()?];
    let old = start(&sandboxes[0]).await?;
    fill(&old).await?;
    let original = everything(&old.client()).await?;
    assert_eq!(original.len(), 1105);
    assert!(original.iter().any(|link| link.password_hash.is_some()));

    for (sandbox, format) in sandboxes[1..].iter().zip(["jsonl", "csv"]) {
        let (new, file) = (start(sandbox).await?, sandbox.folder().join("links"));
        run(
            sandbox,
            against(sandbox, &old.url, &old.key)
                .args(["export", "--format", format, "-o"])
                .args([&file]),
        )
        .await?;
        let tally = import(sandbox, &against(sandbox, &new.url, &new.key), &file).await?;
        assert_eq!(tally["created"], original.len());
        let client = new.client();
        assert_eq!(everything(&client).await?, original, "{format}");
        for code in ["secret", "twice", "bad", "1"] {
            let (mut copy, link) =
                (client.get(code).await?.link, old.client().get(code).await?.link);
            (copy.created_by, copy.updated_by) = (link.created_by.clone(), link.updated_by.clone());
            assert_eq!(copy, link);
        }

        let visits = [client.visit("twice").await?.status, client.visit("twice").await?.status];
        assert_eq!(visits, [302, 410]);
        let form =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
        let form = form
            .post(format!("{}/secret", new.url))
            .header("content-type", "application/x-www-form-urlencoded");
        let opened = form.body("password=open+sesame").send().await?;
        assert_eq!(opened.headers()["location"], client.get("secret").await?.link.url);
    }
    Ok(())
}

#[tokio::test]
async fn an_export_in_parts_has_the_links_of_the_list() -> Result<()> {
    let cluster = TestCluster::start(cluster::spec()).await;
    let (admin, url) = (cluster.client(0), cluster.routers[0].url());
    let key = admin.create_key(&NewKey::new("ann", Role::Editor)).await?.key;
    let ann = cluster::client_of(&url, &key);
    create_links(&admin, 2500).await;
    create_links(&ann, 300).await;
    let tagged = NewLink { tags: vec!["rare".into()], ..NewLink::new(new_url()) };
    ann.create(&tagged).await?;
    ann.delete(&ann.create(&tagged).await?.code, None).await?;

    let (all, rare) = (LinkQuery::default, Some("rare".to_owned()));
    let cases =
        [(&admin, all(), 2801), (&ann, all(), 301), (&ann, LinkQuery { tag: rare, ..all() }, 1)];
    for (client, query, count) in cases {
        let mut listed = client.export(&query).all().await?;
        let mut parts = Vec::new();
        for part in ["1/3", "2/3", "3/3"] {
            let small_pages = LinkQuery { limit: Some(200), ..query.clone() };
            parts.extend(client.export(&small_pages).resume(Some(part.into())).all().await?);
        }
        for links in [&mut listed, &mut parts] {
            links.sort_by(|a, b| a.code.cmp(&b.code));
        }
        assert!(listed.len() == count && parts == listed, "{} of {count}", parts.len());
    }
    for part in ["0/3", "4/3", "1/257", "1/x"] {
        let refused = admin.export(&all()).resume(Some(part.into())).next_page().await;
        assert_eq!(refused.unwrap_err().status(), Some(422), "{part}");
    }

    let export = against(&cluster.sandbox, &url, &cluster.spec.admin_key).args(["export"]);
    let streamed = run(&cluster.sandbox, export.clone().args(["--stream"])).await?;
    assert_eq!(streamed.lines().count(), 1 + 2801);
    assert!(run(&cluster.sandbox, export).await? == streamed, "the sorted export differs");
    Ok(())
}

#[tokio::test]
async fn a_killed_import_is_finished_by_a_second_with_nothing_doubled() -> Result<()> {
    const ROWS: usize = 6000;
    let cluster = TestCluster::start(cluster::spec()).await;
    let (client, file) = (cluster.client(1), cluster.sandbox.folder().join("links.csv"));
    cluster.await_filters(1).await;
    // Every other row has no code, and each of those is there 30 times.
    let row = |n: usize| match n % 2 {
        0 => format!("c{n},https://example.com/{n},5\n"),
        _ => format!(",https://example.com/shared/{},5\n", n % 200),
    };
    fs::write(&file, format!("code,url,clicks\n{}", String::from_iter((0..ROWS).map(row))))?;
    let through = |router: usize| {
        against(&cluster.sandbox, &cluster.routers[router].url(), &cluster.spec.admin_key)
    };

    let mut first = cluster
        .sandbox
        .spawn("import", through(0).args(["import", "--parallel", "1"]).args([&file]))?;
    until("the second batch to begin", async || Ok(client.get("c1000").await?)).await?;
    first.kill()?;
    let tally = import(&cluster.sandbox, &through(1), &file).await?;
    let [created, unchanged] =
        ["created", "unchanged"].map(|it| tally[it].as_u64().unwrap() as usize);
    assert!(created > 0 && unchanged > 0 && created + unchanged == ROWS, "{tally}");

    let links = everything(&client).await?;
    assert_eq!(
        HashSet::<&Option<String>>::from_iter(links.iter().map(|link| &link.code)).len(),
        ROWS
    );
    assert_eq!(links.iter().filter(|link| link.url.ends_with("shared/1")).count(), 30);
    assert!(links.len() == ROWS && links.iter().all(|link| link.clicks == Some(5)));
    // Each router's filter has learnt of what went through the other.
    for (router, n) in [(1, 0), (0, ROWS - 2)] {
        let visit = cluster.client(router).visit(&format!("c{n}")).await?;
        assert!(redirects(&visit, &format!("https://example.com/{n}")), "{visit:?}");
    }
    assert_eq!(import(&cluster.sandbox, &through(0), &file).await?["created"], json!(0));
    Ok(())
}
