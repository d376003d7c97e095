//! Tells of the rows that an import refuses, and keeps them in a file.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use terse_sheets::{Rejects, Row, Sheet};

use super::is_input;
use crate::output;
use crate::settings::WrongCall;

/// Enough to show what kind of fault it is, when a file has them all.
const SHOWN: u64 = 10;

pub struct Refused<'a> {
    sheet: &'a Sheet,
    place: Place,
    count: u64,
}

enum Place {
    /// Every cause is printed instead.
    Nowhere,
    /// The start of the name of a file that the first refusal will make.
    Due(String),
    Open(Rejects<File>, PathBuf),
}

impl<'a> Refused<'a> {
    /// A `chosen` file is made at once, so that it never has the rows of an earlier run.
    pub fn new(
        sheet: &'a Sheet,
        input: &Path,
        chosen: Option<PathBuf>,
        dry_run: bool,
    ) -> Result<Self> {
        let place = match chosen {
            Some(path) => {
                let wrong = |cause: String| {
                    WrongCall::new(format!("--rejects {}: {cause}", path.display()))
                };
                if is_input(&path, input) {
                    return Err(wrong("that is the file to import".into()).into());
                }
                let rejects = private()
                    .create(true)
                    .truncate(true)
                    .open(&path)
                    .and_then(|file| Rejects::new(sheet, file));
                Place::Open(rejects.map_err(|error| wrong(error.to_string()))?, path)
            }
            None if dry_run => Place::Nowhere,
            None => {
                let prefix = input.file_prefix().filter(|it| *it != "-").and_then(|it| it.to_str());
                Place::Due(format!("{}.rejects", prefix.unwrap_or("import")))
            }
        };
        Ok(Refused { sheet, place, count: 0 })
    }

    pub fn add(&mut self, row: &Row, cause: &str) {
        self.count += 1;
        if let Err(error) = self.keep(row, cause) {
            output::warn(format_args!(
                "cannot write the rejects file, so they are shown here: {error}"
            ));
            self.place = Place::Nowhere;
        }
        if self.count <= SHOWN || self.path().is_none() {
            output::tell(format_args!("line {}: {cause}", row.line));
        }
    }

    fn keep(&mut self, row: &Row, cause: &str) -> io::Result<()> {
        if let Place::Due(stem) = &self.place {
            let (file, path) =
                create_new(stem, if self.sheet.is_json() { "jsonl" } else { "csv" })?;
            self.place = Place::Open(Rejects::new(self.sheet, file)?, path);
        }
        let Place::Open(rejects, _) = &mut self.place else { return Ok(()) };
        rejects.write(row, cause).and_then(|()| rejects.flush())
    }

    pub fn path(&self) -> Option<&Path> {
        if let Place::Open(_, path) = &self.place { Some(path) } else { None }
    }
}

/// Rows may hold passwords.
fn private() -> OpenOptions {
    File::options().write(true).mode(0o600).clone()
}

/// Somebody may be half-way through mending the last one.
fn create_new(stem: &str, extension: &str) -> io::Result<(File, PathBuf)> {
    let mut path = PathBuf::from(format!("{stem}.{extension}"));
    for number in 2u32.. {
        match private().create_new(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|file| (file, path)),
        }
        path = format!("{stem}-{number}.{extension}").into();
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
