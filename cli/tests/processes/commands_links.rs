//! The commands on links, as [transcripts](crate::transcript).

use anyhow::Result;
use terse_testkit::Sandbox;

use crate::dev::Dev;
use crate::transcript::play;

const FLAGS: [&str; 4] = ["--base-url", "https://sho.example", "--rate-limits", "off"];

#[tokio::test]
async fn a_wrong_call_on_links_needs_no_router() -> Result<()> {
    let transcript = r"
        $ terse shorten a.example --target 'ios a.example/ios'
        ! error: invalid value … for '--target <TARGET>': ios and a.example/ios cannot both be its URL; …
        [exit status: 2]
        $ terse shorten a.example --starts-at 2030-01-31
        ! error: invalid value '2030-01-31' for …: write a date, a time and its offset, as in …
        [exit status: 2]
        $ terse shorten a.example --password-env UNSET
        ! error: --password-env UNSET: it is not set to text
        [exit status: 2]
        $ echo | terse edit spring --password-stdin
        ! error: --password-stdin: the password is empty
        [exit status: 2]
        $ terse edit spring --title x --no-title
        ! error: the argument '--title <TEXT>' cannot be used with '--no-title'
        [exit status: 2]
        $ terse delete
        ! error: the following required arguments were not provided: <LINK|--tag <TAG>|--owner <OWNER>>
        [exit status: 2]
        $ terse delete spring --tag spring
        ! error: the argument '[LINK]...' cannot be used with '--tag <TAG>'
        [exit status: 2]
        $ terse qr spring -o spring.jpg
        ! error: name a .png or .svg file, or give --format
        [exit status: 2]
        $ terse completions bash > c; bash -c '. ./c; COMP_WORDS=(terse rules lo) COMP_CWORD=2; _terse terse lo rules; echo $COMPREPLY'
        load
    ";
    play(&Sandbox::new()?, &[], transcript).await
}

#[tokio::test]
async fn every_option_can_be_set_found_and_cleared() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let _dev = Dev::start(&sandbox, &FLAGS).await?;
    let all = "--title Sale --tag spring,print --starts-at 2099-01-01T00:00:00Z --max-visits 5 \
        --expires-at 2100-01-01T00:00:00Z --redirect 307 --forward-query --fallback-url example.com/over";
    let none = "--no-title --no-tags --no-start --no-max-visits --no-expiry --redirect 302 \
        --no-forward-query --no-fallback-url --no-password --no-targets";
    let transcript = r#"
        $ echo secret | terse shorten example.com/sale --alias sale $ALL --password-stdin --target 'country=us device=ios,android example.com/app?a=b'
        https://sho.example/sale
        $ terse get sale
        Short URL   https://sho.example/sale
        Leads to    https://example.com/sale
        Target      device=ios,android country=US https://example.com/app?a=b
        Fallback    https://example.com/over
        Title       Sale
        Tags        …print…
        State       scheduled
        Clicks      0
        Starts      2099-01-01T00:00:00Z
        Expires     2100-01-01T00:00:00Z
        Visits      5 of 5 left
        Password    required
        Redirect    307
        Query       forwarded
        Owner       admin
        Created     20…Z
        Created by  …
        Updated     20…Z
        Updated by  …
        $ terse edit sale --add-tag web,print --remove-tag spring | grep Tags
        Tags        print, web
        $ terse edit sale $NONE
        Short URL   https://sho.example/sale
        Leads to    https://example.com/sale
        State       active
        Clicks      0
        Expires     never
        Owner       admin
        Created     20…Z
        Created by  …
        Updated     20…Z
        Updated by  …
        $ P=secret terse edit sale $ALL --password-env P --target 'weight=1 example.com/b' --block | wc -l
        19
        $ terse edit sale --target 'device=toaster example.com/t'
        ! error: targets[0].device: …(422 …)
        [exit status: 1]

        $ for n in 1 2; do terse shorten example.com/same --reuse; done | uniq | wc -l
        1
        $ for n in 1 2; do terse shorten example.com/a example.com/b --idempotency-key job-7; done | sort -u | wc -l
        2
        $ terse shorten example.com/a example.com/c --idempotency-key job-7
        ! error: …Idempotency-Key…(422 …)
        [exit status: 1]
        $ terse shorten example.com/plain --anonymous
        ! error: …(401 …)
        [exit status: 1]

        $ terse list --search 'com/SALE example' | tr -s ' '
        SHORT URL STATE CREATED OWNER CLICKS TAGS LEADS TO TITLE
        https://sho.example/sale blocked 20… admin 0 …print… https://example.com/sale Sale
        $ terse list --tag absent
        ! There are none.
        $ terse list --json | wc -l; terse list --limit 3 --json | wc -l
        4
        3

        $ terse qr sale | tail -4 | head -1; terse qr sale | tail -1
        …▀▀▀▀▀▀▀…
        https://sho.example/sale
        $ terse qr sale -o sale.PNG --size 300; head -c 4 sale.PNG | tail -c 3
        Wrote sale.PNG
        PNG
        $ terse qr https://sho.example/sale --format svg | grep -c '<svg'
        1
    "#;
    play(&sandbox, &[("ALL", all), ("NONE", none)], transcript).await
}

#[tokio::test]
async fn all_links_of_a_tag_or_an_owner_change_in_steps() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let dev = Dev::start(&sandbox, &FLAGS).await?;
    let transcript = r#"
        $ terse shorten $(seq -f example.com/%g 1200) --tag many | sort -u | wc -l
        1200
        $ TERSE_KEY=$(terse keys create --owner ann 2> /dev/null) terse shorten example.com --alias anns --tag many
        https://sho.example/anns
        $ terse list --tag many --json | sort -u | wc -l
        1201
        $ terse list | head -1
        SHORT URL …
        $ terse disable --tag many --owner admin
        Disabled 1200 of 1200 links
        ! Disabled 1000 of 1000 links so far
        ! To undo this, run: terse undo --operation …
        $ terse list --tag many | awk 'NR > 1 { print $2, $4 }' | uniq -c | tr -s ' '
        …1 active ann
        …1200 disabled admin

        $ curl -sS --noproxy '*' -H "Authorization: Bearer $KEY" --json '{"action": "enable", "tag": "many"}' $DEV/api/v1/bulk | sed 's/.*"next":"\([^"]*\)".*/\1/' > cursor
        $ terse enable --tag many --resume $(cat cursor) --json
        {"changed":201,"done":true,"examined":201,"next":null,"operation":"…"}

        $ terse disable anns absent
        Disabled anns
        ! error: absent: …(404 …)
        ! error: 1 of 2 links failed
        [exit status: 1]
        $ terse delete --tag many
        ! Counting: 1000 links so far
        ! This deletes 1201 links: all those of every owner with the tag many.
        ! error: nothing was changed; to go ahead, run it again with --yes
        [exit status: 1]
        $ terse delete --owner admin --yes 2> /dev/null
        Deleted 1200 of 1200 links
        $ terse list | cut -d ' ' -f 1
        SHORT
        https://sho.example/anns
    "#;
    play(&sandbox, &[("DEV", &dev.url), ("KEY", &dev.key)], transcript).await
}
