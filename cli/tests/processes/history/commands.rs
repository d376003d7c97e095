//! The commands on history and webhooks, as a [transcript](crate::transcript).

use super::*;
use crate::transcript::play;

#[tokio::test]
async fn a_mistake_is_found_and_undone_from_the_command_line() {
    let spec = small().with_router_flags(&["--base-url", "https://sho.example"]);
    let cluster = TestCluster::start(spec).await;
    let (url, key) = (cluster.routers[0].url(), &cluster.spec.admin_key);
    let transcript = r#"
        $ terse shorten https://a.example/1 --alias menu --tag print >/dev/null 2>&1
        $ terse shorten https://a.example/2 --alias flyer --tag print >/dev/null 2>&1
        $ terse export -o all.csv
        ! Exported 2 links.
        $ terse edit menu --url https://a.example/typo >/dev/null
        $ terse history menu
        VERSION  AT … ACTION  BY … CHANGED  OPERATION  LEADS TO
        2 … edit    key 1 (admin)  url      -          https://a.example/typo
        1 … create  key 1 (admin)  -        -          https://a.example/1
        $ terse undo menu
        https://sho.example/menu leads to https://a.example/1
        $ terse delete --tag print
        ! This deletes 2 links: all those of every owner with the tag print.
        ! error: nothing was changed; to go ahead, run it again with --yes
        [exit status: 1]
        $ terse delete --tag print --yes 2>said; sed 's/.*run: //' said >undo.sh; cat said
        Deleted 2 of 2 links
        To undo this, run: terse undo --operation …
        $ terse list --state deleted | awk '{print $2}'
        URL
        deleted
        deleted
        $ terse shorten https://a.example/3 --alias flyer >/dev/null 2>&1; sh undo.sh
        Put back 1 link; 0 needed nothing, 1 left alone
        ! warning: left https://sho.example/flyer: it was changed after the operation
        ! To undo this, run: terse undo --operation …
        $ terse edit menu --title Lunch >/dev/null; cut -d, -f1-5,8,9,11,20 all.csv | grep -v flyer >few.csv
        $ terse import few.csv --overwrite --force 2>/dev/null
        1 row: 0 created, 1 there already, 0 overwritten, 0 rejected
        $ terse import all.csv --overwrite --force 2>/dev/null; terse get menu --json | grep -c '"title":null'
        2 rows: 0 created, 0 there already, 2 overwritten, 0 rejected
        1
        $ terse erase --tag print
        ! This erases 2 links with their history and clicks, for good.
        ! error: nothing was changed; to go ahead, run it again with --yes
        [exit status: 1]
        $ terse delete menu; terse erase --tag print --yes; terse undo menu
        Deleted menu
        Erased 2 links
        ! error: the link was erased, which cannot be undone (410 Gone)
        [exit status: 1]
        $ terse changes --since 1h --json 2>/dev/null | grep -c -e '"action":"erase"' -e a.example
        2
        $ terse webhooks add http://127.0.0.1:9/
        ! error: url: its address is private, and is not in the router's --webhook-allow (422 …)
        [exit status: 1]
        $ terse webhooks add https://hooks.example/ --events link.clicked
        whsec_…
        ! The secret of webhook … is shown only now.
        $ terse webhooks
        ID … OWNER  STATE   LAST DELIVERY  EVENTS        URL …
        … (all)  active  never          link.clicked  https://hooks.example/
        $ terse webhooks remove $(terse webhooks list | awk 'NR == 2 {print $1}'); terse webhooks
        Deleted webhook …
        ! There are none.
    "#;
    play(&cluster.sandbox, &[("TERSE_URL", &url), ("TERSE_KEY", key)], transcript).await.unwrap();
}
