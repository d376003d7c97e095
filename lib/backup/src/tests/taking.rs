use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn what_is_taken_is_restored() {
    for count in [0, 1, 500] {
        let (source, site) = (Memory::with_links(count), Site::new());
        let summary = site.take(&source).await.unwrap();
        site.assert_progress(count);
        assert_eq!((summary.items, summary.parts), (count as u64, 16));
        assert_eq!(summary.cluster, source.id.to_string());

        assert_eq!(site.check().await.unwrap(), summary);
        site.assert_progress(count);
        let target = site.restore().await;
        site.assert_progress(count);
        assert_eq!(target.all(), source.all());
        assert_eq!(target.catalog.borrow().cipher_key, source.catalog.borrow().cipher_key);
    }
}

#[tokio::test]
async fn no_link_lies_above_its_counter() {
    let source = Memory { is_busy: true, ..Memory::with_links(300) };
    let site = Site::of(&source).await;
    let target = site.restore_at(Margin::Exactly(0), Timestamp::now()).await;
    let cipher = Cipher::new(&target.catalog.borrow().cipher_key);
    let ids = target.all().into_iter().map(|item| match item {
        Item::Record(key, _) => cipher.id(terse_model::Alphabet::MixedCase, &key.code).unwrap().1,
        other => panic!("{other:?}"),
    });
    let highest = ids.max().unwrap().0;
    assert!((300..target.next_id(7)).contains(&highest), "{highest}");
}

#[tokio::test]
async fn only_the_owner_can_read_it() {
    let site = Site::of(&Memory::with_links(20)).await;
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&site.folder), mode(&site.folder.join("data"))], [0o700; 2]);
    let files = [site.files("", ""), site.files("data", "")].concat();
    assert_eq!(files.iter().map(|file| mode(file)).collect::<Vec<_>>(), [0o600; 18]);
}

async fn interrupted(source: &Memory, calls: usize) -> Site {
    let site = Site::new();
    source.calls_left.set(calls);
    assert!(matches!(site.take(source).await, Err(Error::Cluster(_))));
    source.calls_left.set(usize::MAX);
    site
}

#[tokio::test]
async fn a_rerun_copies_only_what_is_lacking() {
    let source = Memory::with_links(300);
    Site::of(&source).await;
    let pages = usize::MAX - source.calls_left.get();
    for calls in [0, 1, pages / 2, pages - 1] {
        let site = interrupted(&source, calls).await;
        let stopped_at = Timestamp::now();
        assert!(matches!(site.check().await, Err(Error::Unfinished(_))));

        let summary = site.take(&source).await.unwrap();
        site.assert_progress(300);
        assert!(summary.began_at <= stopped_at);
        if calls > 1 {
            assert!(site.resumed().unwrap() > 0 && usize::MAX - source.calls_left.get() < pages);
        }
        assert_eq!(site.files("", "").len(), 1);
        assert_eq!(site.restore().await.all(), source.all());
    }
}

#[tokio::test]
async fn a_rerun_copies_again_what_has_gone_bad() {
    let source = Memory::with_links(300);
    let site = interrupted(&source, 40).await;
    let receipts = site.files("data", ".json");
    flip(&receipts[0].with_extension("zst"), 30);
    fs::remove_file(receipts[1].with_extension("zst")).unwrap();
    fs::write(&receipts[2], "{").unwrap();

    site.take(&source).await.unwrap();
    assert_eq!(site.warnings().len(), 3);
    assert_eq!(site.restore().await.all(), source.all());
}

#[tokio::test]
async fn nothing_is_overwritten() {
    let source = Memory::with_links(50);
    let site = Site::of(&source).await;
    let before = (site.check().await.unwrap(), site.files("data", ""));
    assert!(matches!(site.take(&source).await, Err(Error::Finished(_))));
    assert_eq!((site.check().await.unwrap(), site.files("data", "")), before);

    let site = interrupted(&source, 5).await;
    assert!(matches!(site.take(&Memory::with_links(1)).await, Err(Error::OtherCluster { .. })));

    let site = Site::new();
    fs::create_dir_all(site.folder.join("lost+found")).unwrap();
    fs::write(site.folder.join("thesis.tex"), "").unwrap();
    let error = site.take(&source).await.unwrap_err();
    assert!(matches!(error, Error::Occupied { name, .. } if name == "thesis.tex"));
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 2);
    fs::remove_file(site.folder.join("thesis.tex")).unwrap();
    site.take(&source).await.unwrap();
}

#[tokio::test]
async fn of_two_runs_at_once_one_finishes_a_whole_backup() {
    for _ in 0..5 {
        let (source, site) = (Memory { is_busy: true, ..Memory::with_links(100) }, Site::new());
        let (summary, lost) = match tokio::join!(site.take(&source), site.take(&source)) {
            (Ok(summary), Err(lost)) | (Err(lost), Ok(summary)) => (summary, lost),
            other => panic!("{other:?}"),
        };
        assert!(matches!(lost, Error::Finished(_)), "{lost}");
        assert_eq!(site.check().await.unwrap(), summary);
    }
}

/// Spoils every page of a cluster.
struct Faulty(Memory, fn(&mut Page));

impl Source for Faulty {
    fn cluster(&self) -> ClusterId {
        self.0.id
    }

    async fn begin(&self) -> Result<(u64, Option<Closed>), Cause> {
        Ok((0, None))
    }

    async fn page(&self, interval: Interval) -> Result<Page, Cause> {
        let mut page = self.0.page(interval).await?;
        self.1(&mut page);
        Ok(page)
    }

    async fn backed_up(&self) -> Result<BackedUpCatalog, Cause> {
        Source::backed_up(&self.0).await
    }
}

#[tokio::test]
async fn a_page_that_could_not_be_restored_fails_the_backup() {
    let faults: [fn(&mut Page); 3] = [
        |page| page.items.reverse(),
        |page| page.last = Position(u64::MAX),
        |page| page.last = Position(0),
    ];
    for fault in faults {
        let outcome = Site::new().take(&Faulty(Memory::with_links(200), fault)).await;
        assert!(matches!(outcome, Err(Error::BadPage(_))), "{outcome:?}");
    }
}
