//! Workbooks, written by another library than the one that reads them.

use std::io::{Cursor, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use super::*;

fn workbook() -> Result<Vec<u8>, rust_xlsxwriter::XlsxError> {
    let mut book = Workbook::new();
    book.add_worksheet().set_name("Cover")?.write(0, 0, "https://cover.example/")?;
    book.add_worksheet().set_name("Old")?.set_hidden(true).write_column(
        0,
        0,
        ["url", "old.example"],
    )?;
    let sheet = book.add_worksheet().set_name("Links")?;
    let (day, as_day) =
        (ExcelDateTime::from_ymd(2025, 5, 4)?, Format::new().set_num_format("dd/mm/yy"));
    sheet.write(0, 0, "Spring")?.write_row(2, 1, ["Code", "URL", "Created", "Clicks", "Note"])?;
    sheet.write_column(3, 2, ["a.example", "b.example", "c.example", "d.example"])?;
    sheet.write_with_format(3, 1, 7, &Format::new().set_num_format("000"))?;
    sheet.write_with_format(3, 3, &day, &as_day)?.write(3, 4, 1204)?.write(3, 5, "=1+1")?;
    sheet
        .write(4, 1, 42)?
        .write(4, 5, "+49 30 1")?
        .write(5, 1, 1.5e17)?
        .write_with_format(6, 1, &day, &as_day)?;
    book.save_to_buffer()
}

#[test]
fn cells_are_read_as_they_are_shown() {
    let file = workbook().unwrap();
    let survey = survey(&file, Reading::default()).unwrap();
    assert_eq!(survey.sheet.notices[0], "read the sheet \"Links\", and not \"Cover\", \"Old\"");
    let links = links_of(&survey);
    // A router refuses the last two, which Excel has changed beyond repair.
    let codes = Vec::from_iter(links.iter().map(|link| link.code.as_deref().unwrap()));
    assert_eq!(codes, ["007", "42", "1.5E+17", "2025-05-04 00:00:00"]);
    assert_eq!(
        (links[0].created_at, links[0].clicks),
        ("2025-05-04T00:00Z".parse().ok(), Some(1204))
    );

    let named = |name: &str| Reading { sheet: Some(name.into()), ..Reading::default() };
    assert_eq!(outline(&file, named("old")), ["- old.example"]);
    assert!(matches!(super::survey(&file, named("New")), Err(Error::Sheet(_))));
}

#[test]
fn text_in_a_workbook_does_not_become_a_formula_in_csv() {
    let table = writing::shortened(workbook().unwrap());
    assert!(table.contains(",1204,'=1+1,s/4\r\n,42,b.example,,,+49 30 1,s/5\r\n"), "{table}");
}

#[test]
fn an_archive_that_is_no_workbook_or_hides_a_huge_one_is_refused() {
    let archive = |name, size: u32| {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(b"<a/>").unwrap();
        let mut bytes = zip.finish().unwrap().into_inner();
        let directory = bytes.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
        bytes[directory + 24..][..4].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    assert!(refusal(archive("content.xml", 4)).starts_with("it is a zip archive, but no xlsx"));
    for (name, size) in [("xl/sharedStrings.xml", 1 << 30), ("xl/sheet1.bin", 1 << 31)] {
        assert!(refusal(archive(name, size)).starts_with("the workbook unpacks to over"), "{name}");
    }
}

#[test]
fn a_long_format_counts_for_each_style_that_copies_it() {
    let format = format!(r#"<numFmt numFmtId="9" formatCode="{}"/>"#, "0".repeat(100_000));
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("xl/styles.xml", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all((format + &r#"<xf numFmtId="9"/>"#.repeat(10_000)).as_bytes()).unwrap();
    let refusal = refusal(zip.finish().unwrap().into_inner());
    assert!(refusal.starts_with("the workbook unpacks to over"), "{refusal}");
}

#[test]
fn a_reader_with_no_patience_left_gives_up() {
    let reading = Reading { patience: Some(std::time::Duration::ZERO), ..Reading::default() };
    let error = survey(workbook().unwrap(), reading).err().unwrap();
    assert_eq!(error.to_string(), "it takes over 0 s to read");
}
