//! `terse login`, `logout`, `switch` and `whoami`.
//!
//! The router does the sign-in with the provider, and gives the browser a code that is of no use
//! without this process's verifier.

mod loopback;

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};
use serde_json::json;
use terse_client::{Me, NewSession, Session};
use tokio::time::timeout;

use self::loopback::Loopback;
use crate::error::usage;
use crate::output::{self, Output};
use crate::remote::client::{RouterArgs, RouterClient};
use crate::remote::saved_sessions::SavedSessions;

/// The router gives up a sign-in after this long too.
const SIGN_IN_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Args {
    /// The router's URL, which is the same as --router
    #[arg(long, value_name = "URL")]
    url: Option<String>,

    /// Open no browser, and ask for the code that the page shows; for a machine that has none
    #[arg(long)]
    no_browser: bool,

    #[command(flatten)]
    router: RouterArgs,
}

#[derive(clap::Args)]
pub struct SwitchArgs {
    /// One of the owners that `terse whoami` lists
    owner: String,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn login(Args { url, no_browser, router: args }: Args, output: Output) -> Result<()> {
    let args = args.at(url);
    let router = args.clone().open_anonymous()?;
    check_router(&router).await?;
    let verifier = hex::encode(rand::random::<[u8; 32]>());
    let challenge = hex::encode(digest(&SHA256, verifier.as_bytes()));
    let start = format!("{}/-/oidc/start?challenge={challenge}", router.url.trim_end_matches('/'));
    let redeem = async |code: String| {
        let session = NewSession { code, verifier: verifier.clone() };
        Ok(router.read(router.client.create_session(&session)).await?.token)
    };
    let token = if no_browser {
        output::info(format_args!("Open this in a browser: {start}"));
        output::info("Then paste the code that it shows:");
        let code = std::io::stdin().lines().next().context("no code was given")??;
        redeem(code).await?
    } else {
        let loopback = Loopback::bind().await?;
        let start = format!("{start}&port={}", loopback.port()?);
        output::info(format_args!("Sign in with your browser. If none opens, go to: {start}"));
        open_in_browser(&start);
        timeout(SIGN_IN_TIMEOUT, loopback.receive(redeem)).await.context("nobody signed in")??
    };

    if let Some(former) = SavedSessions::read()?.token_for(&router.url) {
        // It has often expired, and otherwise it will.
        _ = end(&args.connect(router.url.clone(), Some(former.to_owned()))?).await;
    }
    SavedSessions::set(&router.url, Some(token.clone()))?;
    if args.has_key() {
        output::warn("TERSE_KEY is set, and other commands will use it and not this sign-in");
    }
    let router = args.connect(router.url.clone(), Some(token))?;
    show(&router.read(router.client.me()).await?, &router, output)
}

/// Fails if the router cannot sign anybody in. One that can objects only to the missing code.
async fn check_router(router: &RouterClient) -> Result<()> {
    let empty = NewSession { code: String::new(), verifier: String::new() };
    match router.client.create_session(&empty).await {
        Err(error) if error.problem().is_none_or(|it| !it.detail.starts_with("code:")) => {
            Err(router.read_failed(&error))
        }
        _ => Ok(()),
    }
}

/// If it fails, the user still has the URL.
fn open_in_browser(url: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let browser = std::env::var_os("BROWSER").filter(|it| !it.is_empty()).unwrap_or(usual.into());
    let mut command = Command::new(browser);
    _ = command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

pub async fn logout(args: RouterArgs, output: Output) -> Result<()> {
    let (saved, url) = (SavedSessions::read()?, args.url_of_session()?);
    let token = saved.token_for(&url).ok_or_else(|| usage!("you are not signed in at {url}"))?;
    let ended = end(&args.connect(url.clone(), Some(token.to_owned()))?).await;
    SavedSessions::set(&url, None)?;
    ended.context("the session is forgotten here, but the router could not end it")?;
    output.result(&json!({"url": url, "signed_out": true}), format_args!("Signed out of {url}"))
}

async fn end(router: &RouterClient) -> Result<()> {
    match router.client.end_session(Session::CURRENT).await {
        Err(error) if error.status() != Some(401) => Err(router.change_failed(&error)),
        _ => Ok(()),
    }
}

pub async fn switch(SwitchArgs { owner, router }: SwitchArgs, output: Output) -> Result<()> {
    let router = router.open()?;
    show(&router.change(router.client.switch_owner(&owner)).await?, &router, output)
}

pub async fn whoami(router: RouterArgs, output: Output) -> Result<()> {
    let router = router.open()?;
    show(&router.read(router.client.me()).await?, &router, output)
}

fn show(me: &Me, router: &RouterClient, output: Output) -> Result<()> {
    let who = me.person.clone().unwrap_or_else(|| format!("key {}", me.key_id));
    let mut text = format!("{} ({}, {who}) at {}", me.owner, me.role, router.url);
    if let Some(hosts) = &me.domains {
        text += &format!("\nIt reaches only these domains: {}", hosts.join(", "));
    }
    let teams =
        Vec::from_iter(me.teams.iter().map(|team| format!("{} ({})", team.owner, team.role)));
    if !teams.is_empty() {
        text += &format!("\nYour owners, for `terse switch`: {}", teams.join(", "));
    }
    output.result(me, text)
}
