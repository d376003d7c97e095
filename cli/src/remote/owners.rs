//! `terse owners`.

use std::collections::BTreeMap;

use anyhow::Result;
use terse_client::{NewOwner, Owner, OwnerPatch, OwnerQuery, Role};

use crate::error::usage;
use crate::output::{Output, fields, or_dash, or_unknown};
use crate::remote::client::{ListArgs, RouterArgs};
use crate::remote::flags::{change, switch};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an owner
    #[command(alias = "create")]
    Add {
        /// It must differ from every other name by more than case
        name: String,

        #[command(flatten)]
        settings: Settings,

        #[command(flatten)]
        router: RouterArgs,
    },
    /// List the owners by name, with the number of their links
    List {
        /// A text that the name must contain
        text: Option<String>,

        #[command(flatten)]
        list: ListArgs,
    },
    /// Show an owner
    Get {
        name: String,

        #[command(flatten)]
        router: RouterArgs,
    },
    /// Change an owner
    Edit(EditArgs),
}

#[derive(clap::Args)]
pub struct Settings {
    /// The most links that it may have
    #[arg(long, value_name = "N")]
    max_links: Option<u64>,

    /// Its time zone, such as Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,

    /// Give a group of the identity provider the role viewer, editor or manager. May be repeated
    #[arg(long = "group", value_name = "GROUP=ROLE", value_parser = group)]
    groups: Vec<(String, Role)>,
}

#[derive(clap::Args)]
pub struct EditArgs {
    name: String,

    #[command(flatten)]
    settings: Settings,

    /// Take a group's role away. May be repeated
    #[arg(long, value_name = "GROUP")]
    remove_group: Vec<String>,

    /// Refuse its keys and its people. Its links still redirect
    #[arg(long)]
    disable: bool,

    /// Accept its keys and its people again
    #[arg(long, conflicts_with = "disable")]
    enable: bool,

    /// Remove its quota
    #[arg(long, conflicts_with = "max_links")]
    no_max_links: bool,

    /// Remove its time zone
    #[arg(long, conflicts_with = "time_zone")]
    no_time_zone: bool,

    #[command(flatten)]
    router: RouterArgs,
}

/// A group's name may itself hold `=`, as those from LDAP do.
fn group(text: &str) -> Result<(String, Role), String> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, role)| Some((name.into(), role.parse().ok()?)));
    parsed.ok_or_else(|| "write GROUP=viewer, GROUP=editor or GROUP=manager".to_owned())
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Add { name, settings: Settings { max_links, time_zone, groups }, router } => {
            let groups = BTreeMap::from_iter(groups);
            let (new, router) =
                (NewOwner { max_links, time_zone, groups, ..NewOwner::new(name) }, router.open()?);
            show(&router.change(router.client.create_owner(&new)).await?, output)
        }
        Command::List { text, list: ListArgs { limit, router } } => {
            let (query, router) = (OwnerQuery { q: text, ..OwnerQuery::default() }, router.open()?);
            let header = ["NAME", "STATE", "LINKS", "QUOTA", "TIME ZONE", "GROUPS"];
            router.list(router.client.owners(&query), limit, (header, cells), output).await
        }
        Command::Get { name, router } => {
            let router = router.open()?;
            show(&router.read(router.client.get_owner(&name)).await?, output)
        }
        Command::Edit(args) => edit(args, output).await,
    }
}

async fn edit(args: EditArgs, output: Output) -> Result<()> {
    let (Settings { max_links, time_zone, groups }, name) = (args.settings, &args.name);
    let mut patch = OwnerPatch {
        disabled: switch(args.disable, args.enable),
        max_links: change(max_links, args.no_max_links),
        time_zone: change(time_zone, args.no_time_zone),
        ..OwnerPatch::default()
    };
    let changes_groups = !groups.is_empty() || !args.remove_group.is_empty();
    if patch == OwnerPatch::default() && !changes_groups {
        return Err(usage!("nothing to change; see `terse owners edit --help`").into());
    }
    let router = args.router.open()?;
    if changes_groups {
        let mut all = router.read(router.client.get_owner(name)).await?.groups;
        for group in args.remove_group {
            all.remove(&group)
                .ok_or_else(|| usage!("--remove-group: {name} has no group {group}"))?;
        }
        all.extend(groups);
        patch.groups = Some(all);
    }
    show(&router.change(router.client.edit_owner(name, &patch)).await?, output)
}

fn show(owner: &Owner, output: Output) -> Result<()> {
    let names = ["Name", "State", "Links", "Quota", "Time zone", "Groups"];
    output.result(owner, fields(names.into_iter().zip(cells(owner))))
}

fn cells(owner: &Owner) -> [String; 6] {
    let groups = Vec::from_iter(owner.groups.iter().map(|(name, role)| format!("{name}={role}")));
    [
        owner.name.clone(),
        if owner.disabled { "disabled" } else { "enabled" }.to_owned(),
        or_unknown(owner.links),
        or_dash(owner.max_links),
        or_dash(owner.time_zone.as_ref()),
        or_dash((!groups.is_empty()).then(|| groups.join(", "))),
    ]
}
