//! The audit log: who changed what, and who was refused.
//!
//! The handler of a request holds its [`Audit`] and calls [`Audit::end`] at the end, even if the
//! caller has hung up. The service fills it in meanwhile. Anybody can cause a refusal, so those
//! lines are rate-limited and may fill only part of the log's queue. The rest is kept for changes.

use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use metrics::{Counter, counter};
use parking_lot::Mutex;
use serde::Serialize;
use terse_model::{Key, KeyId, Owner, OwnerName, Registry};

use super::{
    Action, ServiceError,
    subject::{Subject, name_of},
};
use crate::{clock, request::ClientAddress, telemetry::JsonLog};

use terse_runtime::LogLimiter;

/// The refusals that one worker logs per second, so that a flood cannot fill a disk. Callers with
/// keys have their own limit, which is enough for a batch whose every link is refused.
const REFUSALS_A_SECOND: u32 = 100;
const REFUSALS_A_SECOND_WITH_KEY: u32 = 2000;

/// The audit record of one request, which is filled in as the request proceeds.
#[derive(Clone, Default)]
pub(crate) struct Audit(Arc<Mutex<AuditState>>);

#[derive(Default)]
struct AuditState {
    action: Option<Action>,
    key: Option<KeyId>,
    person: Option<String>,
    owner: Option<OwnerName>,
    /// Each subject gets a line with the request's outcome.
    subjects: Vec<Subject>,
    /// Whether a change has been sent to the cluster.
    change_sent: bool,
    /// Parts of the request with an outcome of their own, such as the items of a batch.
    parts: Vec<(Subject, Completion)>,
}

/// How a request, or a part of one, ended.
#[derive(Clone)]
pub(crate) struct Completion {
    pub status: StatusCode,
    /// The cause in a form that is safe to log, unlike the message for the caller.
    pub cause: Option<String>,
    /// Whether a change that was begun may still take effect.
    pub is_indeterminate: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    #[default]
    Done,
    Unknown,
    Refused,
    Failed,
}

#[derive(Default, Serialize)]
struct Line<'a> {
    time: Timestamp,
    request_id: Option<&'a str>,
    client: Option<ClientAddress>,
    key_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    person: Option<&'a str>,
    owner: Option<&'a OwnerName>,
    action: Option<&'static str>,
    subject: Option<&'a Subject>,
    outcome: Outcome,
    status: u16,
    cause: Option<&'a str>,
}

impl Completion {
    pub fn of(status: StatusCode) -> Self {
        Self { status, cause: None, is_indeterminate: false }
    }

    /// Returns the completion of a request whose caller hung up, with nginx's status for that.
    pub fn abandoned() -> Self {
        let status = StatusCode::from_u16(499).expect("it has three digits");
        Self { status, cause: Some("the caller hung up".to_owned()), is_indeterminate: true }
    }

    /// Returns `None` if there is nothing to log.
    fn outcome(&self, is_change: bool) -> Option<Outcome> {
        match self.status.as_u16() {
            _ if self.is_indeterminate => is_change.then_some(Outcome::Unknown),
            ..400 => is_change.then_some(Outcome::Done),
            400..500 => Some(Outcome::Refused),
            500.. => Some(Outcome::Failed),
        }
    }
}

impl ServiceError {
    pub fn completion(&self) -> Completion {
        let cause = match self {
            Self::Field(error) => error.for_log(),
            other => other.to_string(),
        };
        let is_indeterminate =
            matches!(self, Self::Unavailable(failure) if failure.may_have_applied);
        Completion { status: self.status(), cause: Some(cause), is_indeterminate }
    }
}

impl Audit {
    /// Sets the action, unless a read would replace a change: console pages read around changes.
    pub(super) fn set_action(&self, action: Action) {
        let mut state = self.0.lock();
        if action.is_change() || !state.action.is_some_and(Action::is_change) {
            state.action = Some(action);
        }
    }

    pub(super) fn set_key(&self, key: KeyId) {
        self.0.lock().key = Some(key);
    }

    pub(super) fn set_person(&self, name: &str) {
        self.0.lock().person = Some(name.to_owned());
    }

    pub(super) fn set_owner(&self, owner: Option<&Owner>) {
        self.0.lock().owner = owner.map(|owner| owner.name.clone());
    }

    pub(super) fn set_subjects(&self, subjects: impl IntoIterator<Item = Subject>) {
        let mut state = self.0.lock();
        state.subjects.clear();
        state.subjects.extend(subjects);
    }

    /// Sets the subjects, and records that a change is about to be sent.
    pub(super) fn begin(&self, subjects: impl IntoIterator<Item = Subject>) {
        self.set_subjects(subjects);
        self.0.lock().change_sent = true;
    }

    /// Records that `verb` was done to these links, whatever becomes of the rest of the request.
    pub(super) fn record_links(&self, verb: &'static str, links: Vec<String>, status: StatusCode) {
        let parts = Subject::links(verb, links).map(|part| (part, Completion::of(status)));
        self.0.lock().parts.extend(parts);
    }

    /// Records that one item of a batch has failed, and returns its error.
    pub(super) fn record_failure(&self, item: usize, error: ServiceError) -> ServiceError {
        self.0.lock().parts.push((Subject::Item { item }, error.completion()));
        error
    }

    /// Leaves the log to the parts' lines, unless the request as a whole fails afterwards.
    pub(super) fn omit_request_line(&self) {
        self.0.lock().change_sent = false;
    }

    pub fn end(
        &self,
        audit_log: &AuditLog,
        request_id: &str,
        client: ClientAddress,
        completion: &Completion,
    ) {
        let log = &audit_log.log;
        if !log.is_on() {
            return;
        }
        let state = std::mem::take(&mut *self.0.lock());
        let (time, key_id) = (clock::wall().timestamp(), state.key.map(|id| id.to_string()));
        let write = |subject: Option<&Subject>, completion: &Completion, is_change: bool| {
            let Some(outcome) = completion.outcome(is_change) else { return };
            let line = Line {
                time,
                request_id: Some(request_id),
                client: Some(client),
                key_id: key_id.as_deref(),
                person: state.person.as_deref(),
                owner: state.owner.as_ref(),
                action: state.action.map(Action::name),
                subject,
                outcome,
                status: completion.status.as_u16(),
                cause: completion.cause.as_deref(),
            };
            if matches!(outcome, Outcome::Done | Outcome::Unknown) {
                log.write(&line);
            } else if !(audit_log.allows_refusal(key_id.is_some() || state.person.is_some())
                && log.offer(&line))
            {
                audit_log.omitted.increment(1);
            }
        };
        if state.subjects.is_empty() {
            write(None, completion, state.change_sent);
        }
        state
            .subjects
            .iter()
            .for_each(|subject| write(Some(subject), completion, state.change_sent));
        state.parts.iter().for_each(|(part, completion)| write(Some(part), completion, true));
    }
}

/// Logs that the scanner has blocked a link, which is the only change without a caller.
pub(crate) fn audit_scanner_block(log: &JsonLog, key: &Key, registry: &Registry) {
    log.write(&Line {
        time: clock::wall().timestamp(),
        action: Some("scanner_block"),
        subject: Some(&Subject::link(name_of(key, registry))),
        status: StatusCode::OK.as_u16(),
        ..Line::default()
    });
}

/// One worker thread's handle on the audit log, which limits how many refusals it writes.
pub(crate) struct AuditLog {
    log: Arc<JsonLog>,
    /// The limits for callers without a key and for callers with one.
    refusals: [LogLimiter; 2],
    omitted: Counter,
}

impl AuditLog {
    pub(super) fn new(log: Arc<JsonLog>) -> Self {
        let refusals = [REFUSALS_A_SECOND, REFUSALS_A_SECOND_WITH_KEY].map(LogLimiter::per_second);
        Self { log, refusals, omitted: counter!("terse_audit_refusals_omitted_total") }
    }

    fn allows_refusal(&self, has_api_key: bool) -> bool {
        self.refusals[usize::from(has_api_key)].allow()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::telemetry::LogTarget;

    #[tokio::test]
    async fn callers_without_a_key_use_up_only_their_own_limit_and_only_for_a_second() {
        let log =
            AuditLog::new(JsonLog::open("audit", LogTarget::Off, &<_>::default()).unwrap().into());
        let allowed = (0..1000).filter(|_| log.allows_refusal(false)).count();
        assert_eq!(allowed, REFUSALS_A_SECOND as usize);
        assert!(log.allows_refusal(true));
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(log.allows_refusal(false));
    }
}
