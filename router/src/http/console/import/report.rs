//! Collects what an import did, or would do, for the page.

use std::collections::BTreeMap;

use terse_api::{ImportOutcome, Imported, OperationId, PortableLink};
use terse_sheets::{Entry, Import, ImportFile, Rejects, RowOutcome, Tally};

use crate::{http::console::show, service::ServiceError};

/// How many links, rejected rows and losses the page lists.
const SHOWN: usize = 20;

/// The size limit of the rejects files, which are embedded in the page. Thousands of rows fit.
const MAX_REJECTS_BYTES: usize = 1 << 20;

/// The outcome of an import or of its preview.
#[derive(Default)]
pub(super) struct Report {
    pub is_dry_run: bool,
    pub operation: Option<OperationId>,
    pub rows: u64,
    pub tally: Tally,
    pub used: Vec<(&'static str, String)>,
    pub ignored: Vec<String>,
    pub notices: Vec<String>,
    pub samples: Vec<Sample>,
    /// Where each of the first refused rows is, and its cause.
    pub refusals: Vec<(String, String)>,
    /// What the first links did in another shortener and will not do here.
    pub losses: Vec<String>,
    pub more_losses: u64,
    /// Why the import stopped early, if it did.
    pub stopped: Option<String>,
    /// For each file, the first that shares a rejects file with it.
    groups: Vec<usize>,
    /// The rejects files by group. `None` once they are too large.
    rejects: Option<BTreeMap<usize, RejectsFile>>,
}

/// The name and the contents of a rejects file in memory.
type RejectsFile = (String, Rejects<Vec<u8>>);

/// One of the first links, as the page lists it.
pub(super) struct Sample {
    pub line: String,
    pub code: Option<String>,
    pub link: PortableLink,
    pub outcome: &'static str,
}

impl Report {
    pub fn new(import: &Import, is_dry_run: bool) -> Self {
        let (mut used, mut ignored, mut notices) = (Vec::new(), Vec::new(), Vec::new());
        for ImportFile { name, preflight } in &import.files {
            let sheet = &preflight.sheet;
            let columns = sheet.used_with_rules();
            add_new(&mut used, columns.map(|(field, column)| (field.name(), column.to_owned())));
            add_new(&mut ignored, sheet.ignored().into_iter().map(str::to_owned));
            notices.extend(sheet.notices.iter().map(|notice| match name.is_empty() {
                true => show::sentence(notice),
                false => format!("{name}: {notice}."),
            }));
        }
        notices.extend(import.notices.iter().cloned());
        Self {
            is_dry_run,
            rows: import.rows(),
            used,
            ignored,
            notices,
            groups: import.rejects_groups(),
            rejects: Some(BTreeMap::new()),
            ..Self::default()
        }
    }

    /// Adds a batch of rows from the import's file at index `file`.
    pub fn add(&mut self, import: &Import, file: usize, rows: Vec<RowOutcome>) {
        for RowOutcome { entry, results, rejection } in rows {
            // The table's heading already says that it is a line.
            let line = || {
                let label = import.label(file, &entry.row);
                label.strip_prefix("line ").unwrap_or(&label).to_owned()
            };
            let links = entry.links().iter().zip(results);
            let samples = links.filter_map(|(link, result)| {
                let Imported { code, outcome, .. } = result.ok()?;
                let outcome = match outcome {
                    ImportOutcome::Created => "New",
                    ImportOutcome::Unchanged => "There already",
                    ImportOutcome::Overwritten => "Overwritten",
                };
                Some(Sample { line: line(), code, link: link.clone(), outcome })
            });
            self.samples.extend(samples.take(SHOWN - self.samples.len()));

            let Some(cause) = rejection else {
                let (shown, more) =
                    entry.losses().split_at(entry.losses().len().min(SHOWN - self.losses.len()));
                self.losses.extend_from_slice(shown);
                self.more_losses += more.len() as u64;
                continue;
            };
            if self.keep(import, self.groups[file], &entry, &cause).is_none() {
                self.rejects = None;
            }
            if self.refusals.len() < SHOWN {
                self.refusals.push((line(), cause));
            }
        }
    }

    /// Adds a row to its group's rejects file. `None` if the files have no more room.
    fn keep(&mut self, import: &Import, group: usize, entry: &Entry, cause: &str) -> Option<()> {
        let files = self.rejects.as_mut()?;
        if !files.contains_key(&group) {
            let sheet = &import.files[group].preflight.sheet;
            let number =
                if files.is_empty() { String::new() } else { format!("-{}", files.len() + 1) };
            let name = format!("rejects{number}.{}", if sheet.is_json() { "jsonl" } else { "csv" });
            files.insert(group, (name, Rejects::new(sheet, Vec::new()).ok()?));
        }
        let (_, rejects) = files.get_mut(&group)?;
        rejects.write(&entry.row, cause).and_then(|()| rejects.flush()).ok()?;
        let bytes: usize = files.values().map(|(_, rejects)| rejects.get_ref().len()).sum();
        (bytes <= MAX_REJECTS_BYTES).then_some(())
    }

    pub fn cut_short(self, error: &ServiceError) -> Self {
        let cause = match error {
            ServiceError::Unavailable(failure) => failure.cause.to_string(),
            other => other.to_string(),
        };
        Self { stopped: Some(show::sentence(&cause)), ..self }
    }

    pub fn changes(&self) -> u64 {
        self.tally.created + self.tally.overwritten
    }

    /// Returns the name and the URL of each rejects file, or nothing if they are too large.
    pub fn downloads(&self) -> Vec<(&str, String)> {
        let files = self.rejects.iter().flat_map(BTreeMap::values);
        let url = |bytes| show::data_url("application/octet-stream", bytes);
        files.map(|(name, rejects)| (&**name, url(rejects.get_ref()))).collect()
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl Iterator<Item = T>) {
    let new = Vec::from_iter(items.filter(|item| !list.contains(item)));
    list.extend(new);
}
