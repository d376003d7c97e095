//! Reads query strings.

use std::{fmt::Display, str::FromStr};

use terse_api::FieldError;

use crate::service::Paging;

/// Returns the value of each of `names`. Any other parameter is refused, because ignoring a
/// misspelt `domain` or `tag` would act on the wrong links.
pub(super) fn read<const N: usize>(
    query: &str,
    names: [&str; N],
) -> Result<[Option<String>; N], FieldError> {
    let mut values = [const { None }; N];
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let known = names.iter().position(|known| *known == name);
        let index = known.ok_or_else(|| FieldError::new(&name, "unknown query parameter"))?;
        if values[index].replace(value.into_owned()).is_some() {
            return Err(FieldError::new(&name, "is given more than once"));
        }
    }
    Ok(values)
}

/// Parses a whole number. An overflow gives the largest, for the caller's limit to refuse.
pub(super) fn number(name: &str, value: Option<String>) -> Result<Option<usize>, FieldError> {
    let Some(digits) = value else { return Ok(None) };
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(FieldError::new(name, "must be a whole number"));
    }
    Ok(Some(digits.parse().unwrap_or(usize::MAX)))
}

pub(super) fn parsed<T: FromStr<Err: Display>>(
    name: &str,
    value: Option<String>,
) -> Result<Option<T>, FieldError> {
    value.map(|it| it.parse().map_err(|cause| FieldError::new(name, cause))).transpose()
}

pub(super) fn flag(name: &str, value: Option<String>) -> Result<bool, FieldError> {
    value.map_or(Ok(false), |it| {
        it.parse().map_err(|_| FieldError::new(name, "must be true or false"))
    })
}

/// Parses `limit` and `cursor`. An empty cursor, as a form or a loop sends it, is the start.
pub(super) fn paging([limit, cursor]: [Option<String>; 2]) -> Result<Paging, FieldError> {
    Ok(Paging { limit: number("limit", limit)?, cursor: cursor.filter(|it| !it.is_empty()) })
}

/// Merges the domain in a request's query into that of its body. If both are set, they must agree.
pub(super) fn join_domain(
    in_body: &mut Option<String>,
    in_query: &Option<String>,
) -> Result<(), FieldError> {
    let Some(domain) = in_query else { return Ok(()) };
    if !in_body.get_or_insert_with(|| domain.clone()).eq_ignore_ascii_case(domain) {
        return Err(FieldError::new("domain", "is not the same in the query and in the body"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_decoded_and_unknown_and_repeated_parameters_are_named() {
        let read = |query| read(query, ["tag", "q"]).map_err(|error| error.to_string());
        assert_eq!(read("q=caf%C3%A9+au%2B&"), Ok([None, Some("café au+".into())]));
        assert_eq!(read("tags=a"), Err("tags: unknown query parameter".into()));
        assert_eq!(read("tag=a&t%61g=a"), Err("tag: is given more than once".into()));
    }
}
