//! Everything that a command prints, apart from its log.
//!
//! `println!` panics when its reader has gone, as after `| head -1`, so nothing here uses it.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;

/// Standard output, in the form that the user asked for.
#[derive(Clone, Copy)]
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Output {
        Output { json }
    }

    /// Prints a result in one of its two forms.
    pub fn result(self, json: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json { print_line(serde_json::to_string(json)?) } else { print_line(text) }
    }

    /// Prints a result that only a program needs, because a person is told on standard error.
    pub fn json_only(self, json: &impl Serialize) -> Result<()> {
        if self.json { print_line(serde_json::to_string(json)?) } else { Ok(()) }
    }
}

fn print_line(line: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{line}").and_then(|()| stdout.flush()) {
        // The reader has all that it wants. The work that was asked for still goes on.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// Tells a person how the work goes, on standard error.
pub fn progress(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", message.to_string().replace(char::is_control, " "));
}

pub fn warn(message: impl Display) {
    tell("warning", &message.to_string());
}

/// Prints an error and its causes on one line.
pub fn complain(error: &anyhow::Error) {
    let mut line = String::new();
    for cause in error.chain().map(ToString::to_string) {
        // Some errors quote their cause as well as naming it as their source.
        if !line.contains(&cause) {
            line += if line.is_empty() { "" } else { ": " };
            line += &cause;
        }
    }
    tell("error", &line);
}

fn tell(label: &str, message: &str) {
    // Messages quote users and servers, whose text must not break the line or steer the terminal.
    let message = message.replace(char::is_control, " ");
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "{label}: {message}");
}

/// Lines up rows in columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_characters() {
        let rows = [["code", "url"], ["café-au-lait", "x"], ["", ""]];
        assert_eq!(
            table(rows.map(|row| row.map(String::from))),
            "code          url\ncafé-au-lait  x\n"
        );
    }
}
