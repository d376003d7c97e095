//! The rules, which are too many for the catalog: each is a key of its own. All of it blocks.

use std::{collections::BTreeMap, ops::ControlFlow};

use terse_model::{
    Pattern, Rule, RuleChange, Rules, Ruling, TooManyRules, lease::Change, message::RuleCounts,
};
use terse_raft::{Batch, Error, State};
use terse_wire::codec;

use crate::keys;

pub(crate) fn record(rule: &Rule) -> (Vec<u8>, Vec<u8>) {
    (keys::rule(&rule.pattern), codec::encode(&rule.ruling))
}

pub(crate) fn read(
    state: &State,
    after: Option<&Pattern>,
    limit: usize,
) -> Result<Vec<Rule>, Error> {
    let mut rules = Vec::new();
    state.scan(keys::rule_span(after), |key, value| {
        if rules.len() == limit {
            return Ok(ControlFlow::Break(()));
        }
        let pattern = keys::pattern_of(key).ok_or(Error::Damaged("a rule's key is malformed"))?;
        rules.push(Rule { pattern, ruling: codec::decode(value)? });
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(rules)
}

/// Makes all of `wanted` or none, and keeps `total` up to date.
pub(super) fn set(
    batch: &mut Batch<'_>,
    total: &mut u64,
    wanted: Vec<RuleChange>,
) -> Result<(Result<RuleCounts, TooManyRules>, Vec<Change>), Error> {
    let wanted: BTreeMap<_, _> = wanted.into_iter().map(|it| (it.pattern, it.ruling)).collect();
    let (mut changes, mut after) = (Vec::new(), *total);
    for (pattern, ruling) in wanted {
        let former: Option<Ruling> = batch.get(&keys::rule(&pattern))?;
        if former != ruling {
            after = after + u64::from(ruling.is_some()) - u64::from(former.is_some());
            changes.push(RuleChange { pattern, ruling });
        }
    }
    if after > Rules::MAX {
        return Ok((Err(TooManyRules), Vec::new()));
    }
    for RuleChange { pattern, ruling } in &changes {
        match ruling {
            Some(ruling) => _ = batch.put(keys::rule(pattern), ruling),
            None => batch.delete(keys::rule(pattern)),
        }
    }
    *total = after;
    let counts = RuleCounts { changed: changes.len() as u64, total: after };
    Ok((Ok(counts), changes.into_iter().map(Change::Ruled).collect()))
}
