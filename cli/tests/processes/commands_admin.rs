//! The commands on keys, domains, rules and reports, as [transcripts](crate::transcript).

use anyhow::Result;
use terse_testkit::Sandbox;

use crate::dev::Dev;
use crate::transcript::play;

const KEYS: &str = r#"
    $ terse keys create --owner ann --role viewer --name dashboards > key
    ! Key …, viewer for ann, is shown only now.
    $ TERSE_KEY=$(cat key) terse whoami
    ann (viewer, key …) at http://127.0.0.1:…
    $ TERSE_KEY=$(cat key) terse shorten example.com
    ! error: …(403 …)
    [exit status: 1]
    $ terse keys list | tr -s ' '
    ID OWNER ROLE CREATED EXPIRES USED DOMAINS NAME
    … ann viewer 20…Z - … - dashboards
    … admin admin …
    $ terse keys revoke $(terse keys list | awk '$2 == "ann" { print $1 }')
    Revoked key …
    $ TERSE_KEY=$(cat key) terse list
    ! error: …(401 …)
    [exit status: 1]
    $ terse shorten example.com/1 example.com/2 --anonymous --json
    {…"owner":"anonymous"…}
    {…"owner":"anonymous"…}
"#;

const DOMAINS: &str = r#"
    $ terse domains add go.example --length 5 --expires-in 30d --home-url example.com
    Host      go.example
    Base URL  https://go.example
    Length    5
    Expiry    30d
    Home      https://example.com/
    Fallback  -
    Case      exact
    Owners    (all)
    $ terse domains edit go.example --no-expiry --no-home-url --json
    {"host":"go.example",…"home_url":null,…"length":5,"expires_in":null,"ignore_case":false,"owners":null}
    $ terse domains list | tr -s ' '
    HOST BASE URL LENGTH EXPIRY HOME FALLBACK CASE OWNERS
    default https://sho.example - - - - exact (all)
    go.example https://go.example 5 - - - exact (all)
    $ terse shorten example.com/here --alias twin; terse shorten example.com/there --alias twin --domain go.example
    https://sho.example/twin
    https://go.example/twin
    $ for link in twin sho.example/twin go.example/twin 'twin --domain go.example'; do terse get $link | grep Leads; done
    Leads to    https://example.com/here
    Leads to    https://example.com/here
    Leads to    https://example.com/there
    Leads to    https://example.com/there
    $ terse list --domain go.example --json
    {"code":"twin","short_url":"https://go.example/twin",…}
    $ terse delete https://go.example/twin; terse get twin | grep State
    Deleted twin
    State       active
    $ terse domains add any.example --ignore-case | grep Case; terse shorten example.com/tea --alias Shop/Tea --domain any.example --forward-path
    Case      ignored
    https://any.example/shop/tea
    $ for link in any.example/SHOP/tea 'shop/TEA --domain any.example'; do terse get $link | grep Path; done
    Path        forwarded
    Path        forwarded
    $ terse domains remove go.example; terse domains get go.example
    Removed go.example
    ! error: …(404 …)
    [exit status: 1]
"#;

const REPORTS: &str = r#"
    $ terse reports add sho.example/twin --reason "$(printf 'scam\033[2J\302\233\nline')"
    Reported sho.example/twin
    $ terse reports list | tr -s ' '
    SHORT URL REPORTS LAST STATE OWNER LEADS TO REASONS
    https://sho.example/twin 1 20…Z active admin https://example.com/here scam [2J line
    $ terse reports list --json
    {…"reasons":["scam\u001b[2J\u009b\nline"]…}
    $ terse reports resolve https://sho.example/twin block; terse get twin | grep State; terse reports list
    Closed the report on twin: block
    State       blocked
    ! There are none.
"#;

const RULES: &str = r#"
    $ terse rules block https://Bad.Example/ && terse rules allow bad.example/fine
    Blocked bad.example
    Allowed bad.example/fine
    $ terse shorten a.bad.example bad.example/fine
    https://sho.example/…
    ! error: a.bad.example: url: …
    ! error: 1 of 2 URLs failed
    [exit status: 1]
    $ terse rules remove bad.example/fine absent.example
    Removed bad.example/fine
    ! error: absent.example: …(404 …)
    ! error: 1 of 2 patterns failed
    [exit status: 1]
    $ { echo '127.0.0.1 localhost'; echo '0.0.0.0 bad.example com'; seq -f '0.0.0.0 h%g.example' 12000; } > hosts
    $ terse rules load hosts
    Blocked 12001 patterns, 12000 of them newly; 12001 rules in all
    ! error: hosts, line 2: "com" would cover every host that ends so; …
    ! 10000 patterns so far, up to line 10002
    ! error: hosts has 1 bad line
    [exit status: 1]
    $ printf '\377\376a\0.\0b\0\r\0\n\0' | terse rules load - --json
    {"loaded":1,"changed":1,"total":12002,"bad_lines":0}
    $ terse rules list --limit 2; terse rules list --json | sort -u | wc -l
    ACTION  PATTERN
    block   a.b
    block   bad.example
    12002
    $ terse shorten h12000.example
    ! error: h12000.example: url: …
    [exit status: 1]
    $ terse rules load - < /dev/null
    ! error: standard input names no host
    [exit status: 1]
"#;

#[tokio::test]
async fn an_admin_looks_after_keys_domains_reports_and_rules() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let _dev = Dev::start(&sandbox, &["--base-url", "https://sho.example", "--anonymous"]).await?;
    for transcript in [KEYS, DOMAINS, REPORTS, RULES] {
        play(&sandbox, &[], transcript).await?;
    }
    Ok(())
}
