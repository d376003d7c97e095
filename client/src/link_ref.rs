//! How calls name a link.

use terse_api::{Link, Report};

/// A `LinkRef` names a link. A bare code converts to one on the default domain, and a [`Link`]
/// converts to one on its own domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkRef<'a> {
    pub(crate) code: &'a str,
    pub(crate) domain: Option<&'a str>,
}

impl<'a> LinkRef<'a> {
    /// `domain` is a host, such as `go.example.com`, or `None` for the default domain.
    pub fn new(code: &'a str, domain: Option<&'a str>) -> LinkRef<'a> {
        LinkRef { code, domain }
    }

    pub fn code(self) -> &'a str {
        self.code
    }

    pub fn domain(self) -> Option<&'a str> {
        self.domain
    }
}

impl<'a> From<&'a str> for LinkRef<'a> {
    fn from(code: &'a str) -> LinkRef<'a> {
        LinkRef::new(code, None)
    }
}

impl<'a> From<&'a String> for LinkRef<'a> {
    fn from(code: &'a String) -> LinkRef<'a> {
        LinkRef::new(code, None)
    }
}

impl<'a> From<&'a Link> for LinkRef<'a> {
    fn from(link: &'a Link) -> LinkRef<'a> {
        LinkRef::new(&link.code, link.domain.as_deref())
    }
}

impl<'a> From<&'a Report> for LinkRef<'a> {
    fn from(report: &'a Report) -> LinkRef<'a> {
        LinkRef::new(&report.code, report.domain.as_deref())
    }
}
