use serde_json::{Map, Value, json};

use super::*;
use crate::Corruption;
use crate::document::seal;
use crate::manifest::MANIFEST;

#[tokio::test]
async fn a_wrong_bit_anywhere_is_found_and_its_file_named() {
    let site = Site::golden();
    for file in [site.files("", ""), site.files("data", ""), site.files("restores", "")].concat() {
        for at in 0..fs::read(&file).unwrap().len() {
            flip(&file, at);
            let Err(error) = site.check().await else { panic!("byte {at} of {file:?} is free") };
            assert_names(&error, &file);
            flip(&file, at);
        }
    }
    site.check().await.unwrap();
}

#[tokio::test]
async fn a_file_that_is_missing_short_or_long_is_named() {
    let site = Site::golden();
    for file in [site.files("", ""), site.files("data", "")].concat() {
        let whole = fs::read(&file).unwrap();
        for wrong in [&[][..], &whole[..whole.len() / 2], &whole.repeat(2)] {
            fs::write(&file, wrong).unwrap();
            assert_names(&site.check().await.unwrap_err(), &file);
        }
        fs::remove_file(&file).unwrap();
        assert_names(&site.check().await.unwrap_err(), &file);
        fs::write(&file, whole).unwrap();
    }
    site.check().await.unwrap();
}

/// Checks the golden backup under a manifest that is changed, and has the right checksum.
async fn check_with(change: impl FnOnce(&mut Value)) -> Result<Summary, Error> {
    let site = Site::golden();
    let path = site.folder.join(MANIFEST);
    let mut manifest = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    change(&mut manifest);
    fs::write(&path, seal(serde_json::from_value::<Map<_, _>>(manifest).unwrap())).unwrap();
    site.check().await
}

async fn corruption_with(change: impl FnOnce(&mut Value)) -> Corruption {
    match check_with(change).await {
        Err(Error::Damaged { corruption, .. }) => corruption,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_manifest_must_agree_with_its_parts() {
    for lost in 0..3 {
        let corruption =
            corruption_with(|it| drop(it["parts"].as_array_mut().unwrap().remove(lost))).await;
        assert!(matches!(corruption, Corruption::Gap));
    }
    assert!(matches!(corruption_with(|it| it["parts"] = json!([])).await, Corruption::Gap));
    assert!(matches!(
        corruption_with(|it| it["parts"][1]["items"] = json!(99)).await,
        Corruption::Count { .. }
    ));
    for name in ["../data/a", "data/../../a", "/etc/hostname", "data/.."] {
        let corruption = corruption_with(|it| it["ledger"]["file"] = json!(name)).await;
        assert!(matches!(corruption, Corruption::Outside(_)), "{name}");
    }
    let repeat_a_part = |it: &mut Value| {
        let parts = it["parts"].as_array_mut().unwrap();
        let full = parts.iter().position(|part| part["items"] != 0).unwrap();
        for field in ["file", "bytes", "sha256", "items"] {
            parts[full + 1][field] = parts[full][field].clone();
        }
    };
    assert!(matches!(corruption_with(repeat_a_part).await, Corruption::Misplaced(_)));
}

#[tokio::test]
async fn what_a_later_release_may_write_is_refused_or_understood() {
    let newer = check_with(|it| *it = json!({"format": 3})).await;
    assert!(matches!(newer, Err(Error::Newer { format: 3, .. })));
    let incremental = check_with(|it| it["kind"] = json!("incremental")).await;
    assert!(matches!(incremental, Err(Error::NotFull(_))));
    let child = check_with(|it| it["parent"] = it["id"].clone()).await;
    assert!(matches!(child, Err(Error::NotFull(_))));
    check_with(|it| it["note"] = json!("a new field")).await.unwrap();
}

#[tokio::test]
async fn the_layout_of_json_and_stray_files_do_not_matter() {
    let site = Site::golden();
    let before = site.check().await.unwrap();
    let path = site.folder.join(MANIFEST);
    let text = fs::read_to_string(&path).unwrap().replace('\n', "\r\n").replace("  ", "\t");
    fs::write(&path, format!("\u{feff}{text}")).unwrap();
    for stray in ["README", "data/Thumbs.db", "restores/._notes.json"] {
        fs::write(site.folder.join(stray), "?").unwrap();
    }
    assert_eq!(site.check().await.unwrap(), before);
}

#[tokio::test]
async fn a_part_that_goes_bad_after_the_check_loads_nothing_wrong() {
    let source = Memory::with_links(200);
    let site = Site::of(&source).await;
    let part = &site.files("data", ".zst")[0];
    let spoil = async |run: &Run| {
        let backup = checked(&site.store, run).await.unwrap();
        let plan = Plan::new(&backup, Margin::ByAge, Timestamp::now()).await.unwrap();
        let target = Memory::empty(&plan.catalog);
        flip(part, 100);
        assert_names(&plan.execute(&target, run).await.unwrap_err(), part);
        target
    };
    let (target, right) = (site.run(spoil).await, source.all());
    assert!(!target.is_open.get());
    assert!(target.all().iter().all(|item| right.contains(item)));
}
