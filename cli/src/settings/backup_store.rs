//! Opens the place of a backup, with the settings for S3 from the environment.

use std::env;

use terse_backup::{Location, Store};

use crate::error::{UsageError, usage};

pub fn open(location: &Location) -> Result<Store, UsageError> {
    let variables = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Store::open(location.clone(), variables).map_err(|error| usage!("{error}"))
}
