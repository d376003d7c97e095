//! `terse audit`.

use anyhow::Result;
use terse_client::{AuditEvent, AuditKind, AuditQuery};

use crate::output::{Output, or_dash, or_unknown, time};
use crate::remote::client::ListArgs;
use crate::remote::flags::one_of;

#[derive(clap::Args)]
pub struct Args {
    /// A text that must occur in who made the change, its subject or its fields
    text: Option<String>,

    /// Only changes of this kind
    #[arg(long, value_parser = one_of::<AuditKind>(&["key", "owner", "domain", "rule"]))]
    kind: Option<AuditKind>,

    /// Only changes to this owner and to its keys
    #[arg(long)]
    owner: Option<String>,

    #[command(flatten)]
    list: ListArgs,
}

pub async fn run(Args { text, kind, owner, list }: Args, output: Output) -> Result<()> {
    let (query, router) =
        (AuditQuery { kind, owner, q: text, ..AuditQuery::default() }, list.router.open()?);
    let header = ["TIME", "ACTION", "KIND", "SUBJECT", "OWNER", "BY", "FIELDS"];
    router.list(router.client.audit(&query), list.limit, (header, row), output).await
}

fn row(event: &AuditEvent) -> [String; 7] {
    let AuditEvent { at, by, kind, action, subject, owner, fields, .. } = event.clone();
    let fields = Vec::from_iter(fields.iter().map(ToString::to_string)).join("; ");
    [time(at), action, kind.to_string(), subject, or_dash(owner), or_unknown(by), fields]
}
