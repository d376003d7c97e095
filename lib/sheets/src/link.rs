//! Converts a row into a link, by the conventions of the shortener that wrote it.

mod name;

use jiff::tz::TimeZone;
use terse_api::PortableLink;

pub(crate) use self::name::LinkName;
use crate::{
    DateOrder, Field, ImportTarget, Product, Row, Sheet,
    cell::{self, Cause, Status, date, formula},
    error::quoted,
    product::HOME_KEY,
    read::{rich::UNCALCULATED, trim},
    sheet::Source,
};

/// One row, with its cells accessible by [`Field`].
pub(crate) struct RowFields<'a> {
    pub sheet: &'a Sheet,
    pub import_target: &'a ImportTarget,
    pub row: &'a Row,
}

impl RowFields<'_> {
    pub fn text(&self, field: Field) -> Option<&str> {
        let Sheet { source, columns, .. } = self.sheet;
        let cell = self.row.cells.get(columns.index(field)?)?;
        let text = if field == Field::Password { cell } else { trim(cell) };
        let Source::Delimited(..) = source else { return Some(text).filter(|it| !it.is_empty()) };
        // NULL is a valid code, and a database dump never has a link without one.
        let is_null = text == "\\N" || (text == "NULL" && field != Field::Code);
        Some(formula::unguarded(text))
            .filter(|it| !it.is_empty() && (columns.is_terse_export || !is_null))
    }

    fn value<T>(
        &self,
        field: Field,
        read: impl FnOnce(&str) -> Result<T, Cause>,
    ) -> Result<Option<T>, String> {
        let text = self.text(field).filter(|text| !cell::is_absent(text));
        text.map(|text| read(text).map_err(|cause| self.error(field, text, cause))).transpose()
    }

    fn error(&self, field: Field, text: &str, cause: Cause) -> String {
        let column = self.sheet.columns.index(field).map_or("", |it| &self.sheet.names[it]);
        format!("{column}: {} {cause}", quoted(text))
    }

    pub fn owner(&self) -> Option<&str> {
        let named = self.text(Field::Owner).filter(|_| self.import_target.reads_owners);
        self.import_target.owner.as_deref().or(named)
    }

    pub fn tags(&self) -> Vec<String> {
        self.text(Field::Tags).map(cell::list).unwrap_or_default()
    }

    /// Returns the link without its code and domain. `orders` are those of [`Field::DATES`].
    pub fn link(&self, orders: [DateOrder; 4]) -> Result<PortableLink, String> {
        if let Some(field) = Field::ALL.iter().find(|it| self.text(**it) == Some(UNCALCULATED)) {
            let cause =
                "is a formula without a result; open the workbook in a spreadsheet and save it";
            return Err(self.error(*field, UNCALCULATED, cause));
        }
        let zone = self.sheet.read_options.zone.clone().unwrap_or(TimeZone::UTC);
        let time = |index: usize| {
            self.value(Field::DATES[index], |it| date::read(it, orders[index], &zone))
                .map(Option::flatten)
        };
        let (flag, count) = (|it| self.value(it, cell::flag), |it| self.value(it, cell::count));
        let text = |field| self.text(field).map(String::from);
        let status = self.value(Field::Status, Status::parse)?;
        // Only whether there is a date matters, so its day and month may come in either order.
        let any_date = |text: &str| {
            date::read(text, DateOrder::Dmy, &zone)
                .or_else(|_| date::read(text, DateOrder::Mdy, &zone))
        };
        let is_off = [
            self.value(Field::DisabledAt, any_date)?.flatten().map(|_| true),
            flag(Field::Disabled)?,
            flag(Field::Active)?.map(|it| !it),
            status.map(|it| it == Status::Disabled),
        ];
        let redirect = |text: &str| text.parse().map_err(|_| "is not 301, 302, 307 or 308");
        let mut link = PortableLink {
            short_url: text(Field::ShortUrl).filter(|_| self.describes_whole_link()),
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
            forward_path: flag(Field::ForwardPath)?,
            fallback_url: text(Field::FallbackUrl),
            targets: self.value(Field::Targets, cell::targets)?.unwrap_or_default(),
            ..PortableLink::new(self.text(Field::Url).ok_or("the row has no destination")?)
        };
        if link.url.contains('\u{fffd}') {
            let cause = "has a character that was lost in saving";
            return Err(self.error(Field::Url, &link.url, cause));
        }
        // Other shorteners count clicks against the limit, and a link that was used up stays so.
        if !self.sheet.columns.is_terse_export && link.visits_used.is_none() {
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

    /// Whether the row is from an export in which an unset field is known to be unset. Only then is
    /// its short URL passed on, by which a router [knows](PortableLink::is_exported) such a row.
    fn describes_whole_link(&self) -> bool {
        use Field::*;
        let Sheet { columns, read_options, .. } = self.sheet;
        let may_be_unset = [
            Title,
            Tags,
            Blocked,
            StartsAt,
            ExpiresAt,
            MaxVisits,
            Protected,
            ForwardQuery,
            FallbackUrl,
            Targets,
        ];
        let has_all = || may_be_unset.iter().all(|field| columns.index(*field).is_some());
        columns.is_terse_export
            && read_options.map.is_empty()
            && (self.sheet.is_json() || has_all())
    }

    /// Whether the row is not meant to hold a link: it is blank, a comment in a list, or the header
    /// of a concatenated file.
    pub fn is_filler(&self) -> bool {
        let RowFields { sheet, row, .. } = self;
        let is_header = |header: &Row| row.json.is_none() && header.filled().eq(row.filled());
        row.is_blank()
            || (sheet.names.len() == 1 && row.cell(0).starts_with("# "))
            || sheet.header.as_ref().is_some_and(is_header)
            // Dub lists a home page for each domain, whether or not it leads anywhere.
            || (self.is_dub_home() && self.text(Field::Url).is_none())
    }

    fn is_dub_home(&self) -> bool {
        self.sheet.product() == Some(Product::Dub) && self.text(Field::Code) == Some(HOME_KEY)
    }

    /// Makes `link` behave as in its old shortener. Returns a sentence for each lost behaviour.
    pub fn apply_origin(&self, link: &mut PortableLink) -> Result<Vec<String>, String> {
        let Some(product) = self.sheet.product() else { return Ok(Vec::new()) };
        let mut losses = Vec::new();
        if product.forwards_query() && !self.sheet.read_options.maps(Field::ForwardQuery) {
            link.forward_query.get_or_insert(true);
        }
        // Targets that the user has written take the place of the rules.
        if let Some(columns) = self.sheet.rules.as_ref().filter(|_| link.targets.is_empty()) {
            let rules = columns.read(self.row)?;
            (link.targets, losses) = (rules.targets, rules.losses);
        }
        if product == Product::Dub {
            // Dub gives the password itself, even one that reads "false" or "****".
            if let Some(password) = self.text(Field::Password).filter(|_| self.sheet.is_json()) {
                link.password = Some(password.to_owned());
            }
            // Here a fallback is also where a disabled link leads.
            if link.disabled == Some(true) && link.fallback_url.take().is_some() {
                losses.push("is disabled, so its URL for after expiry is left out".into());
            }
        }
        let name = || self.sheet.link_name(self.row).unwrap_or_else(|| self.sheet.label(self.row));
        Ok(losses.into_iter().map(|loss| format!("{} {loss}", name())).collect())
    }
}

/// Whether `text` only shows that there is a password: a flag, a mask or a hash.
fn stands_for_password(text: &str) -> bool {
    text.eq_ignore_ascii_case("true")
        || text.chars().all(|c| matches!(c, '*' | '•'))
        || ["$2a$", "$2b$", "$2y$", "$argon2"].iter().any(|hash| text.starts_with(hash))
}
