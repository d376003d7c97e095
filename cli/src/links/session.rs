//! Finds the router and the key to use with it.

use anyhow::{Result, anyhow};
use terse_client::{Client, Error};

use crate::dev::LastRun;
use crate::settings::WrongCall;

#[derive(clap::Args)]
pub struct SessionArgs {
    /// The router's URL [default: that of the last `terse dev`]
    #[arg(long, env = "TERSE_URL", value_name = "URL")]
    router: Option<String>,

    /// The API key. Prefer the variable: other users can read flags [default: that of `terse dev`]
    #[arg(long, env = "TERSE_KEY", hide_env_values = true)]
    key: Option<String>,
}

pub struct Session {
    pub client: Client,
    pub url: String,
}

impl SessionArgs {
    pub fn open(self) -> Result<Session> {
        let dev = if self.router.is_some() && self.key.is_some() { None } else { LastRun::find()? };
        let url = self.router.or_else(|| Some(dev.as_ref()?.url.clone())).ok_or_else(|| {
            WrongCall::new("no router is known; set TERSE_URL and TERSE_KEY, or run `terse dev`")
        })?;
        let key = match (self.key, dev) {
            (Some(key), _) => Some(key),
            (None, Some(dev)) => dev.key_for(&url)?.map(|key| key.as_str().to_owned()),
            (None, None) => None,
        };
        let key =
            key.ok_or_else(|| WrongCall::new(format!("set TERSE_KEY to an API key for {url}")))?;
        let client = Client::new(&url, key.trim()).map_err(|error| match error {
            Error::BaseUrl(_) => WrongCall::new(format!("TERSE_URL: {error}")).into(),
            Error::Key => WrongCall::new(format!("TERSE_KEY: {error}")).into(),
            other => anyhow::Error::from(other),
        })?;
        Ok(Session { client, url })
    }
}

impl Session {
    pub fn read_failed(&self, error: Error) -> anyhow::Error {
        // Between our error and its root cause lie only the layers of the HTTP stack.
        let root = anyhow::Chain::new(&error).last().expect("a chain starts with its error");
        match &error {
            Error::Refused(_) | Error::Unavailable(_) => anyhow!("{error}"),
            Error::NotSent(_) => anyhow!("cannot reach the router at {}: {root}", self.url),
            _ => anyhow!("{}: {error}: {root}", self.url),
        }
    }

    pub fn change_failed(&self, error: Error) -> anyhow::Error {
        let caveat = if error.outcome_unknown() { "; the change may have been made" } else { "" };
        anyhow!("{}{caveat}", self.read_failed(error))
    }
}
