//! `terse webhooks`.

use anyhow::Result;
use serde_json::json;
use terse_client::{Event, NewWebhook, Webhook};

use crate::output::{self, Output};
use crate::remote::client::{RouterArgs, for_each};
use crate::remote::flags::one_of;

const EVENTS: [&str; 4] = ["link.created", "link.updated", "link.deleted", "link.clicked"];

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    router: RouterArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a webhook and print its secret; that cannot be shown again
    #[command(alias = "create")]
    Add {
        /// Where to post the events
        url: String,

        /// The events to send [default: all]
        #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = one_of::<Event>(&EVENTS))]
        events: Option<Vec<Event>>,

        /// Whose events to send [default: everybody's for an admin, or else your own]
        #[arg(long)]
        owner: Option<String>,

        #[command(flatten)]
        router: RouterArgs,
    },
    /// List the webhooks, with the state of their deliveries; this is the default
    List(RouterArgs),
    /// Delete webhooks, and drop the events that they have not been sent
    #[command(alias = "delete")]
    Remove {
        /// A webhook's ID, as `terse webhooks list` shows it
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,

        #[command(flatten)]
        router: RouterArgs,
    },
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    match args.command.unwrap_or(Command::List(args.router)) {
        Command::Add { url, events, owner, router } => {
            let router = router.open()?;
            let new = NewWebhook { events, owner, ..NewWebhook::new(url) };
            let issued = router.change(router.client.create_webhook(&new)).await?;
            if !output.json {
                // This goes to standard error, so that a script gets only the secret.
                let id = &issued.about.id;
                output::info(format_args!("The secret of webhook {id} is shown only now."));
            }
            output.result(&issued, &issued.secret)
        }
        Command::List(router) => {
            let router = router.open()?;
            let header = ["ID", "OWNER", "STATE", "LAST DELIVERY", "EVENTS", "URL", "TROUBLE"];
            router.list(router.client.webhooks(), None, (header, row), output).await
        }
        Command::Remove { ids, router } => {
            let router = router.open()?;
            for_each(&ids, "webhooks", async |id| {
                router.change(router.client.delete_webhook(id)).await?;
                let text = format_args!("Deleted webhook {id}");
                output.result(&json!({"id": id, "deleted": true}), text)
            })
            .await
        }
    }
}

fn row(webhook: &Webhook) -> [String; 7] {
    let failing = webhook.failing_since.zip(webhook.last_error.as_ref());
    let failing = failing.map(|(since, cause)| format!("since {}: {cause}", output::time(since)));
    let missed =
        webhook.missed_changes_at.map(|at| format!("missed changes at {}", output::time(at)));
    [
        webhook.id.clone(),
        webhook.owner.clone().unwrap_or_else(|| "(all)".to_owned()),
        webhook.state.to_string(),
        webhook.last_delivered_at.map_or_else(|| "never".to_owned(), output::time),
        Vec::from_iter(webhook.events.iter().map(|event| event.as_str())).join(","),
        webhook.url.clone(),
        failing.or(missed).unwrap_or_default(),
    ]
}
