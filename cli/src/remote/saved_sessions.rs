//! The sessions that `terse login` has saved, one for each router's URL.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::private_files;

/// The saved sessions, by URL.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedSessions(BTreeMap<String, SavedSession>);

#[derive(Serialize, Deserialize)]
struct SavedSession {
    token: String,
    began_at: Timestamp,
}

fn path() -> Option<PathBuf> {
    Some(private_files::config_home()?.join("sessions.json"))
}

impl SavedSessions {
    pub fn read() -> Result<SavedSessions> {
        let saved = path().map(|path| private_files::read_json(&path)).transpose()?;
        Ok(saved.flatten().unwrap_or_default())
    }

    pub fn token_for(&self, url: &str) -> Option<&str> {
        Some(&self.0.get(url.trim_end_matches('/'))?.token)
    }

    /// Returns the URL of the last sign-in, and its time.
    pub fn latest(&self) -> Option<(&str, Timestamp)> {
        self.0.iter().map(|(url, it)| (&**url, it.began_at)).max_by_key(|(_, at)| *at)
    }

    /// Saves the token for `url`, or forgets it.
    pub fn set(url: &str, token: Option<String>) -> Result<()> {
        let path = path().context("neither HOME nor XDG_CONFIG_HOME is set")?;
        let (SavedSessions(mut all), url) = (Self::read()?, url.trim_end_matches('/'));
        all.remove(url);
        all.extend(
            token.map(|token| (url.to_owned(), SavedSession { token, began_at: Timestamp::now() })),
        );
        private_files::write_json(&path, &all)
    }
}
