//! Finds the router and the key to use with it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use terse_client::{Client, Error};

use crate::dev::LastRun;
use crate::settings::WrongCall;

/// Several times a system's whole bundle of authorities. A larger file is the wrong file.
const MAX_AUTHORITIES_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct SessionArgs {
    /// The router's URL [default: that of the last `terse dev`]
    #[arg(long, env = "TERSE_URL", value_name = "URL")]
    router: Option<String>,

    /// The API key. Prefer the variable: other users can read flags [default: that of `terse dev`]
    #[arg(long, env = "TERSE_KEY", hide_env_values = true)]
    key: Option<String>,

    /// Trust only these certificates (PEM) for an https router [default: the system's]
    #[arg(long, env = "TERSE_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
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
        let client = match &self.ca_cert {
            Some(path) => Client::trusting(&url, key.trim(), &read_authorities(path)?),
            None => Client::new(&url, key.trim()),
        };
        let client = client.map_err(|error| match error {
            Error::Authorities => WrongCall::new(format!("TERSE_CA_CERT: {error}")).into(),
            Error::BaseUrl(_) => WrongCall::new(format!("TERSE_URL: {error}")).into(),
            Error::Key => WrongCall::new(format!("TERSE_KEY: {error}")).into(),
            other => anyhow::Error::from(other),
        })?;
        Ok(Session { client, url })
    }
}

fn read_authorities(path: &Path) -> Result<Vec<u8>, WrongCall> {
    let wrong = |cause| WrongCall::new(format!("TERSE_CA_CERT: {}: {cause}", path.display()));
    let mut pem = Vec::new();
    let size = File::open(path)
        .and_then(|file| file.take(MAX_AUTHORITIES_BYTES + 1).read_to_end(&mut pem))
        .map_err(|error| wrong(format!("cannot read it: {error}")))?;
    if size as u64 > MAX_AUTHORITIES_BYTES {
        return Err(wrong(format!("it is larger than {MAX_AUTHORITIES_BYTES} bytes")));
    }
    Ok(pem)
}

/// What to do about the commonest failures of TLS, which rustls only names.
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

impl Session {
    pub fn read_failed(&self, error: Error) -> anyhow::Error {
        // Between our error and its root cause lie only the layers of the HTTP stack.
        let root = anyhow::Chain::new(&error).last().expect("a chain starts with its error");
        match &error {
            Error::Refused(_) | Error::Unavailable(_) => anyhow!("{error}"),
            Error::NotSent(_) => {
                let advice = advice(&root.to_string());
                anyhow!("cannot reach the router at {}: {root}{advice}", self.url)
            }
            _ => anyhow!("{}: {error}: {root}", self.url),
        }
    }

    pub fn change_failed(&self, error: Error) -> anyhow::Error {
        let caveat = if error.outcome_unknown() { "; the change may have been made" } else { "" };
        anyhow!("{}{caveat}", self.read_failed(error))
    }
}
