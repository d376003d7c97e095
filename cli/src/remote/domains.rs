//! `terse domains`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use terse_api::{format_seconds, parse_duration};
use terse_client::{Domain, DomainPatch, NewDomain};

use crate::error::usage;
use crate::output::{Output, fields, or_dash};
use crate::remote::client::RouterArgs;
use crate::remote::flags::{change, length, switch};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a short domain, or restore one that was removed
    #[command(alias = "create")]
    Add(AddArgs),
    /// List the domains
    List(RouterArgs),
    /// Show a domain
    Get(HostArgs),
    /// Change a domain
    Edit(EditArgs),
    /// Stop serving a domain. Its links are kept, in case it is added again
    #[command(alias = "delete")]
    Remove(HostArgs),
}

#[derive(clap::Args)]
pub struct HostArgs {
    /// A host such as go.example.com. The default domain is called `default`
    host: String,

    #[command(flatten)]
    router: RouterArgs,
}

#[derive(clap::Args)]
struct Settings {
    /// Where its home page leads
    #[arg(long, value_name = "URL")]
    home_url: Option<String>,

    /// Where an unknown code leads. It may hold {code}
    #[arg(long, value_name = "URL")]
    fallback_url: Option<String>,

    /// The length of its generated codes, from 4 to 10
    #[arg(long, value_name = "N", value_parser = length)]
    length: Option<u64>,

    /// The lifetime of its links that are created without an expiry, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    expires_in: Option<Duration>,

    /// Match its codes in any case, and generate single-case codes. It must have no links yet
    #[arg(long)]
    ignore_case: bool,

    /// Only these owners, and admins, may create links on it. May be repeated
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    owners: Option<Vec<String>>,
}

#[derive(clap::Args)]
pub struct AddArgs {
    /// A host such as go.example.com, whose DNS leads to the routers
    host: String,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    router: RouterArgs,
}

#[derive(clap::Args)]
pub struct EditArgs {
    /// A host such as go.example.com. The default domain is called `default`
    host: String,

    /// A new host name. The domain still answers to its former names
    #[arg(long, value_name = "HOST")]
    rename: Option<String>,

    #[command(flatten)]
    settings: Settings,

    /// Remove the home URL
    #[arg(long, conflicts_with = "home_url")]
    no_home_url: bool,

    /// Remove the fallback URL
    #[arg(long, conflicts_with = "fallback_url")]
    no_fallback_url: bool,

    /// Go back to codes of 7 characters, or 9 if it ignores case
    #[arg(long, conflicts_with = "length")]
    no_length: bool,

    /// Let new links last for ever
    #[arg(long, conflicts_with = "expires_in")]
    no_expiry: bool,

    /// Make its codes case-sensitive. It must have no links yet
    #[arg(long, conflicts_with = "ignore_case")]
    no_ignore_case: bool,

    /// Let every owner create links on it
    #[arg(long, conflicts_with = "owners")]
    no_owners: bool,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Add(AddArgs { host, settings, router }) => {
            let Settings { home_url, fallback_url, length, expires_in, ignore_case, owners } =
                settings;
            let new = NewDomain {
                home_url,
                fallback_url,
                length,
                expires_in,
                ignore_case: ignore_case.then_some(true),
                owners,
                ..NewDomain::new(host)
            };
            let router = router.open()?;
            show(&router.change(router.client.create_domain(&new)).await?, output)
        }
        Command::List(router) => {
            let router = router.open()?;
            let header =
                ["HOST", "BASE URL", "LENGTH", "EXPIRY", "HOME", "FALLBACK", "CASE", "OWNERS"];
            router.list(router.client.domains(), None, (header, cells), output).await
        }
        Command::Get(HostArgs { host, router }) => {
            let router = router.open()?;
            show(&router.read(router.client.get_domain(&host)).await?, output)
        }
        Command::Edit(args) => edit(args, output).await,
        Command::Remove(HostArgs { host, router }) => {
            let router = router.open()?;
            router.change(router.client.delete_domain(&host)).await?;
            output.result(&json!({"host": host, "removed": true}), format_args!("Removed {host}"))
        }
    }
}

async fn edit(args: EditArgs, output: Output) -> Result<()> {
    let Settings { home_url, fallback_url, length, expires_in, ignore_case, owners } =
        args.settings;
    let patch = DomainPatch {
        host: args.rename,
        home_url: change(home_url, args.no_home_url),
        fallback_url: change(fallback_url, args.no_fallback_url),
        length: change(length, args.no_length),
        expires_in: change(expires_in, args.no_expiry),
        ignore_case: switch(ignore_case, args.no_ignore_case),
        owners: change(owners, args.no_owners),
        ..DomainPatch::default()
    };
    if patch == DomainPatch::default() {
        return Err(usage!("nothing to change; see `terse domains edit --help`").into());
    }
    let router = args.router.open()?;
    show(&router.change(router.client.edit_domain(&args.host, &patch)).await?, output)
}

fn show(domain: &Domain, output: Output) -> Result<()> {
    let names = ["Host", "Base URL", "Length", "Expiry", "Home", "Fallback", "Case", "Owners"];
    output.result(domain, fields(names.into_iter().zip(cells(domain))))
}

fn cells(domain: &Domain) -> [String; 8] {
    let Domain { host, base_url, home_url, fallback_url, length, expires_in, .. } = domain.clone();
    let optional =
        [length.map(|it| it.to_string()), expires_in.map(format_seconds), home_url, fallback_url];
    let [length, expiry, home, fallback] = optional.map(or_dash);
    let case = if domain.ignore_case { "ignored" } else { "exact" };
    let owners = match domain.owners.as_deref() {
        None => "(all)".to_owned(),
        Some([]) => "(reserved)".to_owned(),
        Some(owners) => owners.join(","),
    };
    [host, base_url, length, expiry, home, fallback, case.to_owned(), owners]
}
