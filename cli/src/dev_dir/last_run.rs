//! Records the last `terse dev`, so that the other commands find it with no variables set.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DevDir, key_in};
use crate::admin_key::AdminKey;
use crate::private_files;

const FILE: &str = "last-dev.json";

/// The URL and data folder of the `terse dev` that this user started last.
#[derive(Serialize, Deserialize)]
pub struct LastRun {
    pub url: String,
    data: PathBuf,
    pub started_at: Option<Timestamp>,
}

impl LastRun {
    pub fn record(url: &str, folder: &DevDir) -> Result<()> {
        let home = private_files::data_home().context("neither HOME nor XDG_DATA_HOME is set")?;
        let started_at = Some(Timestamp::now());
        let run = LastRun { url: url.to_owned(), data: folder.path.clone(), started_at };
        private_files::write_json(&home.join(FILE), &run)
    }

    pub fn find() -> Result<Option<LastRun>> {
        let Some(home) = private_files::data_home() else { return Ok(None) };
        private_files::read_json(&home.join(FILE))
    }

    /// Returns the run's admin key, but only if `url` is the run's own.
    pub fn key_for(&self, url: &str) -> Result<Option<AdminKey>> {
        if url.trim_end_matches('/') == self.url { key_in(&self.data) } else { Ok(None) }
    }
}
