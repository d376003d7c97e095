//! `terse shorten --file` on tables that are easy to misread, as [transcripts](crate::transcript).

use anyhow::Result;
use terse_testkit::Sandbox;

use crate::dev::Dev;
use crate::transcript::play;

async fn with_dev(transcript: &str) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let _dev = Dev::start(&sandbox, &["--base-url", "https://sho.example"]).await?;
    play(
        &sandbox,
        &[("CASES", concat!(env!("CARGO_MANIFEST_DIR"), "/../lib/sheets/cases"))],
        transcript,
    )
    .await
}

#[tokio::test]
async fn a_workbook_is_shortened_as_it_is_clicked_and_two_url_columns_need_a_map() -> Result<()> {
    with_dev(r#"
        $ cp "$CASES"/* .; terse shorten --file two-url-columns.csv
        ! error: two-url-columns.csv: cannot tell whether "Website" or "Offer page" holds the destinations; … --map url=NAME…
        [exit status: 2]
        $ terse shorten --file hyperlinks.xlsx
        …URL,Valid from,Price,Discount,short_url
        https://example.com/offer?cid=2,2026-03-14,12.50,15%,https://sho.example/…
        https://example.com/offer?cid=3,2026-03-14,12.50,15%,https://sho.example/…
        ! Columns used: URL as url, Valid from as starts_at
        ! Columns ignored: Price, Discount
        ! The cell on line 2 shows one URL and links to another. The hyperlink is used.
        ! Shortened 2 rows.
        $ terse shorten --file two-url-columns.csv --map 'url=Offer page' > out 2> log
        $ terse list --json | grep -o '"url":"[^"]*"' | sort
        "url":"https://example.com/offer?c=1"
        "url":"https://example.com/offer?cid=2"
        "url":"https://example.com/offer?cid=3"
    "#).await
}

#[tokio::test]
async fn a_dry_run_refuses_the_rows_that_a_real_one_does_and_writes_nothing() -> Result<()> {
    with_dev(r#"
        $ (terse shorten example.com/a --alias taken; terse shorten example.com --alias gone; terse delete gone) > log
        $ printf 'Name,URL,Alias,short_url\nA,example.com/a,new,\nB,N.A.,,\nC,offer.html,,\nD,example.com/a,taken,\nE,example.com/e,new,\nF,example.com/f,gone,\nG,example.com/g,,x\nH,10.0.0.1,,\nI,example.com/i,a b,\n' > t.csv
        $ terse shorten --file t.csv --dry-run -o out.csv
        ! Columns used: URL as url, Alias as code
        ! Columns ignored: Name
        ! line 3: url: is not a URL; write one like https://example.com/page
        ! line 4: url: is not a URL; write one like https://example.com/page
        ! line 5: alias: is taken
        ! line 6: alias: line 2 has it too
        ! line 9: url: has a private host…
        ! line 10: alias: …
        ! Dry run of 9 rows: 2 to shorten, 1 with a short_url already, 6 refused
        ! error: 6 rows would fail
        [exit status: 1]
        $ terse shorten --file t.csv --dry-run --reuse --json 2> log | grep '"url"'
        {"line":2,"url":"example.com/a"}
        {"line":5,"url":"example.com/a"}
        {"line":7,"url":"example.com/f"}
        $ ls *.csv; terse list --json | wc -l
        t.csv
        1
        $ terse shorten --file t.csv 2>&1 > out.csv | grep -o '^line [0-9]*' | xargs
        line 3 line 4 line 5 line 6 line 9 line 10
        $ terse shorten example.com --dry-run
        ! error: …
        [exit status: 2]
    "#).await
}

#[tokio::test]
async fn an_export_is_restored_with_destinations_that_no_new_link_may_have() -> Result<()> {
    with_dev(r#"
        $ printf 'code,url,fallback_url,created_at\nold,http://.com/,https://a..example/,2025-01-01\nfile,https://offer.html/,,2025-01-01\nnew,http://.com/,,\n' > links.csv
        $ terse import links.csv 2> log; grep ^line log
        3 rows: 2 created, 0 there already, 0 overwritten, 1 rejected
        line 4: url: is not a URL: its host has a dot too many
        $ terse edit old --title Kept > log; terse export > all.csv 2> log; terse delete old file > log
        $ terse import all.csv --overwrite 2> log; terse get old | grep Leads
        2 rows: 2 created, 0 there already, 0 overwritten, 0 rejected
        Leads to    http://.com/
    "#).await
}
