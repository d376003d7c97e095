//! Reads the cluster's record of changes to keys, owners, domains and rules.

use std::time::Duration;

use terse_api::{AuditEvent, AuditPage, AuditQuery};
use terse_protocol::{audit::AuditEntry, message::Request};

use super::{Action, Paging, Service, ServiceError, cursor::List, owners::TEAMS};
use crate::{clock, time_slice::TimeSlice};

/// A search that has found too little after this long returns what it has, with a cursor.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// A page ends early once its events have this many fields, since a list of rules has many.
const MAX_FIELDS: usize = 5000;

impl Service<'_> {
    pub async fn read_audit(&self, query: AuditQuery) -> Result<AuditPage, ServiceError> {
        self.authorize(Action::ReadAudit)?;
        self.links.check_version("audit", TEAMS)?;
        let limit = Paging { limit: query.limit, cursor: None }.limit()?;
        let mut before = List::Audit.decode(query.cursor.as_deref())?.unwrap_or(u64::MAX);
        query.owner.as_deref().map(|name| self.owner_named(name)).transpose()?;
        let owner = query.owner.as_deref().map(super::lists::parse_owner).transpose()?;
        let text = query.q.unwrap_or_default().trim().to_lowercase();
        let is_wanted = |event: &AuditEvent| {
            query.kind.is_none_or(|kind| kind == event.kind)
                && owner.as_ref().is_none_or(|owner| event.owner.as_deref() == Some(owner.as_str()))
                && (text.is_empty() || text_of(event).contains(&text))
        };

        let (mut events, mut fields, end) = (Vec::new(), 0, clock::now() + SEARCH_TIME);
        let mut slice = TimeSlice::begin();
        'search: while clock::now() < end {
            let entries: Vec<(u64, AuditEntry)> =
                self.ask_meta(&Request::Audit(before)).await.map_err(|failure| failure.cause)?;
            if entries.is_empty() {
                return Ok(AuditPage::new(events, None));
            }
            for (number, entry) in entries {
                let event = self.describe(|describe| describe.audit_event(&entry));
                if is_wanted(&event) {
                    if events.len() == limit || fields >= MAX_FIELDS {
                        break 'search;
                    }
                    fields += event.fields.len();
                    events.push(event);
                }
                before = number;
                slice.yield_if_expired().await;
            }
        }
        Ok(AuditPage::new(events, Some(List::Audit.encode(&before))))
    }
}

fn text_of(AuditEvent { by, action, subject, owner, fields, .. }: &AuditEvent) -> String {
    let by = by.iter().map(ToString::to_string);
    let parts = by.chain(fields.iter().map(ToString::to_string)).chain(owner.clone());
    Vec::from_iter(parts.chain([action.clone(), subject.clone()])).join("\n").to_lowercase()
}
