use jiff::SignedDuration;

use super::*;

const BILLION: u64 = 1_000_000_000;

fn in_hours(hours: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(hours)
}

#[tokio::test]
async fn the_margin_grows_with_age_and_retires_what_it_exhausts() {
    let source = Memory::with_links(40);
    for (hours, billions, warnings) in [(-48, 10, 1), (23, 10, 0), (25, 11, 0), (24 * 50, 60, 0)] {
        let site = Site::of(&source).await;
        let target = site.restore_at(Margin::ByAge, in_hours(hours)).await;
        assert_eq!(
            [7, 10].map(|chars| target.next_id(chars)),
            [40, 0].map(|id| id + billions * BILLION)
        );
        assert_eq!(target.next_id(5), 62u64.pow(5));
        assert_eq!(target.next_id(6), 62u64.pow(6).min(billions * BILLION));
        assert_eq!(site.warnings().len(), warnings);
    }
    let site = Site::of(&source).await;
    let target = site.restore_at(Margin::Exactly(5), in_hours(1000)).await;
    assert_eq!([4, 7].map(|chars| target.next_id(chars)), [5, 45]);
}

#[tokio::test]
async fn each_restore_goes_past_those_before_it() {
    let site = Site::of(&Memory::with_links(40)).await;
    let next = async |margin, hours| site.restore_at(margin, in_hours(hours)).await.next_id(7) - 40;
    assert_eq!(next(Margin::ByAge, 0).await, 10 * BILLION);
    assert_eq!(next(Margin::ByAge, 1).await, 20 * BILLION);
    // The second has had three days to issue codes.
    assert_eq!(next(Margin::ByAge, 74).await, 33 * BILLION);
    assert_eq!(next(Margin::Exactly(7), 75).await, 33 * BILLION + 7);
    assert_eq!(site.files("restores", "").len(), 4);
}

#[tokio::test]
async fn of_two_restores_begun_at_once_the_second_to_load_is_stopped() {
    let (site, now) = (Site::of(&Memory::with_links(40)).await, Timestamp::now());
    let (first, second) =
        (site.begin(Margin::ByAge, now).await, site.begin(Margin::ByAge, now).await);
    site.load(&first, Margin::ByAge, now).await.unwrap();
    for _ in 0..2 {
        assert!(matches!(site.load(&second, Margin::ByAge, now).await, Err(Error::Collision(_))));
    }
    assert!(second.all().is_empty() && !second.is_open.get());
    assert_eq!(site.restore().await.next_id(7), first.next_id(7) + 10 * BILLION);
}

#[tokio::test]
async fn a_rerun_loads_only_what_is_lacking_and_keeps_its_counters() {
    let source = Memory::with_links(300);
    let (site, margin) = (Site::of(&source).await, Margin::Exactly(1000));
    let target = site.begin(margin, in_hours(0)).await;
    target.calls_left.set(35);
    assert!(matches!(site.load(&target, margin, in_hours(0)).await, Err(Error::Cluster(_))));
    assert!(!target.is_open.get());

    // Another cluster gains nothing from this one's progress.
    assert_eq!(site.restore().await.all(), source.all());
    assert_eq!(site.resumed(), None);

    let more = site.load(&target, Margin::Exactly(1001), in_hours(0)).await;
    assert!(matches!(more, Err(Error::SkippedFewer(1001))));
    target.calls_left.set(35);
    site.load(&target, Margin::ByAge, in_hours(48)).await.unwrap();
    assert!(site.resumed().unwrap() > 0);
    site.assert_progress(300);
    assert_eq!((target.all(), target.next_id(7)), (source.all(), 1300));
    assert_eq!(site.files("restores", ".json").len(), 2);
}

#[tokio::test]
async fn a_source_that_takes_no_marker_is_restored_with_a_warning() {
    let source = Memory::with_links(40);
    let site = Site::of(&source).await;
    // Unlike a mode, this stops root too.
    std::os::unix::fs::symlink("nowhere/at/all", site.folder.join("restores")).unwrap();
    assert_eq!(site.restore().await.all(), source.all());
    assert!(matches!(&site.warnings()[..], [warning] if warning.contains("--skip-ids")));
}
