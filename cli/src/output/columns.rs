//! Lines up rows in columns.

use super::one_line;

/// One long cell pushes its own row out of line, rather than every other.
const MAX_WIDTH: usize = 64;

/// A table that comes a page at a time. Its columns widen as needed, and never narrow.
pub struct Columns<const N: usize>([usize; N]);

impl<const N: usize> Columns<N> {
    pub fn new() -> Self {
        Columns([0; N])
    }

    pub fn lines(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> String {
        let rows: Vec<_> = rows.into_iter().collect();
        for (column, width) in self.0.iter_mut().enumerate() {
            let widths = rows.iter().map(|row| row[column].chars().count());
            *width = widths.filter(|&width| width <= MAX_WIDTH).fold(*width, usize::max);
        }
        let line = |row: &[String; N]| {
            let cells = row.iter().zip(self.0).map(|(cell, width)| format!("{cell:width$}  "));
            one_line(&cells.collect::<String>()).trim_end().to_owned()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    Columns::new().lines(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_characters_and_across_pages() {
        let mut columns = Columns::new();
        let rows = [["code", "url"], ["café-au-lait", "x"], ["", ""]];
        assert_eq!(
            columns.lines(rows.map(|row| row.map(String::from))),
            "code          url\ncafé-au-lait  x\n"
        );
        assert_eq!(columns.lines([["tea", "y"].map(String::from)]), "tea           y");
    }
}
