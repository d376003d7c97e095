//! xlsx, a cell at a time.

use std::{
    io::{self, BufReader, Read},
    sync::{Mutex, MutexGuard},
};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Style, Xlsx};
use quick_xml::events::Event;

use super::{Each, MAX_ROW_BYTES, Row};
use crate::{Error, Input, input::Seekable};

/// A workbook's texts are all held in memory. This is about a million links' worth.
const MAX_HELD_BYTES: u64 = 256 << 20;

/// The sheets, unpacked, may be this many times as large, which a full one of 20 columns is not.
const SHEETS_TO_HELD: u64 = 4;

const STYLE_BYTES: u64 = size_of::<Style>() as u64;

/// Excel's own limit.
const MAX_COLUMNS: usize = 1 << 14;

/// Excel keeps 15 digits of a number.
const MAX_EXACT: f64 = 1e15;

pub(crate) struct Workbook(Mutex<Xlsx<Box<dyn Seekable>>>);

impl Workbook {
    pub fn open(input: Input) -> Result<Workbook, Error> {
        let max_held = input.max_held.min(MAX_HELD_BYTES);
        let mut reader = input.into_seekable()?;
        check_parts(&mut reader, [max_held, SHEETS_TO_HELD * max_held])?;
        Ok(Workbook(Mutex::new(Xlsx::new(reader).map_err(damaged)?)))
    }

    fn book(&self) -> MutexGuard<'_, Xlsx<Box<dyn Seekable>>> {
        self.0.lock().expect("no reader has panicked")
    }

    /// Their names, and whether each is visible.
    pub fn sheets(&self) -> Vec<(String, bool)> {
        let book = self.book();
        let sheets = book.sheets_metadata().iter().filter(|it| it.typ == SheetType::WorkSheet);
        sheets.map(|it| (it.name.clone(), it.visible == SheetVisible::Visible)).collect()
    }

    /// Leaves out the rows that have no value.
    pub fn rows(&self, sheet: &str, each: Each<'_>) -> Result<(), Error> {
        let mut book = self.book();
        let mut reader = book.worksheet_cells_reader(sheet).map_err(damaged)?;
        let (mut row, mut bytes) = (Row::default(), 0);
        while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
            let (line, column) = cell.get_position();
            let (line, column) = (u64::from(line) + 1, column as usize);
            // Each of its cells may name the same huge text.
            if line == row.line && bytes > MAX_ROW_BYTES {
                continue;
            }
            let text = text(cell.get_value(), reader.styles().get(style));
            if text.is_empty() {
                continue;
            }
            if line != row.line {
                let done = std::mem::replace(&mut row, Row { line, ..Row::default() });
                if done.line > 0 && each(done).is_break() {
                    return Ok(());
                }
                bytes = 0;
            }
            bytes += text.len();
            if bytes > MAX_ROW_BYTES || column >= MAX_COLUMNS {
                row = Row::too_long(line);
                continue;
            }
            row.cells.resize(row.cells.len().max(column + 1), String::new());
            row.cells[column] = text;
        }
        if row.line > 0 {
            let _ = each(row);
        }
        Ok(())
    }
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!("the workbook is damaged: {error}"))
}

/// Unpacks each part to count it, since a small file may hide a huge one and lie about its size.
fn check_parts(reader: &mut impl Seekable, limits: [u64; 2]) -> Result<(), Error> {
    let mut archive = zip::ZipArchive::new(reader).map_err(damaged)?;
    let mut room = limits;
    let mut is_workbook = false;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_ascii_lowercase();
        is_workbook |= name.ends_with("workbook.xml");
        // A sheet can have any name.
        let is_held = name.ends_with(".xml") || name.ends_with(".rels");
        let left = &mut room[usize::from(name.contains("worksheets") || !is_held)];
        let size = match part.size() {
            declared if declared > *left => declared,
            _ if name.ends_with("styles.xml") => weigh_styles(part.take(*left + 1))?,
            _ => io::copy(&mut part.take(*left + 1), &mut io::sink()).map_err(damaged)?,
        };
        *left = left.checked_sub(size).ok_or_else(|| {
            let [texts, sheets] = limits.map(|bytes| bytes >> 20);
            Error::Unreadable(format!(
                "the workbook unpacks to over {texts} MiB of texts or {sheets} MiB of sheets; \
                 save it as CSV"
            ))
        })?;
    }
    let other = "it is a zip archive, but no xlsx workbook; unpack it, or save it as xlsx or CSV";
    if is_workbook { Ok(()) } else { Err(Error::Unreadable(other.into())) }
}

/// The most that they can take in memory, where each cell format has its own copy of a font's name
/// and of a number's format.
fn weigh_styles(part: impl Read) -> Result<u64, Error> {
    let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(BufReader::new(part)), Vec::new());
    xml.config_mut().check_end_names = false;
    let (mut formats, mut longest) = (0, 0);
    loop {
        let start = xml.buffer_position();
        match xml.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Eof => return Ok(start + formats * (STYLE_BYTES + 2 * longest)),
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == "xf" => {
                formats += 1;
            }
            _ => longest = longest.max(xml.buffer_position() - start),
        }
        buffer.clear();
    }
}

fn text(value: &DataRef<'_>, style: Option<&Style>) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Int(whole) => number(*whole as f64, style),
        DataRef::Float(value) => number(*value, style),
        // With its time even at midnight, or a code that Excel took for a date would pass for one.
        DataRef::DateTime(time) if time.is_datetime() && (0.0..3e6).contains(&time.as_f64()) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
        DataRef::DateTime(span) => span.as_f64().to_string(),
    }
}

/// As it is shown, where a format such as `000` makes 7 the code `007`.
fn number(value: f64, style: Option<&Style>) -> String {
    if value.abs() >= MAX_EXACT {
        // No code has a plus, so one that has lost digits is refused.
        return format!("{value:E}").replace('E', "E+");
    }
    let format = style.and_then(|it| it.number_format.as_ref()).map_or("", |it| &it.format_code);
    let is_padded = value.fract() == 0.0 && format.bytes().take(64).all(|byte| byte == b'0');
    let width = if is_padded { format.len().min(64) } else { 0 };
    format!("{value:0width$}")
}
