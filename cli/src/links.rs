//! The commands that talk to a router, with an API key.

mod session;
pub mod shorten;
mod target;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use terse_client::{Link, LinkPatch};
use terse_model::api::parse_duration;

use self::session::SessionArgs;
use self::target::Target;
use crate::output::{Output, table};
use crate::settings::WrongCall;

#[derive(clap::Args)]
pub struct LinkArgs {
    /// A code or a short URL
    link: Target,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(clap::Args)]
pub struct EditArgs {
    /// The new destination
    #[arg(long)]
    url: Option<String>,

    #[command(flatten)]
    expiry: Expiry,

    /// Remove the expiry
    #[arg(long, conflicts_with_all = ["expires_at", "expires_in"])]
    no_expiry: bool,

    /// Answer visits with 410 until the link is enabled again
    #[arg(long)]
    disable: bool,

    /// Redirect again
    #[arg(long, conflicts_with = "disable")]
    enable: bool,

    #[command(flatten)]
    target: LinkArgs,
}

#[derive(clap::Args)]
struct Expiry {
    /// When the link expires, such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    expires_at: Option<Timestamp>,

    /// How long until the link expires, such as 90m or 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "expires_at")]
    expires_in: Option<Duration>,
}

pub async fn get(args: LinkArgs, output: Output) -> Result<()> {
    let session = args.session.open()?;
    let code = args.link.code(&session).await?;
    let found = session.client.get(code).await.map_err(|error| session.read_failed(error))?;
    show(&found.link, output)
}

pub async fn edit(args: EditArgs, output: Output) -> Result<()> {
    let patch = LinkPatch {
        url: args.url,
        expires_at: if args.no_expiry { Some(None) } else { args.expiry.expires_at.map(Some) },
        expires_in: args.expiry.expires_in,
        disabled: (args.disable || args.enable).then_some(args.disable),
        ..LinkPatch::default()
    };
    if patch == LinkPatch::default() {
        let flags = "--url, --expires-at, --expires-in, --no-expiry, --disable or --enable";
        return Err(WrongCall::new(format!("nothing to change; give {flags}")).into());
    }
    let session = args.target.session.open()?;
    let code = args.target.link.code(&session).await?;
    let edited = session.client.edit(code, &patch, None).await;
    show(&edited.map_err(|error| session.change_failed(error))?.link, output)
}

pub async fn delete(args: LinkArgs, output: Output) -> Result<()> {
    let session = args.session.open()?;
    let code = args.link.code(&session).await?;
    session.client.delete(code, None).await.map_err(|error| session.change_failed(error))?;
    output.result(&json!({"code": code, "deleted": true}), format_args!("Deleted {code}"))
}

fn show(link: &Link, output: Output) -> Result<()> {
    let time = |time: Timestamp| format!("{time:.0}");
    let state = match link.expires_at {
        _ if link.disabled => "disabled",
        Some(expiry) if expiry <= Timestamp::now() => "expired",
        _ => "active",
    };
    let rows = [
        ("Short URL", link.short_url.clone()),
        ("Leads to", link.url.clone()),
        ("State", state.to_owned()),
        ("Expires", link.expires_at.map_or_else(|| "never".to_owned(), time)),
        ("Owner", link.owner.clone()),
        ("Created", time(link.created_at)),
        ("Updated", time(link.updated_at)),
    ];
    output.result(link, table(rows.map(|(name, value)| [name.to_owned(), value])))
}
