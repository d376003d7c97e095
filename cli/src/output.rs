//! Everything that a command prints, apart from its log.
//!
//! `println!` panics when its reader has gone, as after `| head -1`, so nothing here uses it.
//! Output quotes untrusted text, so all of it is filtered with [`is_terminal_control`].

pub mod keys;
mod progress;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use terminal_size::{Width, terminal_size_of};
use terse_table::Columns;

pub use self::progress::ProgressLine;

/// A longer cell misaligns its own row, instead of widening its column for all rows.
pub const MAX_COLUMN_WIDTH: usize = 64;

/// Prints results to standard output, as text or as JSON.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `json` if `--json` was given, and `text` otherwise.
    pub fn result(self, json: &impl Serialize, text: impl Display) -> Result<()> {
        let line = if self.json { json_line(json)? } else { text_lines(&text.to_string()) };
        print(line.as_bytes()).map(drop)
    }

    /// Prints a result only with `--json`. Without it, the caller reports on standard error.
    pub fn json_only(self, json: &impl Serialize) -> Result<()> {
        if self.json { self.result(json, "") } else { Ok(()) }
    }

    /// Says how to undo an operation. With `--json`, its ID is part of the result instead.
    pub fn suggest_undo(self, operation: Option<impl Display>) {
        if let Some(id) = operation.filter(|_| !self.json) {
            info(format_args!("To undo this, run: terse undo --operation {id}"));
        }
    }

    /// Prints part of a list. Returns false if the reader has closed the pipe.
    pub fn page<T: Serialize>(self, items: &[T], text: impl FnOnce() -> String) -> Result<bool> {
        let lines = match self.json {
            true => items.iter().map(json_line).collect::<Result<String>>()?,
            false => text_lines(&text()),
        };
        print(lines.as_bytes())
    }
}

/// Prints bytes unfiltered, so never untrusted text. Returns false if the pipe is closed.
pub fn print(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A closed pipe is not an error, and the requested changes still go on.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        other => other.map(|()| true).context("cannot write to standard output"),
    }
}

/// Formats rows as a table.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_page(&mut Columns::new(MAX_COLUMN_WIDTH), rows)
}

/// Formats rows as a table under a `header`.
pub fn table_with_header<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table([header.map(String::from)].into_iter().chain(rows))
}

/// Formats names and their values as a table of two columns.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(rows.into_iter().map(|(name, value)| [name.to_owned(), value]))
}

/// Formats the next rows of a table whose earlier pages have set the `columns`.
pub fn table_page<const N: usize>(
    columns: &mut Columns<N>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = Vec::from_iter(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    Vec::from_iter(columns.lines(&rows)).join("\n")
}

/// Returns the terminal's width, limited to the 40 to 100 columns in which charts are readable.
pub fn width() -> usize {
    let chosen = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let actual = || terminal_size_of(io::stdout()).map(|(Width(columns), _)| columns.into());
    chosen.or_else(actual).unwrap_or(80usize).clamp(40, 100)
}

/// Whether a terminal may treat `c` as a command, a line break or a change of text direction.
fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn one_line(text: &str) -> String {
    text.replace(is_terminal_control, " ")
}

fn text_lines(text: &str) -> String {
    text.split('\n').map(|line| one_line(line) + "\n").collect()
}

/// Serializes `json`, and escapes the terminal controls that JSON allows within strings.
fn json_line(json: &impl Serialize) -> Result<String> {
    let mut line = String::new();
    for c in serde_json::to_string(json)?.chars() {
        if is_terminal_control(c) {
            line += &format!("\\u{:04x}", u32::from(c))
        } else {
            line.push(c)
        }
    }
    Ok(line + "\n")
}

/// Prints a message for the user on standard error.
pub fn info(message: impl Display) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "{}", one_line(&message.to_string()));
}

pub fn warn(message: impl Display) {
    info(format_args!("warning: {message}"));
}

/// Prints an error and its causes on one line.
pub fn print_error(error: &anyhow::Error) {
    let mut line = String::new();
    for cause in error.chain().map(ToString::to_string) {
        // Some errors quote their cause as well as naming it as their source.
        if !line.contains(&cause) {
            line += if line.is_empty() { "" } else { ": " };
            line += &cause;
        }
    }
    info(format_args!("error: {line}"));
}

/// Asks the user to confirm. Fails if they do not, or if standard input is not a terminal.
pub fn confirm() -> Result<()> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        info("Type yes to go ahead:");
        io::stdin().read_line(&mut answer)?;
    }
    ensure!(answer.trim() == "yes", "nothing was changed; to go ahead, run it again with --yes");
    Ok(())
}

/// Formats a value, or `?` if it is not known.
pub fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "?".to_owned(), |value| value.to_string())
}

/// Formats a value, or `-` if it is not set.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Formats a time in UTC, to the second.
pub fn time(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

/// Formats a number with its noun, as in "1 link" and "2 links".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\u{1b}[2J\u{9b}\u{7f}\r\u{202e}z";

    #[test]
    fn text_cannot_steer_a_terminal() {
        assert_eq!(text_lines(HOSTILE), "é [2J    z\n");
        assert_eq!(table([["a\nb".to_owned(), "c".to_owned()]]), "a b  c");
    }

    #[test]
    fn nor_can_json_which_still_holds_all_of_it() {
        let line = json_line(&HOSTILE).unwrap();
        assert!(!line.trim_end().contains(is_terminal_control), "{line:?}");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), HOSTILE);
    }
}
