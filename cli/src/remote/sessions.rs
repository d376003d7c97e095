//! `terse sessions`.

use anyhow::Result;
use clap::ArgGroup;
use serde_json::json;
use terse_client::{Session, SessionQuery};

use crate::output::{Output, count, time};
use crate::remote::client::{ListArgs, RouterArgs, for_each};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the sessions of people who have signed in
    List {
        /// Only this person's
        #[arg(long, value_name = "NAME")]
        person: Option<String>,

        #[command(flatten)]
        list: ListArgs,
    },
    /// Make every router refuse a session from now on
    #[command(group = ArgGroup::new("which").args(["ids", "person"]).required(true))]
    End {
        /// A session's ID, as `terse sessions list` shows it
        #[arg(value_name = "ID")]
        ids: Vec<String>,

        /// All sessions of this person
        #[arg(long, value_name = "NAME")]
        person: Option<String>,

        #[command(flatten)]
        router: RouterArgs,
    },
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::List { person, list: ListArgs { limit, router } } => {
            let (query, router) =
                (SessionQuery { person, ..SessionQuery::default() }, router.open()?);
            let header = ["ID", "CLIENT", "BEGAN", "CHECKED", "PERSON"];
            router.list(router.client.sessions(&query), limit, (header, row), output).await
        }
        Command::End { person: Some(person), router, .. } => {
            let router = router.open()?;
            let ended = router.change(router.client.end_sessions_of(&person)).await?;
            output
                .result(&json!({"ended": ended}), format_args!("Ended {}", count(ended, "session")))
        }
        Command::End { ids, router, .. } => {
            let router = router.open()?;
            for_each(&ids, "sessions", async |id| {
                router.change(router.client.end_session(id)).await?;
                output.result(&json!({"id": id, "ended": true}), format_args!("Ended session {id}"))
            })
            .await
        }
    }
}

fn row(session: &Session) -> [String; 5] {
    let Session { id, person, client, created_at, checked_at, .. } = session.clone();
    [id, client, time(created_at), time(checked_at), person]
}
