//! What was typed into a form or a query string, and what is wrong with it.

use axum::response::Response;
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value};

use super::show;
use crate::http::problem::Problem;

/// Five for each target of a link, and the rest of its fields. Any more are not read.
const MAX_FIELDS: usize = 512;

/// The fields of a form or a query string, with the error to show beside one of them.
#[derive(Default)]
pub(super) struct Form {
    fields: Vec<(String, String)>,
    fault: Option<Fault>,
}

struct Fault {
    /// Empty if it is about the whole form.
    field: String,
    message: String,
    problem: Problem,
}

impl Form {
    pub fn parse(bytes: &[u8]) -> Self {
        let fields = form_urlencoded::parse(bytes).into_owned().take(MAX_FIELDS).collect();
        Self { fields, fault: None }
    }

    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.fields.push((name.to_owned(), value.to_string()));
    }

    /// Adds a field, which is empty if there is no `value`.
    pub fn add_optional(&mut self, name: &str, value: Option<impl ToString>) {
        self.add(name, value.map(|it| it.to_string()).unwrap_or_default());
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.fields.retain(|(known, _)| known != name);
        self.add(name, value);
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.fields.iter().filter(move |(known, _)| known == name).map(|(_, value)| &**value)
    }

    /// Returns a field as it was typed, or an empty string.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    /// Returns a field without surrounding spaces, or `None` if it is blank.
    pub fn filled(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|text| !text.is_empty())
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.filled(name).map(str::to_owned)
    }

    pub fn has(&self, name: &str) -> bool {
        self.filled(name).is_some()
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name) == value
    }

    /// Encodes the fields as a query with its `?`. `changes` replace fields; empty ones are
    /// omitted.
    pub fn encode(&self, changes: &[(&str, &str)]) -> String {
        let kept = self.fields.iter().map(|(name, value)| (&**name, &**value));
        let kept = kept.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let fields = kept.chain(changes.iter().copied()).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        if query.is_empty() { query } else { format!("?{query}") }
    }

    /// Returns the query of another page of the same list.
    pub fn with_cursor(&self, cursor: &str) -> String {
        self.encode(&[("cursor", cursor), ("done", "")])
    }

    /// Shows an error beside the field that it names, if the form has sent that field.
    pub fn refuse(&mut self, problem: impl Into<Problem>) {
        let problem = problem.into();
        let placed = problem.detail().split_once(": ").and_then(|(path, cause)| {
            let (field, item) = path.split_once('[').unwrap_or((path, ""));
            self.all(field).next()?;
            let subject = match item.split_once(']') {
                Some((index, inner)) => {
                    let number = index.parse::<usize>().ok()? + 1;
                    format!("Number {number}{}", inner.replace('.', "’s "))
                }
                None => "This".to_owned(),
            };
            Some((field.to_owned(), show::sentence(&format!("{subject} {cause}"))))
        });
        let (field, message) = placed.unwrap_or_else(|| (String::new(), show::explain(&problem)));
        self.fault = Some(Fault { field, message, problem });
    }

    /// Like [`Self::refuse`], with a message that is better for the page than the API's.
    pub fn refuse_as(&mut self, field: &str, message: &str, problem: impl Into<Problem>) {
        self.fault =
            Some(Fault { field: field.into(), message: message.into(), problem: problem.into() });
    }

    /// Returns a field's error. For `""`, it returns the error of the whole form.
    pub fn fault(&self, field: &str) -> Option<&str> {
        self.fault.as_ref().filter(|fault| fault.field == field).map(|fault| &*fault.message)
    }

    /// Whether a field has been filled in, or has an error.
    pub fn is_used(&self, name: &str) -> bool {
        self.has(name) || self.fault(name).is_some()
    }

    pub fn is_refused(&self) -> bool {
        self.fault.is_some()
    }

    /// Gives the form's page the status and the audit line of its refusal.
    pub fn mark(&self, page: Response) -> Response {
        match &self.fault {
            Some(fault) => fault.problem.mark(page),
            None => page,
        }
    }
}

/// Converts a number field to JSON. Other text stays a string, for the API to refuse.
pub(super) fn number(text: Option<&str>) -> Value {
    text.map_or(Value::Null, |text| text.parse::<u64>().map_or(text.into(), Value::from))
}

/// Returns the lines of a field that are not blank, without surrounding spaces.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// Converts a field that lists hosts, with commas or spaces between them.
pub(super) fn hosts(text: Option<&str>) -> Option<Vec<&str>> {
    Some(text?.split([',', ' ']).filter(|it| !it.is_empty()).map(host).collect())
}

/// Returns the host of a field into which a domain's URL may have been pasted.
pub(super) fn host(text: &str) -> &str {
    show::bare(text).trim_end_matches('/')
}

/// Converts a URL field, and adds `https://` to a URL that was pasted without a scheme.
pub(super) fn url(text: Option<&str>) -> Option<String> {
    let text = text?;
    let start = text.split(['/', '?', '#']).next().unwrap_or_default();
    let (host, port) = start.split_once(':').unwrap_or((start, "0"));
    let is_bare = host.contains('.') && !start.contains(['@', ' ']) && port.parse::<u16>().is_ok();
    Some(if is_bare { format!("https://{text}") } else { text.to_owned() })
}

/// Returns the hidden field `shown`: hashes of the values that a form was opened with.
pub(super) fn fingerprints(fields: &Map<String, Value>) -> String {
    Vec::from_iter(fields.iter().map(|(name, value)| fingerprint(name, value))).join(" ")
}

fn fingerprint(name: &str, value: &Value) -> String {
    hex::encode(&digest(&SHA256, format!("{name}={value}").as_bytes()).as_ref()[..8])
}

/// Returns the fields that were edited and differ from `stored`. So an edit harms neither a value
/// that a form cannot show exactly, nor one that somebody else has changed meanwhile.
pub(super) fn changes(
    form: &Form,
    stored: &Map<String, Value>,
    mut sent: Map<String, Value>,
) -> Map<String, Value> {
    sent.retain(|name, value| {
        stored.get(name) != Some(value) && !form.get("shown").contains(&fingerprint(name, value))
    });
    sent
}

#[cfg(test)]
mod tests {
    use terse_api::FieldError;

    use super::*;

    #[test]
    fn a_refusal_goes_beside_its_field() {
        for (field, beside, message) in [
            ("alias", "alias", "This is wrong."),
            ("tags[0]", "tags", "Number 1 is wrong."),
            ("targets[2].url", "targets", "Number 3’s url is wrong."),
            ("link", "", "Link: is wrong."),
        ] {
            let mut form = Form::parse(b"alias=&tags=a&targets=b");
            form.refuse(FieldError::new(field, "is wrong"));
            assert_eq!(form.fault(beside), Some(message));
        }
    }

    #[test]
    fn only_a_bare_host_gets_a_scheme() {
        for bare in
            ["example.com", "example.com:8443/a?b=c:d", "www.example.com/?to=https://a.example"]
        {
            assert_eq!(url(Some(bare)), Some(format!("https://{bare}")));
        }
        for other in [
            "http://example.com",
            "javascript:a.b()",
            "me@example.com",
            "hello",
            "two words.",
            "/a.b",
        ] {
            assert_eq!(url(Some(other)).as_deref(), Some(other));
        }
    }
}
