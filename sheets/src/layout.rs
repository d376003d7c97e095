//! Finds the separator, and the header among the first rows.

use crate::{Error, Field, Mapping, Row, Separator, cell::is_url, field::simplified};

/// Where the links are.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// The place of the header among the rows, or else of the first link.
    pub top: usize,
    pub has_header: bool,
    /// How many of the header's names are known. With none, the URLs showed where it is.
    known: usize,
}

impl Layout {
    pub fn of(rows: &[Row], map: &[Mapping]) -> Option<Layout> {
        Layout::by_names(rows, map).or_else(|| Layout::by_urls(rows))
    }

    fn by_names(rows: &[Row], map: &[Mapping]) -> Option<Layout> {
        let is_mapped = |text: &str| map.iter().any(|it| it.names(text));
        let names_urls = |text: &str| {
            Field::Url.headings().contains(&&*simplified(text))
                || map.iter().any(|it| it.field == Field::Url && it.names(text))
        };
        let is_link = |row: &Row| row.filled().any(|it| is_url(it) && it.contains('/'));
        // Details of an export may hold a URL or two, but then the links have begun.
        let end = rows.iter().enumerate().filter(|(_, row)| is_link(row)).nth(2);
        let above = rows[..end.map_or(rows.len(), |(place, _)| place)].iter().enumerate();
        let headers = above.filter(|(_, row)| !is_link(row) && row.filled().any(names_urls));
        let layouts = headers.map(|(top, row)| {
            let known = row.filled().filter(|it| Field::is_heading(it) || is_mapped(it)).count();
            Layout { top, has_header: true, known }
        });
        let best = layouts.rev().max_by_key(|layout| layout.known)?;
        // "Links" above a wider table is its title.
        let first = rows[best.top..].iter().find(|row| is_link(row));
        let is_title =
            rows[best.top].cells.len() == 1 && first.is_some_and(|it| it.filled().count() > 1);
        (!is_title).then_some(best)
    }

    fn by_urls(rows: &[Row]) -> Option<Layout> {
        // A first link that is broken must be refused, not skipped as a title.
        let first =
            rows.iter().position(|row| row.filled().any(|it| is_url(it) || it.contains(":/")))?;
        let width = rows[first].filled().count();
        let above = rows[..first].iter().rposition(|row| !row.is_blank());
        let header = above.filter(|above| width > 1 && rows[*above].filled().count() >= width);
        Some(Layout { top: header.unwrap_or(first), has_header: header.is_some(), known: 0 })
    }
}

/// `read` gives the first rows as a separator would split them.
pub(crate) fn separator(
    read: impl Fn(Separator) -> Result<Vec<Row>, Error>,
    map: &[Mapping],
) -> Result<Separator, Error> {
    let mut tries = Vec::new();
    for separator in Separator::USUAL {
        let rows = read(separator)?;
        tries.extend(Layout::of(&rows, map).map(|layout| (separator, layout, rows)));
    }
    let headed = tries.iter().filter_map(|(separator, layout, rows)| {
        let width = rows[layout.top].cells.len();
        (layout.has_header && width > 1).then_some(((layout.known, width), *separator))
    });
    if let Some((_, separator)) = headed.rev().max_by_key(|(score, _)| *score) {
        return Ok(separator);
    }
    let mut doubt = None;
    for (separator, layout, rows) in &tries {
        match splits(&rows[layout.top + usize::from(layout.has_header)..], *separator) {
            Ok(true) => return Ok(*separator),
            Ok(false) => {}
            Err(error) => doubt = doubt.or(Some(error)),
        }
    }
    doubt.map_or(Ok(Separator::NONE), Err)
}

/// Whether rows with no header are a table, or a list of URLs of which some hold the separator.
fn splits(rows: &[Row], separator: Separator) -> Result<bool, Error> {
    let mark = separator.0.map_or(' ', char::from);
    let rows = Vec::from_iter(rows.iter().filter(|row| !row.is_blank()));
    let split = Vec::from_iter(rows.iter().filter(|row| row.cells.len() > 1));
    // No URL looks like this.
    let is_sure = |row: &&&&Row| {
        let has_space = row.cells[1..].iter().any(|it| it.trim_end().contains(' '));
        let ends = row.cells[1..].iter().all(String::is_empty);
        row.filled().any(is_url) && (mark == '\t' || has_space || ends || !is_url(row.cell(0)))
    };
    // Coordinates and lists in a query are where URLs have commas.
    let is_likely =
        |row: &&&&Row| is_url(row.cell(0)) && !row.cell(0).contains(['?', '=', '@', '#']);
    let (sure, likely) =
        (split.iter().filter(is_sure).count(), split.iter().filter(is_likely).count());
    let is_most = split.len() * 5 >= rows.len() * 4;
    match split.first() {
        None => Ok(false),
        Some(_) if sure * 2 >= split.len() && (sure * 5 >= rows.len() || mark == '\t') => Ok(true),
        Some(_) if is_most && sure + likely > 0 => Ok(true),
        Some(_) if !is_most && (sure + likely) * 5 <= rows.len() => Ok(false),
        Some(row) => Err(Error::Separator { line: row.line, separator: mark }),
    }
}
