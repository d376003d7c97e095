//! `terse history`.

use anyhow::Result;
use terse_client::LinkVersion;

use crate::output::{self, Output, or_unknown};
use crate::remote::client::RouterArgs;
use crate::remote::links::LinkArg;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    link: LinkArg,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let router = args.router.open()?;
    let found = args.link.find(&router).await?;
    let versions = router.read(router.client.history(found.link()).all()).await?;
    let row = |(index, version): (usize, &LinkVersion)| {
        let earlier = versions.get(index + 1);
        let changed = earlier.map(|earlier| version.changed_fields(earlier)).unwrap_or_default();
        [
            version.version.to_string(),
            output::time(version.at),
            version.action.to_string(),
            or_unknown(version.by.as_ref()),
            or_dash(changed.join(",")),
            or_dash(version.operation.map(String::from).unwrap_or_default()),
            or_dash(destination(version)),
        ]
    };
    let header = ["VERSION", "AT", "ACTION", "BY", "CHANGED", "OPERATION", "LEADS TO"];
    let table = || output::table_with_header(header, versions.iter().enumerate().map(row));
    output.page(&versions, table).map(drop)
}

pub(super) fn destination(version: &LinkVersion) -> String {
    version.link.as_ref().map(|link| link.url.clone()).unwrap_or_default()
}

pub(super) fn or_dash(text: String) -> String {
    if text.is_empty() { "-".to_owned() } else { text }
}
