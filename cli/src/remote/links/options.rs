//! The flags that `shorten` and `edit` share.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use terse_api::parse_duration;
use terse_client::Target;

use super::target;
use crate::error::{UsageError, usage};
use crate::remote::flags::{one_of, time};

/// How much of standard input is read. It is over the router's limit, so the router reports that.
const MAX_PASSWORD_BYTES: u64 = 16 << 10;

/// The options of a link, as flags.
#[derive(clap::Args)]
pub struct Options {
    /// A title, for lists and the preview page
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,

    /// A tag. Repeat it, or write A,B, for several
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    pub tags: Vec<String>,

    /// When the link begins to work, such as 2030-01-01T09:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub starts_at: Option<Timestamp>,

    /// When the link expires, such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub expires_at: Option<Timestamp>,

    /// How long until the link expires, such as 90m or 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "expires_at")]
    pub expires_in: Option<Duration>,

    /// How many visits the link redirects in all
    #[arg(long, value_name = "N")]
    pub max_visits: Option<u64>,

    #[command(flatten)]
    pub password: Password,

    /// The status of its redirects; browsers remember 301 and 308. A new link has 302
    #[arg(long, value_name = "STATUS", value_parser = one_of::<u16>(&["301", "302", "307", "308"]))]
    pub redirect: Option<u16>,

    /// Pass a visit's query string on to the destination
    #[arg(long)]
    pub forward_query: bool,

    /// Add what follows the code in a visit's path to the destination's path
    #[arg(long)]
    pub forward_path: bool,

    /// Where visitors go once the link has expired, is used up or is disabled
    #[arg(long, value_name = "URL")]
    pub fallback_url: Option<String>,

    /// Another destination for some visitors: any of device=, country=, language= and weight=, then
    /// the URL, as in 'device=ios,android country=US https://…'. Repeat it for several
    #[arg(long = "target", value_name = "TARGET", value_parser = target::parse)]
    pub targets: Vec<Target>,

    /// Answer visits with 410 until the link is enabled
    #[arg(long)]
    pub disable: bool,
}

/// The three ways to give a link's password.
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Password {
    /// A password that visitors must give. Other users of this machine can read flags
    #[arg(long, value_name = "TEXT")]
    password: Option<String>,

    /// Take the password from the first line of standard input
    #[arg(long)]
    password_stdin: bool,

    /// Take the password from this environment variable
    #[arg(long, value_name = "NAME")]
    password_env: Option<String>,
}

impl Password {
    /// Returns the password. An empty one is an error, or an unset variable would leave a link
    /// open.
    pub fn read(self) -> Result<Option<String>, UsageError> {
        let (flag, password) = match self {
            Password { password: Some(text), .. } => ("--password".to_owned(), Ok(text)),
            Password { password_env: Some(name), .. } => {
                let value = std::env::var(&name).map_err(|_| "it is not set to text".to_owned());
                (format!("--password-env {name}"), value)
            }
            Password { password_stdin: true, .. } => {
                ("--password-stdin".to_owned(), first_line().map_err(|error| error.to_string()))
            }
            _ => return Ok(None),
        };
        match password {
            Ok(text) if text.is_empty() => Err(usage!("{flag}: the password is empty")),
            other => other.map(Some).map_err(|cause| usage!("{flag}: {cause}")),
        }
    }
}

fn first_line() -> io::Result<String> {
    let mut line = String::new();
    io::stdin().lock().take(MAX_PASSWORD_BYTES).read_line(&mut line)?;
    Ok(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
