//! Checks that `GET /changes` has no gap: a consumer gets each version of each link once and in
//! order, and so ends with the cluster's links.

use std::collections::BTreeMap;

use super::Violation;
use crate::history::{ChangesRead, History, SeenChange};

pub(super) fn complete(history: &History) -> Vec<Violation> {
    let Some(ChangesRead { changes, links }) = &history.changes_read else { return Vec::new() };
    let (mut copy, mut violations) = (BTreeMap::<&str, &SeenChange>::new(), Vec::new());
    for change in changes {
        let earlier = copy.insert(&change.name, change);
        let due = earlier.map_or(1, |earlier| earlier.version + 1);
        if change.version != due {
            let SeenChange { name, version, .. } = change;
            let message =
                format!("the changes gave version {version} of {name}, and {due} was due");
            violations.push(
                Violation::new("changes", message).citing(earlier.into_iter().chain([change])),
            );
        }
    }
    for (name, state) in links {
        let last = copy.remove(name.as_str());
        if last.and_then(|change| change.state.as_ref()) != Some(state) {
            let message =
                format!("the changes do not leave {name} as the cluster has it: {state:?}");
            violations.push(Violation::new("changes", message).citing(last));
        }
    }
    for change in copy.into_values().filter(|change| change.state.is_some()) {
        let message = format!("the changes leave {}, which the cluster lacks", change.name);
        violations.push(Violation::new("changes", message).citing([change]));
    }
    violations.extend(links.is_empty().then(|| Violation::unchecked("no link was listed")));
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::LinkState;

    /// Each change is to one link, and the URL `-` is a deletion.
    fn violations(changes: &[(u64, &str)], listed: &[(&str, &str)]) -> usize {
        let state = |url: &str| LinkState { url: url.into(), disabled: false };
        let change = |&(version, url): &(u64, &str)| SeenChange {
            name: "a".into(),
            version,
            state: (url != "-").then(|| state(url)),
        };
        let links = listed.iter().map(|(name, url)| (name.to_string(), state(url))).collect();
        let read = ChangesRead { changes: changes.iter().map(change).collect(), links };
        let found = complete(&History { changes_read: Some(read), ..History::default() });
        found.iter().filter(|violation| violation.checker == "changes").count()
    }

    #[test]
    fn a_gap_a_repeat_and_a_wrong_end_are_each_found() {
        assert_eq!(violations(&[(1, "x"), (2, "-"), (3, "y")], &[("a", "y")]), 0);
        assert_eq!(violations(&[(1, "x"), (2, "-")], &[]), 0);
        assert_eq!(violations(&[(1, "x"), (3, "y")], &[("a", "y")]), 1);
        assert_eq!(violations(&[(1, "x"), (1, "x")], &[("a", "x")]), 1);
        assert_eq!(violations(&[(1, "x")], &[("a", "y")]), 1);
        assert_eq!(violations(&[(1, "x")], &[("a", "x"), ("b", "z")]), 1);
        assert_eq!(violations(&[(1, "x")], &[]), 1);
    }
}
