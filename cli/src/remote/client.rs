//! Connects to a router, and turns the client library's errors into messages for the user.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use terse_client::{Client, Error, Pages, Retry};
use terse_table::Columns;

use crate::dev_dir::LastRun;
use crate::error::usage;
use crate::output::{self, MAX_COLUMN_WIDTH, Output};
use crate::remote::saved_sessions::SavedSessions;
use crate::settings::read_bounded;

/// The size limit of `--ca-cert`, which is several times a system's whole bundle.
const MAX_AUTHORITIES_BYTES: u64 = 4 << 20;

/// The flags that locate a router and authenticate to it.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Router")]
pub struct RouterArgs {
    /// The router's URL [default: that of the last `terse login` or `terse dev`]
    #[arg(long, env = "TERSE_URL", value_name = "URL")]
    router: Option<String>,

    /// The API key. Prefer the variable: other users can read flags [default: the session of
    /// `terse login`, or the key of `terse dev`]
    #[arg(long, env = "TERSE_KEY", hide_env_values = true)]
    key: Option<String>,

    /// Trust only these certificates (PEM) for an https router [default: the system's]
    #[arg(long, env = "TERSE_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Send each request once, even where a repeat is safe
    #[arg(long)]
    no_retry: bool,
}

/// The flags of a command that prints a list of any length.
#[derive(clap::Args)]
pub struct ListArgs {
    /// Stop after this many [default: all]
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,

    #[command(flatten)]
    pub router: RouterArgs,
}

/// A client of one router, with the URL to name in errors.
pub struct RouterClient {
    pub client: Client,
    pub url: String,
    pub retries: bool,
}

impl RouterArgs {
    pub fn open(self) -> Result<RouterClient> {
        let url = self.url()?;
        let key = match &self.key {
            Some(key) => Some(key.trim().to_owned()),
            None => saved_key(&url)?,
        };
        let key = key
            .ok_or_else(|| usage!("set TERSE_KEY to an API key for {url}, or run `terse login`"))?;
        self.connect(url, Some(key))
    }

    /// Connects without a key, even if one is set.
    pub fn open_anonymous(self) -> Result<RouterClient> {
        self.connect(self.url()?, None)
    }

    /// Names the router, if `url` is given.
    pub fn at(self, url: Option<String>) -> RouterArgs {
        RouterArgs { router: url.or(self.router), ..self }
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// Returns the router that is named, or else that of the last `terse login`.
    pub fn url_of_session(&self) -> Result<String> {
        let last = SavedSessions::read()?.latest().map(|(url, _)| url.to_owned());
        Ok(self.router.clone().or(last).ok_or_else(|| usage!("you are not signed in"))?)
    }

    /// A key that is given is never sent to the router of a `terse login`, which may not be its own.
    fn url(&self) -> Result<String> {
        if let Some(url) = &self.router {
            return Ok(url.clone());
        }
        let saved = if self.has_key() { SavedSessions::default() } else { SavedSessions::read()? };
        let login = saved.latest().map(|(url, at)| (Some(at), url.to_owned()));
        let dev = LastRun::find()?.map(|dev| (dev.started_at, dev.url));
        let (_, url) = login.max(dev).ok_or_else(|| {
            usage!("no router is known; set TERSE_URL and TERSE_KEY, or run `terse dev`")
        })?;
        Ok(url)
    }

    pub fn connect(&self, url: String, key: Option<String>) -> Result<RouterClient> {
        let mut builder = Client::builder(&url);
        if let Some(key) = key {
            builder = builder.key(key);
        }
        if let Some(path) = &self.ca_cert {
            let pem = read_bounded(path, MAX_AUTHORITIES_BYTES)
                .map_err(|cause| usage!("TERSE_CA_CERT: {}: {cause}", path.display()))?;
            builder = builder.trust(pem);
        }
        let client = builder.build().map_err(|error| match error {
            Error::Authorities => usage!("TERSE_CA_CERT: {error}").into(),
            Error::BaseUrl(_) => usage!("TERSE_URL: {error}").into(),
            Error::Key => usage!("TERSE_KEY: {error}").into(),
            other => anyhow::Error::from(other),
        })?;
        let retry =
            if self.no_retry { Retry::NEVER } else { Retry::default().observe(explain_wait) };
        Ok(RouterClient { client: client.with_retry(retry), url, retries: !self.no_retry })
    }
}

fn saved_key(url: &str) -> Result<Option<String>> {
    if let Some(token) = SavedSessions::read()?.token_for(url) {
        return Ok(Some(token.to_owned()));
    }
    let key = LastRun::find()?.map(|dev| dev.key_for(url)).transpose()?;
    Ok(key.flatten().map(|key| key.as_str().to_owned()))
}

/// Tells the user of a rate limit, which can otherwise mean a minute with no output.
fn explain_wait(error: &Error, pause: Duration) {
    if let Error::RateLimited { .. } = error {
        output::warn(format_args!("{error}; trying again in {:.0} s", pause.as_secs_f64()));
    }
}

/// Returns advice for the commonest TLS failures, which rustls only names.
fn advice(cause: &str) -> &'static str {
    if cause.contains("UnknownIssuer") || cause.contains("BadSignature") {
        "; to trust a private authority, set TERSE_CA_CERT"
    } else if cause.contains("CaUsedAsEndEntity") {
        "; a router's own certificate must have basicConstraints=CA:FALSE"
    } else if cause.contains("InvalidContentType") {
        "; if this port has no TLS, use http://"
    } else {
        ""
    }
}

impl RouterClient {
    /// Retries for long enough that work of hours outlasts a router's restart or a node's stall.
    pub fn with_long_retries(self) -> RouterClient {
        let retry = Retry::attempts(if self.retries { 25 } else { 1 });
        let retry = retry.within(Duration::from_secs(120)).observe(explain_wait);
        RouterClient { client: self.client.with_retry(retry), ..self }
    }

    pub async fn read<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
        call.await.map_err(|error| self.read_failed(&error))
    }

    /// Awaits a call that changes something. Its error says whether the change may have been made.
    pub async fn change<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
        call.await.map_err(|error| self.change_failed(&error))
    }

    pub fn read_failed(&self, error: &Error) -> anyhow::Error {
        // The errors between this one and its root cause only name layers of the HTTP stack.
        let root = anyhow::Chain::new(error).last().expect("a chain starts with its error");
        match error {
            Error::AfterUnknown(last) => self.read_failed(last),
            Error::NotSent(_) => {
                let advice = advice(&root.to_string());
                anyhow!("cannot reach the router at {}: {root}{advice}", self.url)
            }
            _ if error.problem().is_some() => anyhow!("{error}"),
            _ => anyhow!("{}: {error}: {root}", self.url),
        }
    }

    pub fn change_failed(&self, error: &Error) -> anyhow::Error {
        let caveat = match error {
            Error::AfterUnknown(_) => "; but an earlier attempt may have made the change",
            // The router's own message says whether the change was made.
            Error::Unavailable(problem) if problem.status == 503 => "",
            _ if error.outcome_unknown() => "; the change may have been made",
            _ => "",
        };
        anyhow!("{}{caveat}", self.read_failed(error))
    }

    /// Prints each page as it arrives, until the list ends, `limit` is reached or the pipe closes.
    pub async fn list<T: Serialize, const N: usize>(
        &self,
        mut pages: Pages<T>,
        limit: Option<NonZeroUsize>,
        (header, row): ([&str; N], impl Fn(&T) -> [String; N]),
        output: Output,
    ) -> Result<()> {
        let (mut header, mut columns) =
            (Some(header.map(String::from)), Columns::new(MAX_COLUMN_WIDTH));
        let mut left = limit.map_or(usize::MAX, NonZeroUsize::get);
        while left > 0 {
            pages = pages.page_size(left);
            let Some(mut page) = self.read(pages.next_page()).await? else { break };
            page.truncate(left);
            left -= page.len();
            if page.is_empty() {
                continue;
            }
            let rows = header.take().into_iter().chain(page.iter().map(&row));
            if !output.page(&page, || output::table_page(&mut columns, rows))? {
                break;
            }
        }
        if header.is_some() && !output.json {
            output::info("There are none.");
        }
        Ok(())
    }
}

/// Does `work` for each item. One that fails does not stop the others.
pub async fn for_each<T: std::fmt::Display>(
    items: &[T],
    nouns: &str,
    work: impl AsyncFn(&T) -> Result<()>,
) -> Result<()> {
    if let [only] = items {
        return work(only).await;
    }
    let mut failures = 0;
    for item in items {
        if let Err(error) = work(item).await {
            output::print_error(&error.context(item.to_string()));
            failures += 1;
        }
    }
    ensure!(failures == 0, "{failures} of {} {nouns} failed", items.len());
    Ok(())
}
