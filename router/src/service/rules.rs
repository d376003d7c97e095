//! Blocked and allowed destinations.

use terse_api::{self as api, FieldError, MAX_RULES, RulePage, RulesSet};
use terse_model::{Pattern, RuleAction, RuleChange, Rules, TooManyRules};
use terse_protocol::message::{self, ReadFrom, Request, RuleCounts};

use super::{Action, Paging, Service, ServiceError, cursor::List, subject::Subject};
use crate::time_slice::TimeSlice;

const _: () = assert!(MAX_RULES <= Rules::MAX_AT_ONCE);

impl Service<'_> {
    /// Sets all of the rules, or none. With `is_list`, an error names the index of the bad rule.
    pub async fn set_rules(
        &self,
        rules: Vec<api::Rule>,
        is_list: bool,
    ) -> Result<RulesSet, ServiceError> {
        self.authorize(Action::SetRules)?;
        let mut changes = Vec::with_capacity(rules.len());
        let mut slice = TimeSlice::begin();
        for (index, rule) in rules.into_iter().enumerate() {
            let placed =
                |error: FieldError| if is_list { error.within("rules", index) } else { error };
            let pattern = parse(&rule.pattern).map_err(placed)?;
            changes.push(RuleChange { pattern, action: Some(rule.action.into()) });
            slice.yield_if_expired().await;
        }
        let subjects = |action: RuleAction| {
            let ruled = changes.iter().filter(|change| change.action == Some(action));
            let patterns = ruled.map(|change| change.pattern.to_string()).collect();
            Subject::rules(api::RuleAction::from(action).as_str(), patterns)
        };
        self.audit.begin(subjects(RuleAction::Block).chain(subjects(RuleAction::Allow)));
        let counts = self.change_rules(changes).await?;
        Ok(RulesSet::new(counts.changed, counts.total))
    }

    /// Lists one page of the rules, ordered by pattern.
    pub async fn list_rules(&self, paging: &Paging) -> Result<RulePage, ServiceError> {
        self.authorize(Action::ListRules)?;
        let pattern = |bytes| Some(Pattern::from_stored(&String::from_utf8(bytes).ok()?));
        let (after, limit) =
            (List::Rules.position(paging.cursor.as_deref(), pattern)?, paging.limit()?);
        // One more shows whether there is another page.
        let request = Request::Rules { after, limit: limit as u32 + 1, from: ReadFrom::Leader };
        let mut page: message::RulePage = self.ask_meta(&request).await.map_err(|it| it.cause)?;
        let has_more = page.rules.len() > limit;
        page.rules.truncate(limit);
        let last = page.rules.last().filter(|_| has_more);
        let next = last.map(|rule| List::Rules.cursor(rule.pattern.as_str().as_bytes()));
        let rules =
            page.rules.iter().map(|it| api::Rule::new(it.pattern.as_str(), it.action.into()));
        Ok(RulePage::new(rules.collect(), page.total, next))
    }

    pub async fn delete_rule(&self, pattern: &str) -> Result<(), ServiceError> {
        self.authorize(Action::DeleteRule)?;
        let pattern = parse(pattern)?;
        self.audit.begin(Subject::rules("delete", vec![pattern.to_string()]));
        match self.change_rules(vec![RuleChange { pattern, action: None }]).await?.changed {
            0 => Err(ServiceError::NotFound("no rule has this pattern")),
            _ => Ok(()),
        }
    }

    async fn change_rules(&self, changes: Vec<RuleChange>) -> Result<RuleCounts, ServiceError> {
        let counts: Result<_, TooManyRules> =
            self.ask_meta(&Request::SetRules(changes, self.signature())).await?;
        counts.map_err(ServiceError::conflict)
    }
}

fn parse(pattern: &str) -> Result<Pattern, FieldError> {
    Pattern::parse(pattern).map_err(|error| FieldError::new("pattern", error))
}
