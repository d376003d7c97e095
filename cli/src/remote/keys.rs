//! `terse keys`.

use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use jiff::Timestamp;
use serde_json::json;
use terse_api::parse_duration;
use terse_client::{Key, KeyQuery, NewKey, Role};

use crate::output::keys::{HEADER, row};
use crate::output::{self, Output, count};
use crate::remote::client::{ListArgs, RouterArgs, for_each};
use crate::remote::flags::{one_of, time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a key and print it; it cannot be shown again
    #[command(alias = "add")]
    Create {
        /// The owner whose links the key works on. A new name also creates that owner
        #[arg(long)]
        owner: String,

        /// A viewer reads its owner's links, an editor changes them, a manager also manages its
        /// keys, and an admin may do anything
        #[arg(long, default_value = "editor", value_parser = one_of::<Role>(&["admin", "manager", "editor", "viewer"]))]
        role: Role,

        /// What the key is for
        #[arg(long, value_name = "TEXT")]
        name: Option<String>,

        /// When the key stops working, such as 2030-01-31T12:00:00Z
        #[arg(long, value_name = "TIME", value_parser = time)]
        expires_at: Option<Timestamp>,

        /// How long until the key stops working, such as 90d
        #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "expires_at")]
        expires_in: Option<Duration>,

        /// Limit it to the links on these short domains; `default` is the default domain
        #[arg(long = "domain", value_name = "HOST", value_delimiter = ',')]
        domains: Option<Vec<String>>,

        #[command(flatten)]
        router: RouterArgs,
    },
    /// List the keys, newest first
    List {
        /// Only this owner's
        #[arg(long)]
        owner: Option<String>,

        #[command(flatten)]
        list: ListArgs,
    },
    /// Make every router refuse a key from now on
    #[command(alias = "remove", alias = "delete")]
    #[command(group = ArgGroup::new("which").args(["ids", "owner"]).required(true))]
    Revoke {
        /// A key's ID, as `terse keys list` shows it
        #[arg(value_name = "ID")]
        ids: Vec<String>,

        /// All keys of this owner
        #[arg(long)]
        owner: Option<String>,

        /// Do not ask before revoking all keys of an owner
        #[arg(long)]
        yes: bool,

        #[command(flatten)]
        router: RouterArgs,
    },
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Create { owner, role, name, expires_at, expires_in, domains, router } => {
            let router = router.open()?;
            let new = NewKey { name, expires_at, expires_in, domains, ..NewKey::new(owner, role) };
            let issued = router.change(router.client.create_key(&new)).await?;
            if !output.json {
                // This goes to standard error, so that a script gets only the key.
                let Key { id, owner, .. } = &issued.about;
                output::info(format_args!("Key {id}, {role} for {owner}, is shown only now."));
            }
            output.result(&issued, &issued.key)
        }
        Command::List { owner, list: ListArgs { limit, router } } => {
            let (query, router) = (KeyQuery { owner, ..KeyQuery::default() }, router.open()?);
            router.list(router.client.keys_where(&query), limit, (HEADER, row), output).await
        }
        Command::Revoke { owner: Some(owner), yes, router, .. } => {
            let router = router.open()?;
            if !yes {
                output::info(format_args!("This revokes every key of {owner}, for good."));
                output::confirm()?;
            }
            let revoked = router.change(router.client.revoke_keys_of(&owner)).await?;
            output.result(
                &json!({"revoked": revoked}),
                format_args!("Revoked {}", count(revoked, "key")),
            )
        }
        Command::Revoke { ids, router, .. } => {
            let router = router.open()?;
            for_each(&ids, "keys", async |id| {
                router.change(router.client.revoke_key(id)).await?;
                output.result(&json!({"id": id, "revoked": true}), format_args!("Revoked key {id}"))
            })
            .await
        }
    }
}
