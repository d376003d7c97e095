use proptest::option;
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::LinkPatch;

fn patch(json: Value) -> LinkPatch {
    LinkPatch::from_json(json).unwrap()
}

#[test]
fn the_url_has_three_spellings() {
    for name in URL_SPELLINGS {
        assert_eq!(NewLink::from_json(json!({name: "u", "alias": null})), Ok(NewLink::new("u")));
        assert_eq!(patch(json!({name: "u"})).url.as_deref(), Some("u"));
    }
}

#[test]
fn a_lifetime_is_seconds_or_text() {
    for lifetime in [json!(5400), json!("90m"), json!("1h30m")] {
        let link = NewLink::from_json(json!({"url": "u", "expires_in": lifetime})).unwrap();
        assert_eq!(link.expires_in, Some(Duration::from_mins(90)));
    }
}

#[test]
fn each_error_of_a_new_link_names_field_and_cause() {
    let time = "2030-01-01T00:00:00Z";
    for (json, message) in [
        (json!([]), "link: must be a JSON object, not an array"),
        (json!({}), "url: is required"),
        (json!({"URL": "u"}), "URL: unknown field"),
        (json!({"longUrl": 7}), "longUrl: must be a string, not 7"),
        (json!({"url": "u", "long_url": "u"}), "long_url: cannot be given together with url"),
        (json!({"url": "u", "length": "7"}), "length: must be a whole number, not a string"),
        (json!({"url": "u", "length": -7}), "length: must be a whole number, not -7"),
        (json!({"url": "u", "length": 7, "alias": "abc"}), "length: cannot be given together"),
        (json!({"url": "u", "disabled": 1}), "disabled: must be true or false, not 1"),
        (json!({"url": "u", "expires_at": "2030-01-01"}), "expires_at: must be an RFC 3339"),
        (json!({"url": "u", "expires_in": 1.5}), "expires_in: must be whole seconds or"),
        (json!({"url": "u", "expires_in": "soon"}), "expires_in: is not a duration"),
        (json!({"url": "u", "expires_in": 0}), "expires_in: must be more than zero"),
        (json!({"url": "u", "expires_in": u64::MAX}), "expires_in: must be more than zero and"),
        (json!({"url": "u", "expires_in": 1, "expires_at": time}), "expires_in: cannot be"),
        (json!({"url": "u", "starts_at": "0000-01-01T00:00:00+01:00"}), "starts_at: must be"),
        (json!({"url": "u", "tags": "a"}), "tags: must be a list, not a string"),
        (json!({"url": "u", "tags": ["a", 1]}), "tags[1]: must be a string, not 1"),
        (json!({"url": "u", "reuse": []}), "reuse: must be true, false or a duration"),
        (json!({"url": "u", "redirect": 65_838}), "redirect: is too large"),
        (json!({"url": "u", "targets": {}}), "targets: must be a list, not an object"),
        (json!({"url": "u", "targets": [7]}), "targets[0]: must be a JSON object, not 7"),
        (json!({"url": "u", "targets": [{"url": "t"}, {}]}), "targets[1].url: is required"),
        (json!({"url": null}), "url: is required"),
        (json!({"url": "u", "targets": [{"url": "t", "device": [7]}]}), "targets[0].device: each"),
        (json!({"url": "u", "targets": [{"os": "ios"}]}), "targets[0].os: unknown field"),
    ] {
        let error = NewLink::from_json(json).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn each_error_of_a_patch_names_field_and_cause() {
    for (json, message) in [
        (json!({"url": null}), "url: cannot be cleared"),
        (json!({"alias": "abc"}), "alias: cannot be changed"),
        (json!({"expiry": null}), "expiry: unknown field"),
        (json!({"expires_in": 1, "expires_at": "2030-01-01T00:00:00Z"}), "expires_in: cannot"),
    ] {
        let error = LinkPatch::from_json(json).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn an_echoed_name_is_short_and_on_one_line() {
    let error = NewLink::from_json(json!({"a\n".repeat(10_000): 1})).unwrap_err().to_string();
    assert!(error.len() < 100 && !error.contains('\n'), "{error}");
    assert!(error.ends_with("…: unknown field"), "{error}");
}

#[test]
fn a_password_is_never_repeated() {
    let error = NewLink::from_json(json!({"url": "u", "password": 271_828})).unwrap_err();
    assert_eq!(error.to_string(), "password: must be a string");
    let link = NewLink::from_json(json!({"url": "u", "password": "hunter2"})).unwrap();
    let shown = format!("{link:?} {:?}", patch(json!({"password": "hunter2"})));
    assert!(shown.contains("password") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_type_that_responses_share_is_strict_only_in_a_request() {
    let json = json!({"url": "u", "targets": [{"url": "t", "added_later": 1}]});
    let error = crate::PortableLink::from_json(json.clone()).unwrap_err();
    assert_eq!(error.to_string(), "targets[0].added_later: unknown field");
    assert!(serde_json::from_value::<crate::PortableLink>(json).is_ok());
}

#[test]
fn one_string_stands_for_a_list_in_a_target() {
    let targets = |country| patch(json!({"targets": [{"url": "t", "country": country}]})).targets;
    assert_eq!(targets(json!("DE")), targets(json!(["DE"])));
    assert_eq!(targets(json!("DE")).unwrap()[0].country, ["DE"]);
}

#[test]
fn null_clears_and_absence_keeps() {
    assert_eq!(patch(json!({})), LinkPatch::default());
    assert_eq!(patch(json!({"expires_at": null})).expires_at, Some(None));
    assert_eq!(patch(json!({"expires_in": null})).expires_at, Some(None));
    assert_eq!(patch(json!({"disabled": null})).disabled, Some(false));
    assert_eq!(patch(json!({"redirect": null})).redirect, Some(302));
    assert_eq!(patch(json!({"tags": null})).tags, Some(Vec::new()));
    assert_eq!(patch(json!({"targets": null})).targets, Some(Vec::new()));
    assert_eq!(
        patch(json!({"expires_at": null, "expires_in": 1})),
        patch(json!({"expires_in": 1}))
    );
}

fn time() -> impl Strategy<Value = Timestamp> {
    (0..1i64 << 42).prop_map(|millis| Timestamp::from_millisecond(millis).unwrap())
}

fn lifetime() -> impl Strategy<Value = Duration> {
    prop_oneof![
        (1..1u64 << 30).prop_map(Duration::from_secs),
        (1..1u64 << 30).prop_map(Duration::from_millis),
    ]
}

fn targets() -> impl Strategy<Value = Vec<Target>> {
    let list = || prop::collection::vec(any::<String>(), 0..3);
    let parts = (any::<String>(), list(), list(), list(), any::<Option<u32>>());
    let target = parts.prop_map(|(url, device, country, language, weight)| Target {
        device,
        country,
        language,
        weight,
        ..Target::new(url)
    });
    prop::collection::vec(target, 0..3)
}

proptest! {
    #[test]
    fn a_new_link_survives_its_json(
        url: String,
        [alias, domain, title, password, fallback_url] in any::<[Option<String>; 5]>(),
        [length, max_visits] in any::<[Option<u64>; 2]>(),
        [disabled, forward_query, forward_path] in any::<[Option<bool>; 3]>(),
        [starts_at, expires_at] in prop::array::uniform2(option::of(time())),
        expires_in in option::of(lifetime()),
        reuse in option::of(prop_oneof![Just(Reuse::Always), lifetime().prop_map(Reuse::Within)]),
        tags in prop::collection::vec(any::<String>(), 0..3),
        redirect: Option<u16>,
        targets in targets(),
    ) {
        let length = length.filter(|_| alias.is_none());
        let expires_in = expires_in.filter(|_| expires_at.is_none());
        let link = NewLink {
            url, alias, domain, length, reuse, title, tags, starts_at, expires_at, expires_in,
            max_visits, password, redirect, forward_query, forward_path, fallback_url, targets, disabled,
            _more: NonExhaustive(()),
        };
        prop_assert_eq!(NewLink::from_json(json!(link)), Ok(link));
    }

    #[test]
    fn a_patch_survives_its_json(
        url: Option<String>,
        [title, password, fallback_url] in any::<[Option<Option<String>>; 3]>(),
        max_visits: Option<Option<u64>>,
        [disabled, forward_query, forward_path, blocked] in any::<[Option<bool>; 4]>(),
        [starts_at, expires_at] in prop::array::uniform2(option::of(option::of(time()))),
        expires_in in option::of(lifetime()),
        tags in option::of(prop::collection::vec(any::<String>(), 0..3)),
        redirect: Option<u16>,
        targets in option::of(targets()),
    ) {
        let expires_in = expires_in.filter(|_| expires_at.is_none());
        let patch = LinkPatch {
            url, title, tags, starts_at, expires_at, expires_in, max_visits, password, redirect,
            forward_query, forward_path, fallback_url, targets, disabled, blocked, owner: None, _more: NonExhaustive(()),
        };
        prop_assert_eq!(LinkPatch::from_json(json!(patch)), Ok(patch));
    }
}
