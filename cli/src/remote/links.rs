//! The commands that create, show, change and delete links.

pub mod bulk;
pub mod edit;
pub mod list;
mod name;
mod options;
pub mod qr;
mod selection;
pub mod shorten;
mod show;
mod target;

use anyhow::Result;

pub use self::name::{LinkArg, LinkName};
pub use self::selection::Selection;
pub use self::show::state;
use crate::output::Output;
use crate::remote::client::RouterArgs;

#[derive(clap::Args)]
pub struct GetArgs {
    #[command(flatten)]
    link: LinkArg,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn get(args: GetArgs, output: Output) -> Result<()> {
    let router = args.router.open()?;
    let found = args.link.find(&router).await?;
    let link = found.link();
    show::link(&router.read(router.client.get(link)).await?.link, output)
}
