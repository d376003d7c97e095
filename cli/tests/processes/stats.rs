//! Reading statistics, through the API, the client and the command line. A test may run across
//! midnight, so none knows how many points a series has.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use terse_client::{Client, Group, Period, StatsQuery};
use terse_testkit::{Sandbox, until};

use crate::api::caller::{Caller, PAGE, small, text};
use crate::cluster::TestCluster;
use crate::dev::Dev;
use crate::transcript::play;

const FIREFOX: &str =
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:140.0) Gecko/20100101 Firefox/140.0";
const IPHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 \
    (KHTML, like Gecko) Version/18.5 Mobile/15E148 Safari/604.1";

const FLAGS: [&str; 3] =
    ["--click-flush=100ms", "--trusted-proxies=127.0.0.0/8", "--country-header=CF-IPCountry"];

async fn start() -> (TestCluster, [Caller; 2]) {
    let cluster = TestCluster::start(small().with_router_flags(&FLAGS)).await;
    let admins = Caller::admins(&cluster);
    (cluster, admins)
}

async fn create(owner: &Caller, alias: &str, tags: &[&str]) {
    owner.post("/links", json!({"url": PAGE, "alias": alias, "tags": tags})).await.expect(201);
}

async fn visit(visitor: &Caller, code: &str, times: usize) {
    for _ in 0..times {
        assert_eq!(visitor.visit(code).await, Ok(PAGE.into()));
    }
}

/// The statistics at `path`, once they have so many clicks and bots.
async fn counted(caller: &Caller, path: &str, clicks: u64, bots: u64) -> Value {
    let attempt = async || {
        let stats = caller.get(path).await.expect(200);
        ensure!(stats["clicks"] == clicks && stats["bots"] == bots, "{stats}");
        Ok(stats)
    };
    until(path, attempt).await.unwrap()
}

/// As in "DE 3, US 1".
fn ranking(list: &Value, name: &str) -> String {
    let item = |it: &Value| format!("{} {}", text(&it[name]), it["clicks"]);
    Vec::from_iter(list.as_array().unwrap().iter().map(item)).join(", ")
}

#[tokio::test]
async fn a_links_statistics_say_who_clicked_when_and_from_where() -> Result<()> {
    let (cluster, [one, other]) = start().await;
    create(&one, "sale", &[]).await;
    let reader = one.with_header("user-agent", FIREFOX).with_header("cf-ipcountry", "DE");
    visit(&reader.with_header("referer", "https://news.example/today?id=7"), "sale", 3).await;
    visit(&other.with_header("user-agent", IPHONE), "sale", 2).await;
    visit(&other.with_header("user-agent", "curl/8.5.0"), "sale", 4).await;

    let stats = counted(&other, "/links/sale/stats", 5, 4).await;
    for (list, expected) in [
        ("countries", "DE 3, unknown 2"),
        ("referrers", "news.example 3, direct 2"),
        ("browsers", "Firefox 3, Safari 2"),
        ("systems", "Windows 3, iOS 2"),
        ("devices", "desktop 3, mobile 2"),
    ] {
        assert_eq!(ranking(&stats[list], "name"), expected);
    }
    assert!((1..5).contains(&stats["visitors"].as_u64().unwrap()), "{stats}");
    assert_eq!(stats.get("links"), None);
    let short = one.get("/links/sale/stats?limit=1").await.expect(200);
    assert_eq!(ranking(&short["browsers"], "name"), "Firefox 3, other 2");

    let ago =
        |hours| (Timestamp::now() - SignedDuration::from_hours(hours)).to_string().parse().ok();
    let client = cluster.client(0);
    for (by, seconds) in [(Period::Hour, 3600), (Period::Day, 86_400)] {
        let recent = StatsQuery { from: ago(72), by: Some(by), ..StatsQuery::default() };
        let stats = client.link_stats("sale", &recent).await?;
        let series = &stats.series;
        assert_eq!((stats.clicks, stats.by, stats.from), (5, by, Some(series[0].time)));
        assert_eq!(series.iter().fold((0, 0), |n, it| (n.0 + it.clicks, n.1 + it.bots)), (5, 4));
        assert!(series.len() as i64 > 72 * 3600 / seconds, "{series:?}");
        assert!(series.is_sorted_by(|a, b| b.time.as_second() - a.time.as_second() == seconds));

        let earlier = client.link_stats("sale", &StatsQuery { to: ago(48), ..recent }).await?;
        assert_eq!((earlier.clicks, earlier.bots, earlier.browsers), (0, 0, vec![]));
    }

    let browser = Client::builder(cluster.routers[0].url()).user_agent(FIREFOX).build()?;
    browser.visit("sale").await?;
    client.visit("sale").await?;
    counted(&one, "/links/sale/stats", 6, 5).await;
    Ok(())
}

#[tokio::test]
async fn every_link_in_an_answer_has_its_own_clicks_and_keeps_its_etag() {
    let (_cluster, [admin, other]) = start().await;
    let person = other.with_header("user-agent", FIREFOX);
    let link = |alias| json!({"url": PAGE, "alias": alias, "reuse": true});
    let made = admin.batch(["one", "two", "none"].map(link)).await;
    assert_eq!(ranking(&made.into(), "code"), "one 0, two 0, none 0");
    let before = admin.get("/links/two").await;
    for (code, clicks) in [("one", 1), ("two", 2)] {
        visit(&person, code, clicks).await;
        counted(&admin, &format!("/links/{code}/stats"), clicks as u64, 0).await;
    }

    let after = admin.get("/links/two").await;
    let etag = after.header("etag").unwrap().to_owned();
    assert_eq!((before.header("etag"), &after.json["clicks"]), (Some(&*etag), &json!(2)));
    assert_eq!(admin.post("/links", link("two")).await.expect(200)["clicks"], 2);
    let mixed = admin.batch(["two", "new", "none", "one"].map(link)).await;
    assert_eq!(ranking(&mixed.into(), "code"), "two 2, new 0, none 0, one 1");
    let listed = ranking(&admin.get("/links").await.expect(200)["links"], "code");
    let mut listed = Vec::from_iter(listed.split(", "));
    listed.sort_unstable();
    assert_eq!(listed, ["new 0", "none 0", "one 1", "two 2"]);
    let guarded = admin.with_header("if-match", &etag);
    assert_eq!(guarded.patch("/links/two", json!({"title": "T"})).await.expect(200)["clicks"], 2);
    admin.post("/reports", json!({"code": "two", "reason": "spam"})).await.expect(202);
    assert_eq!(admin.get("/reports").await.expect(200)["reports"][0]["link"]["clicks"], 2);

    admin.delete("/links/two").await.expect(204);
    admin.get("/links/two/stats").await.expect(410);
    create(&admin, "two", &[]).await;
    assert_eq!(admin.get("/links/two").await.expect(200)["clicks"], 0);
    visit(&person, "two", 1).await;
    counted(&admin, "/links/two/stats", 1, 0).await;
}

#[tokio::test]
async fn an_owner_and_a_tag_have_only_their_own_links() -> Result<()> {
    let (cluster, [admin, other]) = start().await;
    let (ann, bob) = (admin.enrol("ann", "editor").await, admin.enrol("bob", "editor").await);
    let person = other.with_header("user-agent", FIREFOX);
    for (owner, alias, tags, clicks) in [
        (&ann, "poster", &["spring", "print"][..], 4),
        (&ann, "mail", &["spring"], 2),
        (&ann, "plain", &[], 1),
        (&bob, "his", &["spring"], 8),
    ] {
        create(owner, alias, tags).await;
        visit(&person, alias, clicks).await;
    }
    for (caller, path, clicks, links) in [
        (&ann, "/stats", 7, "poster 4, mail 2, plain 1"),
        (&ann, "/stats?tag=spring", 6, "poster 4, mail 2"),
        (&ann, "/stats?limit=1", 7, "poster 4"),
        (&ann, "/stats?tag=absent", 0, ""),
        (&bob, "/stats?tag=spring", 8, "his 8"),
        (&admin, "/stats?owner=ann&tag=print", 4, "poster 4"),
        (&admin, "/stats", 0, ""),
    ] {
        assert_eq!(ranking(&counted(caller, path, clicks, 0).await["links"], "code"), links);
    }

    // Her clicks stay, and say nothing of the link that now has that name.
    ann.delete("/links/poster").await.expect(204);
    create(&ann, "poster", &[]).await;
    let group = Group { owner: Some("ann".into()), ..Group::default() };
    let query = StatsQuery { limit: Some(1), ..StatsQuery::default() };
    let stats = cluster.client(1).stats(&group, &query).await?;
    let links = Vec::from_iter(stats.links.iter().flatten().map(|it| (&*it.code, it.clicks)));
    assert_eq!((stats.clicks, links), (7, vec![("mail", 2)]));
    Ok(())
}

#[tokio::test]
async fn a_bad_question_is_refused_and_an_outage_is_not_taken_for_no_clicks() -> Result<()> {
    let (mut cluster, [admin, _]) = start().await;
    create(&admin, "sale", &[]).await;
    for path in ["/stats", "/links/sale/stats"] {
        for (query, words) in [
            ("from=yesterday", "from: must be a date such as"),
            ("to=2030-01-31T12:00:00+01:00", "write + as %2B"),
            ("from=2030-01-02&to=2030-01-01", "to: must be later than from"),
            ("by=week", "by: must be one of hour, day"),
            ("from=2001-01-01&by=hour", "by: hour is for at most 100 days"),
            ("limit=0", "limit: must be from 1 to 1000"),
        ] {
            admin.get(&format!("{path}?{query}")).await.assert_problem(422, words);
        }
        let widest = admin.get(&format!("{path}?from=1970-01-01&to=9999-12-31")).await.expect(200);
        assert!((730..=732).contains(&widest["series"].as_array().unwrap().len()));
    }
    admin.get("/stats?tag=").await.assert_problem(422, "tag: ");
    admin.get("/stats?owner=nobody").await.assert_problem(422, "owner: ");
    admin.get("/links/absent/stats").await.expect(404);

    cluster.nodes[0].process.kill()?;
    admin.get("/stats").await.expect(503);
    Ok(())
}

#[tokio::test]
async fn the_command_draws_bots_and_people() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let dev =
        Dev::start(&sandbox, &["--click-flush=100ms", "--base-url=https://sho.example"]).await?;
    let admin = Caller::new(&dev.url, &dev.key);
    let variables = [("DEV", &*dev.url), ("PAGE", PAGE)];
    let transcript = r#"
        $ terse shorten $PAGE --alias sale --tag spring --title "Spring sale"
        https://sho.example/sale
        $ terse stats sale
        Span      all time (UTC)
        Clicks    0
        Visitors  0
        Bots      0
        ! No clicks yet. A click takes a few seconds to show.
        $ curl -s --noproxy '*' $DEV/sale
        $ terse stats sale --tag spring
        ! error: the argument '[LINK]' cannot be used with '--tag <TAG>'
        [exit status: 2]
        $ terse stats --from noon
        ! error: invalid value 'noon' for '--from <WHEN>': must be a date such as 2030-01-31, …
        [exit status: 2]
        $ terse stats sale --from 2001-01-01 --to 2001-01-31 | head -1
        Span      none that is kept
        ! Daily counts that old are no longer kept. Only the all-time totals include them.
        $ terse stats absent
        ! error: …(404 …)
        [exit status: 1]
    "#;
    play(&sandbox, &variables, transcript).await?;

    counted(&admin, "/links/sale/stats", 0, 1).await;
    let transcript = "
        $ terse stats https://sho.example/sale | sed -n 4,7p
        Bots      1
        Bots per hour
        1 ┤…███…
        ! Only bots so far. curl and scripts count as bots, so try a browser.
    ";
    play(&sandbox, &variables, transcript).await?;

    let person = admin.with_header("user-agent", FIREFOX);
    visit(&person.with_header("referer", "https://news.example/"), "sale", 1).await;
    counted(&admin, "/stats?tag=spring", 1, 1).await;
    counted(&admin, "/links/sale/stats", 1, 1).await;
    let transcript = r#"
        $ terse stats --tag spring --last 7d | grep -v -e │ -e └ | tr -s ' '
        Span from 20… (UTC)
        Clicks 1
        Visitors 1
        Bots 1
        Clicks per day
        1 ┤ ███
        …20… 20…
        Bots per day
        1 ┤ ███
        …20… 20…
        LINKS
        https://sho.example/sale 1 Spring sale
        COUNTRIES REFERRERS BROWSERS SYSTEMS
        unknown 1 100% news.example 1 100% Firefox 1 100% Windows 1 100%
        DEVICES
        desktop 1 100%
        $ terse stats sale --json
        {"clicks":1,"imported":0,"bots":1,"visitors":1,"from":null,"to":null,"by":"day","series":[…],"countries":…}
        $ terse get sale | grep Clicks
        Clicks      1
    "#;
    play(&sandbox, &variables, transcript).await
}
