//! A row as links.

use jiff::tz::TimeZone;
use terse_model::api::{DEFAULT_DOMAIN, PortableLink};

use crate::{
    DateOrder, Field, Landing, Row, Sheet,
    cell::{self, Cause, Status, date, formula},
    error::quoted,
    landing,
    read::trim,
    sheet::Source,
};

/// More back-halves than any Bitly link has.
const MAX_LINKS: usize = 32;

/// What tells a link from the others of its file.
pub(crate) struct Name {
    pub code: Option<String>,
    pub domain: Option<String>,
    /// The host that it had, if that is not ours.
    pub moved_from: Option<String>,
}

pub(crate) struct Cells<'a> {
    pub sheet: &'a Sheet,
    pub landing: &'a Landing,
    pub row: &'a Row,
}

impl Cells<'_> {
    pub fn text(&self, field: Field) -> Option<&str> {
        let Sheet { source, columns, .. } = self.sheet;
        let cell = self.row.cells.get(columns.place(field)?)?;
        let text = if field == Field::Password { cell } else { trim(cell) };
        let Source::Delimited(..) = source else { return Some(text).filter(|it| !it.is_empty()) };
        // NULL is a fine code, and a database never lacks one.
        let is_null = text == "\\N" || (text == "NULL" && field != Field::Code);
        Some(formula::unguarded(text)).filter(|it| !it.is_empty() && (columns.is_own || !is_null))
    }

    fn value<T>(
        &self,
        field: Field,
        read: impl FnOnce(&str) -> Result<T, Cause>,
    ) -> Result<Option<T>, String> {
        let text = self.text(field).filter(|text| !cell::is_absent(text));
        text.map(|text| read(text).map_err(|cause| self.fault(field, text, cause))).transpose()
    }

    fn fault(&self, field: Field, text: &str, cause: Cause) -> String {
        let column = self.sheet.columns.place(field).map_or("", |it| &self.sheet.names[it]);
        format!("{column}: {} {cause}", quoted(text))
    }

    pub fn owner(&self) -> Option<&str> {
        let named = self.text(Field::Owner).filter(|_| self.landing.reads_owners);
        self.landing.owner.as_deref().or(named)
    }

    pub fn tags(&self) -> Vec<String> {
        self.text(Field::Tags).map(cell::list).unwrap_or_default()
    }

    /// One for each of the row's links.
    pub fn names(&self) -> Result<Vec<Name>, String> {
        let split = |field, text: &str| {
            let parts =
                self.landing.split(text).filter(|_| text.contains('.') || text.contains("://"));
            match (parts, text.trim_matches('/')) {
                (Some((host, code)), _) => Ok((Some(host), code)),
                (None, code)
                    if !code.is_empty()
                        && !code.contains('/')
                        && (field == Field::Code || !code.contains('.')) =>
                {
                    Ok((None, landing::decoded(code)))
                }
                _ if field == Field::Code => Ok((None, text.to_owned())),
                _ => Err(self.fault(field, text, "is not a short link with a code")),
            }
        };
        let code = self.text(Field::Code).map(as_text);
        let code = code.map(|code| match code.trim_matches('/') {
            plain if !plain.is_empty() && !plain.contains('/') => {
                Ok((None, landing::decoded(plain)))
            }
            _ => split(Field::Code, code),
        });
        let short = self.text(Field::ShortUrl).map(|text| split(Field::ShortUrl, text));
        let first = match (code.transpose()?, short) {
            // A spreadsheet has made a number of the code, but cannot have of the short link.
            (Some((_, code)), Some(Ok(short))) if is_number(&code) && is_number(&short.1) => {
                Some(short)
            }
            // The short link is what was printed. In an export of ours it is only a copy.
            (Some((_, code)), Some(Ok((_, printed))))
                if !self.sheet.columns.is_own
                    && printed != code
                    && !printed.ends_with(&format!("/{code}")) =>
            {
                let cause = "is not the short link's code; mend it, or give --map code=";
                return Err(self.fault(Field::Code, &code, cause));
            }
            (Some((host, code)), short) => Some((host.or(short.and_then(|it| it.ok()?.0)), code)),
            (None, short) => short.transpose()?,
        };
        let mut found = Vec::from_iter(first);
        for text in self.text(Field::CustomUrls).map(cell::list).unwrap_or_default() {
            found.push(split(Field::CustomUrls, &text)?);
        }
        if found.len() > MAX_LINKS {
            return Err(format!("the row has over {MAX_LINKS} short links"));
        }

        let stated =
            self.text(Field::Domain).filter(|it| *it != DEFAULT_DOMAIN).and_then(landing::host);
        let name = |host: Option<String>, code| {
            let host = host.or_else(|| stated.clone());
            let (domain, moves) = self.landing.domain_for(host.as_deref());
            Name { code, domain, moved_from: host.filter(|_| moves) }
        };
        if found.is_empty() {
            return Ok(vec![name(None, None)]);
        }
        // It outranks the short link, which whoever changed it may have left alone. But a host that
        // is not ours may be the destination's.
        let outranks = stated.is_some()
            && (self.sheet.columns.is_own || !self.landing.domain_for(stated.as_deref()).1);
        let mut names: Vec<Name> = Vec::with_capacity(found.len());
        for (place, (host, code)) in found.into_iter().enumerate() {
            let next = name(host.filter(|_| place > 0 || !outranks), Some(code));
            if !names.iter().any(|it| it.code == next.code && it.domain == next.domain) {
                names.push(next);
            }
        }
        Ok(names)
    }

    /// All but its name. `orders` are those of [`Field::DATES`].
    pub fn link(&self, orders: [DateOrder; 4]) -> Result<PortableLink, String> {
        let zone = self.sheet.reading.zone.clone().unwrap_or(TimeZone::UTC);
        let time = |place: usize| {
            self.value(Field::DATES[place], |it| date::read(it, orders[place], &zone))
                .map(Option::flatten)
        };
        let (flag, count) = (|it| self.value(it, cell::flag), |it| self.value(it, cell::count));
        let text = |field| self.text(field).map(String::from);
        let status = self.value(Field::Status, Status::parse)?;
        let is_off = [
            flag(Field::Disabled)?,
            flag(Field::Active)?.map(|it| !it),
            status.map(|it| it == Status::Disabled),
        ];
        let redirect = |text: &str| text.parse().map_err(|_| "is not 301, 302, 307 or 308");
        let mut link = PortableLink {
            owner: self.owner().map(String::from),
            title: text(Field::Title),
            tags: self.tags(),
            created_at: time(0)?,
            updated_at: time(1)?,
            starts_at: time(2)?,
            expires_at: time(3)?,
            clicks: count(Field::Clicks)?,
            disabled: is_off.into_iter().flatten().max(),
            blocked: flag(Field::Blocked)?.max((status == Some(Status::Blocked)).then_some(true)),
            is_alias: flag(Field::IsAlias)?,
            max_visits: count(Field::MaxVisits)?,
            visits_used: count(Field::VisitsUsed)?,
            protected: flag(Field::Protected)?,
            password_hash: text(Field::PasswordHash),
            redirect: self.value(Field::Redirect, redirect)?,
            forward_query: flag(Field::ForwardQuery)?,
            fallback_url: text(Field::FallbackUrl),
            targets: self.value(Field::Targets, cell::targets)?.unwrap_or_default(),
            ..PortableLink::new(self.text(Field::Url).ok_or("the row has no destination")?)
        };
        if link.url.contains('\u{fffd}') {
            return Err(self.fault(
                Field::Url,
                &link.url,
                "has a character that was lost in saving",
            ));
        }
        // Other shorteners count clicks against the limit, and a link that was used up stays so.
        if !self.sheet.columns.is_own && link.visits_used.is_none() {
            link.visits_used =
                link.max_visits.zip(link.clicks).map(|(limit, used)| limit.min(used));
        }
        match self.text(Field::Password) {
            None => {}
            Some(text) if text.trim().is_empty() || text.eq_ignore_ascii_case("false") => {}
            Some(text) if stands_for_password(text) => link.protected = Some(true),
            Some(text) => link.password = Some(text.to_owned()),
        }
        Ok(link)
    }
}

/// Without what people add to make a spreadsheet keep `007` as it is.
fn as_text(code: &str) -> &str {
    let formula = code.strip_prefix("=\"").and_then(|it| it.strip_suffix('"'));
    formula.or(code.strip_prefix('\'')).unwrap_or(code)
}

fn is_number(code: &str) -> bool {
    code.ends_with(|c: char| c.is_ascii_digit()) && code.replace(',', ".").parse::<f64>().is_ok()
}

/// It says only that there is one.
fn stands_for_password(text: &str) -> bool {
    text.eq_ignore_ascii_case("true")
        || text.chars().all(|c| matches!(c, '*' | '•'))
        || ["$2a$", "$2b$", "$2y$", "$argon2"].iter().any(|hash| text.starts_with(hash))
}
