//! Exports, rejects and shortened tables, and reading them back.

use super::*;
use crate::{Export, Format, Purpose, Rejects, Shortened};

/// Every later release must read these two files whole.
const GOLDEN: [(Format, &str); 2] = [
    (Format::JsonLines, include_str!("../../golden/export.jsonl")),
    (Format::Csv, include_str!("../../golden/export.csv")),
];

#[test]
fn exports_keep_their_form_and_come_back_whole() {
    let original = GOLDEN[0].1.lines().map(|line| serde_json::from_str(line).unwrap());
    let original: Vec<PortableLink> = original.collect();
    for (format, golden) in GOLDEN {
        let mut file = Vec::new();
        let mut export = Export::new(format, &mut file).unwrap();
        original.iter().for_each(|link| export.write(link).unwrap());
        drop(export);
        assert_eq!(String::from_utf8(file).unwrap(), golden);
        assert_eq!(links(golden), original, "{format:?}");
    }
}

#[test]
fn an_export_of_an_earlier_release_is_read_whole() {
    let expected =
        links(GOLDEN[0].1).into_iter().map(|it| PortableLink { forward_path: None, ..it });
    assert_eq!(links(include_str!("../../golden/export-23-columns.csv")), Vec::from_iter(expected));
}

fn rejects(file: &str) -> String {
    let (preflight, mut written) = (preflight(file, ReadOptions::default()).unwrap(), Vec::new());
    let mut rejects = Rejects::new(&preflight.sheet, &mut written).unwrap();
    entries(&preflight).iter().for_each(|entry| rejects.write(&entry.row, "why").unwrap());
    drop(rejects);
    String::from_utf8(written).unwrap()
}

#[test]
fn rejects_are_read_as_their_rows_were() {
    for (file, expected) in [
        (
            "Title\nkey;url;title\r\n-a;a.example;'=1\r\n",
            "line;cause;key;url;title\n3;why;'-a;a.example;'=1\n",
        ),
        (
            "https://a.example/,a,=1\r\n",
            "line,cause,url,code,title\r\n1,why,https://a.example/,a,'=1\r\n",
        ),
        (
            "a.example\nb.example/?x=1,2\n",
            "line,cause,url\n1,why,a.example\n2,why,\"b.example/?x=1,2\"\n",
        ),
        (
            "[\n{\"url\": \"a.example\", \"tags\": [\n1]}]",
            "{\"line\":2,\"cause\":\"why\",\"url\":\"a.example\",\"tags\":[1]}\n",
        ),
    ] {
        assert_eq!(rejects(file), expected);
        assert_eq!(links(expected), links(file));
        assert_eq!(rejects(expected).matches("cause").count(), 1);
    }
}

#[test]
fn a_reject_is_the_same_row_when_it_comes_back() {
    let file = "url\na.example\na.example\n";
    let second = rejects(file).replace("2,why,a.example\n", "");
    assert_eq!(second, "line,cause,url\n3,why (copy 2),a.example\n");
    assert_eq!(links(&second), links(file)[1..]);
    let bare = ReadOptions { separator: Some("none".parse().unwrap()), ..ReadOptions::default() };
    assert_eq!(outline(second, bare), ["- a.example"]);

    let unmended = read("line,cause,url,status\n3,status: is unknown,a.example,frozen\n");
    assert!(unmended[0].starts_with("line 2: status: "), "{unmended:?}");
}

/// Gives each row that has none the short link `s/LINE`.
pub(super) fn shortened(file: impl AsRef<[u8]>) -> String {
    let preflight =
        preflight(file, ReadOptions { purpose: Purpose::Shorten, ..ReadOptions::default() })
            .unwrap();
    let mut written = Vec::new();
    let mut table = Shortened::new(&preflight.sheet, &mut written).unwrap();
    for Entry { row, content } in entries(&preflight) {
        let is_due =
            matches!(content, Content::Links { .. }) && preflight.sheet.short_url(&row).is_none();
        table.write(&row, is_due.then(|| format!("s/{}", row.line)).as_deref()).unwrap();
    }
    table.finish().unwrap();
    String::from_utf8(written).unwrap()
}

#[test]
fn a_shortened_table_is_the_users_own() {
    for (file, expected) in [
        (
            "\u{feff}Spring\r\nHandy;Ziel;Code\r\n+49 1;a.example;007\r\n\r\n=A1;b.example\r\n\r\n",
            "\u{feff}Spring\r\nHandy;Ziel;Code;short_url\r\n+49 1;a.example;007;s/3\r\n;;;\r\n=A1;b.example;;s/5\r\n",
        ),
        ("a.example\na.example", "url,short_url\na.example,s/1\na.example,s/2\n"),
        (
            "Short URL,url\nkept,a.example\n,b.example\n",
            "Short URL,url\nkept,a.example\ns/3,b.example\n",
        ),
        (
            "{\"n\": 1e5, \"url\": \"a.example\"}\n",
            "{\"n\":1e5,\"url\":\"a.example\",\"short_url\":\"s/1\"}\n",
        ),
        ("[\"a.example\"]", "[\n{\"url\":\"a.example\",\"short_url\":\"s/1\"}\n]\n"),
    ] {
        assert_eq!(shortened(file), expected);
        assert_eq!(shortened(expected), expected);
    }
}
