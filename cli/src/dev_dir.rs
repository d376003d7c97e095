//! The data folder of `terse dev`.
//!
//! ```text
//! dev.lock    locked while a `terse dev` runs here
//! dev.toml    the format and the number of nodes
//! admin-key   readable by its owner alone
//! secret      the same; with it, browsers stay signed in over a restart
//! node-1/ …   each an ordinary node's data folder
//! ```

mod last_run;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use terse_wire::Secret;

pub use self::last_run::LastRun;
use crate::admin_key::AdminKey;
use crate::private_files as files;

/// The most nodes that `terse dev` runs. Each opens its own stores and threads.
pub const MAX_NODES: u8 = 9;

/// The version of the layout above. Each node versions its own folder.
const FORMAT: i64 = 1;

const LOCK_FILE: &str = "dev.lock";
const MANIFEST_FILE: &str = "dev.toml";
const KEY_FILE: &str = "admin-key";
const SECRET_FILE: &str = "secret";

/// The data folder of a `terse dev`, locked for this process.
pub struct DevDir {
    pub path: PathBuf,
    nodes: u8,
    /// The system releases the lock however the process ends, so a lock is never stale.
    _lock: File,
}

impl DevDir {
    /// Opens the folder, or creates it for `wanted_nodes` nodes.
    pub fn open(path: &Path, wanted_nodes: Option<u8>) -> Result<DevDir> {
        // Other commands are told this path, and may run elsewhere.
        let path = std::path::absolute(path).context("cannot find the current folder")?;
        files::make_folder(&path)?;
        let lock = lock(&path)?;

        let manifest = path.join(MANIFEST_FILE);
        let nodes = match files::read(&manifest)? {
            Some(text) => read_manifest(&text).with_context(|| manifest.display().to_string())?,
            None => {
                let nodes = wanted_nodes.unwrap_or(1);
                files::write(&manifest, &format!("format = {FORMAT}\nnodes = {nodes}\n"))?;
                nodes
            }
        };
        if let Some(wanted) = wanted_nodes.filter(|&wanted| wanted != nodes) {
            bail!(
                "{} was made with --nodes {nodes}, not {wanted}; leave --nodes out, or choose \
                 another --data",
                path.display()
            );
        }
        Ok(DevDir { path, nodes, _lock: lock })
    }

    /// Returns each node's data folder.
    pub fn nodes(&self) -> impl Iterator<Item = PathBuf> {
        (1..=self.nodes).map(|number| self.path.join(format!("node-{number}")))
    }

    /// Returns the folder's secret. One that is missing or damaged is replaced.
    pub fn secret(&self) -> Result<Secret> {
        let path = self.path.join(SECRET_FILE);
        if let Some(secret) = files::read(&path)?.and_then(|text| text.trim().parse().ok()) {
            return Ok(secret);
        }
        let text = hex::encode(rand::random::<[u8; 32]>());
        files::write(&path, &format!("{text}\n"))?;
        Ok(text.parse()?)
    }

    pub fn key_file(&self) -> PathBuf {
        self.path.join(KEY_FILE)
    }

    pub fn store_key(&self, key: &AdminKey) -> Result<()> {
        files::write(&self.key_file(), &format!("{}\n", key.as_str()))
    }

    pub fn forget_key(&self) -> Result<()> {
        let path = self.key_file();
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
    }
}

/// Resolves `terse node --data`: the folder of a one-node `terse dev` stands for that node's.
pub fn node_folder(path: PathBuf) -> Result<PathBuf> {
    let manifest = path.join(MANIFEST_FILE);
    if !manifest.is_file() {
        return Ok(path);
    }
    let text = files::read(&manifest)?.unwrap_or_default();
    let nodes = read_manifest(&text).with_context(|| manifest.display().to_string())?;
    ensure!(
        nodes == 1,
        "{} holds {nodes} nodes of `terse dev`; start one on each of its folders node-1 to \
         node-{nodes}, with all their addresses in --join",
        path.display()
    );
    Ok(path.join("node-1"))
}

/// Reads a folder's admin key. It needs no lock, since another process may be running there.
pub fn key_in(folder: &Path) -> Result<Option<AdminKey>> {
    let path = folder.join(KEY_FILE);
    let parse = |text: String| {
        AdminKey::parse(&text).with_context(|| format!("{} does not hold a key", path.display()))
    };
    files::read(&path)?.map(parse).transpose()
}

fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(LOCK_FILE);
    let cannot = || format!("cannot lock {}", path.display());
    let file = File::options().create(true).append(true).open(&path).with_context(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!("{} is in use by another `terse dev`", folder.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
    }
}

/// Returns the number of nodes. It checks the format first, since a newer one may differ.
fn read_manifest(text: &str) -> Result<u8> {
    let table: toml::Table = text.parse().ok().context("it is damaged: not TOML")?;
    let number = |name| table.get(name).and_then(toml::Value::as_integer);
    let format = number("format").context("it is damaged: no format")?;
    ensure!(
        format <= FORMAT,
        "the folder has the newer format {format}, and this terse reads only {FORMAT}; upgrade terse"
    );
    let nodes = number("nodes").and_then(|nodes| u8::try_from(nodes).ok());
    nodes
        .filter(|nodes| (1..=MAX_NODES).contains(nodes))
        .context("it is damaged: no count of nodes")
}
