//! The commands on owners, transfers and the audit record, as a [transcript](crate::transcript).

use anyhow::Result;
use terse_testkit::Sandbox;

use crate::dev::Dev;
use crate::transcript::play;

const TEAMS: &str = r#"
    $ terse owners add sales --max-links 2 --group cn=sellers,dc=example=editor --group leads=manager
    Name       sales
    State      enabled
    Links      0
    Quota      2
    Time zone  -
    Groups     cn=sellers,dc=example=editor, leads=manager
    $ terse owners edit sales --remove-group leads --group web=viewer --time-zone Asia/Tokyo --json
    {"name":"sales",…"time_zone":"Asia/Tokyo","groups":{"cn=sellers,dc=example":"editor","web":"viewer"}}
    $ terse domains add go.example --owners sales | grep Owners
    Owners    sales
    $ terse keys create --owner sales --expires-in 30d --domain go.example > key
    ! Key …, editor for sales, is shown only now.
    $ terse keys list --owner sales | tr -s ' '
    ID OWNER ROLE CREATED EXPIRES USED DOMAINS NAME
    … sales editor 20…Z 20…Z - go.example…
    $ for n in 1 2 3; do TERSE_KEY=$(cat key) terse shorten example.com --alias ad$n --tag t --domain go.example; done
    https://go.example/ad1
    https://go.example/ad2
    ! error: …quota…
    [exit status: 1]
    $ terse transfer --tag t --to admin
    ! This gives 2 links to admin: all those of every owner with the tag t.
    ! error: nothing was changed; to go ahead, run it again with --yes
    [exit status: 1]
    $ terse transfer --tag t --to admin --yes
    Transferred 2 of 2 links
    ! To undo this, run: terse undo --operation …
    $ terse transfer go.example/ad1 --to sales; terse get go.example/ad1 | grep -e Owner -e ' by' | tr -s ' '
    Transferred ad1
    Owner sales
    Created by key … (sales)
    Updated by key … (admin)
    $ terse owners edit sales --disable --no-max-links > /dev/null; terse owners list sal | tr -s ' '
    NAME STATE LINKS QUOTA TIME ZONE GROUPS
    sales disabled 1 - Asia/Tokyo …
    $ terse keys revoke --owner sales --yes
    Revoked 1 key
    $ terse audit --kind owner --owner sales --limit 1 | tr -s ' '
    TIME ACTION KIND SUBJECT OWNER BY FIELDS
    20…Z edit owner sales sales key … (admin) disabled: false → true; max_links: 2 → none
    $ terse sessions list; terse logout
    ! There are none.
    ! error: you are not signed in
    [exit status: 2]
    $ terse login < /dev/null
    ! error: …single sign-on…
    [exit status: 1]
"#;

#[tokio::test]
async fn teams_are_managed_from_the_command_line() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let _dev = Dev::start(&sandbox, &["--base-url", "https://sho.example"]).await?;
    play(&sandbox, &[("BROWSER", "true")], TEAMS).await
}
