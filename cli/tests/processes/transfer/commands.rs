//! What the commands say, as [transcripts](crate::transcript).

use anyhow::Result;
use terse_testkit::Sandbox;

use super::FLAGS;
use crate::dev::Dev;
use crate::transcript::play;

async fn with_dev(transcript: &str) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let _dev = Dev::start(&sandbox, &FLAGS).await?;
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/../lib/sheets/samples");
    play(&sandbox, &[("SAMPLES", samples)], transcript).await
}

#[tokio::test]
async fn bad_rows_are_set_aside_corrected_and_imported() -> Result<()> {
    with_dev(r#"
        $ terse shorten example.com/mine --alias taken
        https://sho.example/taken
        $ printf 'Bitlink,Long URL,Created,Team\nbit.ly/a,example.com/a,04/05/2025,x\nbit.ly/taken,example.com/theirs,,y\nbit.ly/c,ftp://example.com,,z\n' > old.csv
        $ terse import old.csv
        ! Columns used: Long URL as url, Bitlink as short_url, Created as created_at
        ! Columns ignored: Team
        ! error: old.csv: cannot tell day from month in Created: "04/05/2025" on line 2 …; give --date-order dmy, mdy or ymd
        [exit status: 2]
        $ terse import old.csv --date-order mdy --dry-run
        Dry run of 3 rows: 1 created, 0 there already, 0 overwritten, 2 rejected
        ! Columns used: …
        ! Columns ignored: Team
        ! bit.ly is not among this cluster's domains, so the default domain gets 3 links from there.
        ! line 3: code: exists with another destination; overwrite to replace that
        ! line 4: url: has the scheme "ftp"; only http and https are allowed
        ! error: 2 rows rejected
        [exit status: 1]
        $ ls *.csv; terse list --json | wc -l
        old.csv
        1
        $ gzip < old.csv | terse import - --date-order mdy --json 2> log; echo $?; tail -1 log; cat import.rejects.csv
        {"rows":3,"created":1,"unchanged":0,"overwritten":0,"rejected":2,"rejects":"import.rejects.csv","dry_run":false,"operation":"…"}
        1
        error: 2 rows rejected; correct and import import.rejects.csv with the same flags
        line,cause,Bitlink,Long URL,Created,Team
        3,code: exists with another destination; overwrite to replace that,bit.ly/taken,example.com/theirs,,y
        4,"url: has the scheme …",bit.ly/c,ftp://example.com,,z
        $ sed -i s,ftp://,, import.rejects.csv; terse import import.rejects.csv 2>&1 | tail -3; terse get taken | grep Leads
        2 rows: 1 created, 0 there already, 0 overwritten, 1 rejected
        To undo this, run: terse undo --operation …
        error: 1 row rejected; correct and import import.rejects-2.csv with the same flags
        Leads to    https://example.com/mine
        $ terse import import.rejects-2.csv --overwrite 2> log; terse get taken | grep Leads
        1 row: 0 created, 0 there already, 1 overwritten, 0 rejected
        Leads to    https://example.com/theirs
        $ terse delete a > log; terse import old.csv --date-order mdy --dry-run 2>&1 | grep 'line 2'
        line 2: code: its link has been deleted here; overwrite to bring it back
        $ terse import old.csv --date-order mdy --rejects ./old.csv 2>&1 | tail -1
        error: --rejects ./old.csv: that is the file to import
        $ terse import - --date-order mdy --rejects old.csv < old.csv 2>&1 | tail -1; stat -c %a import.rejects.csv
        error: --rejects old.csv: that is the file to import
        600
        $ printf 'code,url,clicks\nr,example.com,many\nr,example.com,1\n' | terse import - --dry-run 2>&1 | grep 'line 3'
        line 3: code: line 2 has it too, and was refused
        $ for n in 0 2; do echo "{\"code\":\"u\",\"url\":\"example.com\",\"max_visits\":2,\"clicks\":$n}" | terse import - --overwrite 2> log; done
        1 row: 1 created, 0 there already, 0 overwritten, 0 rejected
        1 row: 0 created, 0 there already, 1 overwritten, 0 rejected
        $ terse import old.csv --domain go.example
        ! error: --domain: go.example is not one of this cluster's domains; see `terse domains add`
        [exit status: 2]
        $ terse import missing.csv
        ! error: cannot read missing.csv: No such file or directory (os error 2)
        [exit status: 2]
    "#).await
}

#[tokio::test]
async fn a_file_that_lacks_links_or_their_restrictions_is_refused_before_any_write() -> Result<()> {
    with_dev(r#"
        $ cp $SAMPLES/unsafe/*.json $SAMPLES/dub.csv $SAMPLES/shlink.csv .; terse import kutt-first-page.json
        ! Columns used: target as url, address as code
        ! error: kutt-first-page.json: the file has 2 of 5,000 links; give all the pages, read its API with --from kutt URL, or accept that with --partial
        [exit status: 2]
        $ terse import shlink-first-page.json --dry-run
        ! Columns used: longUrl as url, shortCode as code
        ! error: shlink-first-page.json: the file has 2 of 5,000 links; give all the pages, read its API with --from shlink URL, or accept that with --partial
        [exit status: 2]
        $ terse import dub-disabled.json dub.csv 2> log; echo $?; tail -1 log
        2
        error: dub.csv: the columns are those of Dub's CSV export, which cannot show passwords, expiry or targeting, so links would lose them; read its API with --from dub URL, or give --assume-plain if no link has any
        $ terse import shlink.csv --partial 2> log; echo $?; tail -1 log; terse list --json | wc -l
        2
        error: shlink.csv: the columns are those of Shlink's CSV export, which cannot show expiry, visit limits or redirect rules, … --from shlink URL, or give --assume-plain …
        0
        $ terse import kutt-first-page.json --partial
        2 rows: 2 created, 0 there already, 0 overwritten, 0 rejected
        ! Columns used: target as url, address as code
        ! Links are missing: the file has 2 of 5,000 links.
        ! To undo this, run: terse undo --operation …
        $ terse import dub-disabled.json 2> log; terse get off --json | grep -o '"disabled":[a-z]*'
        1 row: 1 created, 0 there already, 0 overwritten, 0 rejected
        "disabled":true
    "#).await
}

#[tokio::test]
async fn printed_short_links_give_their_whole_codes() -> Result<()> {
    with_dev(r#"
        $ printf '%s\n' 'Short URL,Long URL,Forward path' sho.rt/shop,example.com/1,yes sho.rt/shop/tea,example.com/2 https://sho.rt/%F0%9F%8D%B5,example.com/3 sho.rt/a~b/,example.com/4 > old.csv
        $ terse import old.csv 2> log; terse export 2> log | tail -n +2 | cut -d, -f1,3,24 | sort -t, -k2
        4 rows: 4 created, 0 there already, 0 overwritten, 0 rejected
        shop,https://example.com/1,true
        shop/tea,https://example.com/2,
        🍵,https://example.com/3,
        a~b,https://example.com/4,
    "#).await
}

#[tokio::test]
async fn several_files_are_one_import() -> Result<()> {
    with_dev(r#"
        $ for n in $(seq 0 299); do echo "{\"total\":300,\"skip\":$n,\"data\":[{\"address\":\"k$n\",\"target\":\"example.com/$n\"}]}" > page-$n.json; done
        $ mv page-7.json seventh; terse import page-*.json page-8.json
        ! page-0.json: Columns used: target as url, address as code
        ! error: the files have 299 of 300 links, and not the page at offset 7; give all the pages, …
        [exit status: 2]
        $ ulimit -S -n 100; terse import page-*.json page-8.json - < seventh 2> log
        301 rows: 300 created, 1 there already, 0 overwritten, 0 rejected
        $ printf 'code,url\na,example.com/a\nb,ftp://b\n' > one.csv; printf 'code;url\nc;example.com/c\na;example.com/other\n' > two.csv
        $ echo '[{"slug":"b","url":"ftp://b"}]' > three.json; terse import one.csv two.csv three.json --rejects all.csv 2>&1 | tail -1
        error: --rejects all.csv: the files' columns differ, so their rows need a file each; leave this flag out
        $ terse import one.csv two.csv three.json --json 2> log; echo $?; grep -v "a second" log >&2
        {"rows":5,"created":2,"unchanged":0,"overwritten":0,"rejected":3,"rejects":"one.rejects.csv","more_rejects":["three.rejects.jsonl"],"dry_run":false,"operation":"…"}
        1
        ! one.csv: Columns used: url, code
        ! three.json: Columns used: url, slug as code
        ! one.csv, line 3: url: has the scheme …
        ! two.csv, line 3: code: line 2 of one.csv has it too, with another destination
        ! three.json, line 1, b: url: has the scheme …
        ! error: 3 rows rejected; correct and import one.rejects.csv three.rejects.jsonl with the same flags
        $ sed -i 's,ftp://b,example.com/b,; s/,a,/,d,/' *.rejects.*; terse import one.rejects.csv three.rejects.jsonl 2> log
        3 rows: 2 created, 1 there already, 0 overwritten, 0 rejected
        $ terse import - -
        ! error: standard input can be read only once
        [exit status: 2]
        $ terse import https://s.example
        ! error: a URL needs --from shlink, dub, kutt or bitly
        [exit status: 2]
    "#).await
}

#[tokio::test]
async fn an_owner_moves_only_its_own_links() -> Result<()> {
    with_dev(r#"
        $ terse keys create --owner ann > ann 2> log; terse shorten example.com/a --alias boss; terse export -o all.jsonl
        https://sho.example/boss
        ! Exported 1 link.
        $ TERSE_KEY=$(cat ann) terse shorten example.com/b --alias mine --title =1+1 --password pw
        https://sho.example/mine
        $ TERSE_KEY=$(cat ann) terse export | tee ann.csv
        code,short_url,url,domain,owner,title,…
        mine,https://sho.example/mine,https://example.com/b,,ann,'=1+1,,…,0,false,,true,,,,,true,,302,,,,
        ! warning: the export lacks the passwords of 1 protected link; only an admin can export those
        ! Exported 1 link.
        $ sed s/^mine/copy/ ann.csv | terse import - --dry-run 2>&1 | grep line
        line 2: password: is missing, and without it this protected link would be open to all
        $ TERSE_KEY=$(cat ann) terse import all.jsonl --overwrite --dry-run 2>&1 | grep -e yours -e line
        The links become yours: only an admin's import keeps their owners.
        line 1: code: is taken
        $ TERSE_KEY=$(cat ann) terse import all.jsonl --owner admin
        ! error: --owner: only an admin may name another owner
        [exit status: 1]
        $ cp all.jsonl before; TERSE_KEY=$(cat ann) terse export --owner admin -o all.jsonl; cmp before all.jsonl; ls all*
        all.jsonl
        ! error: … (403 Forbidden)
        $ echo example.com/c | terse import - --owner bob 2> log; terse export --owner bob --json 2> log
        1 row: 1 created, 0 there already, 0 overwritten, 0 rejected
        {"url":"https://example.com/c","code":"…","owner":"bob",…}
    "#).await
}

#[tokio::test]
async fn a_table_comes_back_with_its_short_links() -> Result<()> {
    with_dev(r#"
        $ printf 'Phone;Link;Alias;Code\n+49 1;example.com/a;;007\n+49 2;example.com/a;vip;007\n+49 3;nonsense;;008\n' > sms.csv
        $ terse shorten --file sms.csv --tag sms -o sms.csv; echo $?; cat sms.csv
        1
        Phone;Link;Alias;Code;short_url
        +49 1;example.com/a;;007;https://sho.example/…
        +49 2;example.com/a;vip;007;https://sho.example/vip
        +49 3;nonsense;;008;
        ! Columns used: Link as url, Alias as code
        ! Columns ignored: Phone, Code
        ! line 4: url: is not a URL; write one like https://example.com/page
        ! Shortened 2 rows.
        ! error: 1 row failed, with an empty short_url; run this again on the output table to retry those rows
        $ sed s,nonsense,example.com/c, sms.csv | terse shorten --file - --tag sms 2> log | tail -1; terse list --tag sms --json | wc -l
        +49 3;example.com/c;;008;https://sho.example/…
        3
        $ seq -f example.com/%g 1500 > list; for run in 1 2; do terse shorten --file list --idempotency-key k > $run.csv 2> log; done
        $ cmp 1.csv 2.csv; tail -n +2 1.csv | cut -d, -f1 | cmp - list; terse get $(tail -1 1.csv | cut -d, -f2) | grep Leads
        Leads to    https://example.com/1500
        $ TERSE_KEY=wrong terse shorten --file list 2> log | wc -l; tail -1 log
        1501
        error: … (401 Unauthorized); the other rows have no short_url, …
        $ echo '{"budget":5,"links":["example.com"]}' > plan; terse shorten --file plan -o plan 2>&1 | tail -1
        error: --output: the file has broken rows, or more than its table, which would be lost; name another
        $ terse shorten example.com --map url=2
        ! error: …
        [exit status: 2]
    "#).await
}
