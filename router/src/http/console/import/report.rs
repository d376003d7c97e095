//! What an import did, or would do.

use terse_model::api::{ImportOutcome, Imported};
use terse_sheets::{Entry, Rejects, Survey, Tally};

use crate::{agent::Refusal, http::console::show};

/// Of the links, and of the rows that are refused.
const SHOWN: usize = 20;

/// The rejects are part of the page. Thousands of rows fit, and a file with more has one fault throughout.
const MAX_REJECTS_BYTES: usize = 1 << 20;

pub(super) struct Report {
    pub is_dry_run: bool,
    pub rows: u64,
    pub tally: Tally,
    pub used: Vec<(&'static str, String)>,
    pub ignored: Vec<String>,
    pub notices: Vec<String>,
    pub samples: Vec<Sample>,
    pub refusals: Vec<(u64, String)>,
    /// Why it did not come to the end.
    pub stopped: Option<String>,
    pub rejects_name: &'static str,
    /// `None` once they are too many.
    rejects: Option<Rejects<Vec<u8>>>,
}

pub(super) struct Sample {
    pub line: u64,
    pub code: Option<String>,
    pub url: String,
    pub title: String,
    pub tags: Vec<String>,
    pub outcome: &'static str,
}

impl Report {
    pub fn new(survey: &Survey, is_dry_run: bool) -> Self {
        let sheet = &survey.sheet;
        let notices = sheet.notices.iter().map(|notice| show::sentence(notice));
        Self {
            is_dry_run,
            rows: survey.rows,
            tally: Tally::default(),
            used: sheet
                .used()
                .into_iter()
                .map(|(field, column)| (field.name(), column.to_owned()))
                .collect(),
            ignored: sheet.ignored().into_iter().map(str::to_owned).collect(),
            notices: notices.chain(survey.notices()).collect(),
            samples: Vec::new(),
            refusals: Vec::new(),
            stopped: None,
            rejects_name: if sheet.is_json() { "rejects.jsonl" } else { "rejects.csv" },
            rejects: Rejects::new(sheet, Vec::new()).ok(),
        }
    }

    /// `results` has one for each link of the batch.
    pub fn add(&mut self, batch: &[Entry], results: Vec<Result<Imported, Refusal>>) {
        let links =
            batch.iter().flat_map(|entry| entry.links().iter().map(|link| (entry.row.line, link)));
        let samples = links.zip(&results).filter_map(|((line, link), result)| {
            let Imported { code, outcome, .. } = result.as_ref().ok()?;
            let outcome = match outcome {
                ImportOutcome::Created => "New",
                ImportOutcome::Unchanged => "There already",
                ImportOutcome::Overwritten => "Overwritten",
            };
            let (url, title) = (link.url.clone(), link.title.clone().unwrap_or_default());
            Some(Sample { line, code: code.clone(), url, title, tags: link.tags.clone(), outcome })
        });
        self.samples.extend(samples.take(SHOWN - self.samples.len()));

        let mut results =
            results.into_iter().map(|it| it.map(|it| it.outcome).map_err(|it| it.to_string()));
        for entry in batch {
            let Some(cause) = self.tally.add(entry, &mut results) else { continue };
            self.rejects.take_if(|rejects| {
                let written = rejects.write(&entry.row, &cause).and_then(|()| rejects.flush());
                written.is_err() || rejects.get_ref().len() > MAX_REJECTS_BYTES
            });
            if self.refusals.len() < SHOWN {
                self.refusals.push((entry.row.line, cause));
            }
        }
    }

    pub fn cut_short(self, refusal: &Refusal) -> Self {
        let cause = match refusal {
            Refusal::Unavailable(failure) => failure.cause.to_string(),
            other => other.to_string(),
        };
        Self { stopped: Some(show::sentence(&cause)), ..self }
    }

    pub fn changes(&self) -> u64 {
        self.tally.created + self.tally.overwritten
    }

    pub fn rejects_url(&self) -> Option<String> {
        Some(show::data_url("application/octet-stream", self.rejects.as_ref()?.get_ref()))
    }
}
