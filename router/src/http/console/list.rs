//! The list of links.

use askama::Template;
use terse_api::{DEFAULT_PAGE, Domain, Link, LinkQuery, LinkState};

use super::{Answer, form::Form, layout::Layout, request::SignedInRequest, show};
use crate::service::ServiceError;

const FILTERS: [&str; 4] = ["q", "tag", "owner", "domain"];

#[derive(Template)]
#[template(path = "console/links.html")]
struct List<'a> {
    layout: &'a Layout,
    /// The filters.
    form: &'a Form,
    is_filtered: bool,
    /// Whether it lists deleted links.
    is_deleted: bool,
    cursor: &'a str,
    domains: Vec<Domain>,
    links: Vec<Link>,
    next: Option<String>,
}

impl List<'_> {
    /// The query string of this list with one field changed.
    fn with(&self, name: &str, value: &str) -> String {
        self.form.encode(&[(name, value)])
    }

    /// No list of all tags is kept, so those on this page are suggested.
    fn tags(&self) -> std::collections::BTreeSet<&str> {
        self.links.iter().flat_map(|link| &link.tags).map(String::as_str).collect()
    }
}

pub(super) fn selection(query: &Form) -> LinkQuery {
    let [q, tag, owner, domain] = FILTERS.map(|name| query.owned(name));
    LinkQuery { q, tag, owner, domain, ..LinkQuery::default() }
}

pub(super) async fn page(mut call: SignedInRequest<'_>) -> Answer {
    let query = call.query();
    FILTERS.iter().for_each(|name| call.form.add(name, query.get(name)));
    let is_deleted = query.is("state", LinkState::Deleted.as_str());
    let state = is_deleted.then_some(LinkState::Deleted);
    call.form.add("state", state.map_or("", LinkState::as_str));
    let _permit = call.memory().for_page(&call.service, DEFAULT_PAGE).await?;
    let selection = LinkQuery { state, cursor: query.owned("cursor"), ..selection(query) };
    let (links, next) = match call.service.list_links(selection).await {
        Ok(page) => (page.links, page.next),
        Err(error @ ServiceError::Field(_)) => {
            call.form.refuse(error);
            (Vec::new(), None)
        }
        Err(error) => return Err(error.into()),
    };
    let is_filtered = FILTERS.iter().any(|name| query.has(name));
    let (cursor, domains) = (query.get("cursor"), call.service.offered_domains(false)?);
    let (layout, form) = (&call.layout, &call.form);
    call.show(&List { layout, form, is_filtered, is_deleted, cursor, domains, links, next })
}
