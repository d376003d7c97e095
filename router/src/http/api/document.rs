//! The OpenAPI document.
//!
//! A route describes only what is its own. What follows from its [`Action`], such as who may call
//! it and how it can be refused, is added here from the same tables that the router obeys.

#![expect(dead_code, reason = "the structs of parameters only describe them")]

use axum::{extract::State, response::IntoResponse};
use http::header;
use terse_api::{self as api, Period};
use utoipa::{
    IntoParams, PartialSchema, ToSchema,
    openapi::{
        Content, Header, Info, OpenApi, Ref, RefOr, Response, Schema, Server,
        path::Operation,
        schema::AdditionalProperties,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

use super::{
    Api,
    call::{JSON, max_body},
};
use crate::{
    http::problem::PROBLEM_JSON,
    service::{Action, Permission},
};

const SCHEME: &str = "key";

/// Describe the API
#[utoipa::path(
    get, path = "/api/v1/openapi.json", tag = "description", operation_id = "read_openapi",
    responses((status = 200, description = "This document", body = Object)),
)]
pub(super) async fn serve(State(api): Api) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, JSON)], api.document.clone())
}

pub(super) fn complete(mut document: OpenApi, base_path: &str, anonymous: bool) -> OpenApi {
    document.info = Info::new("Terse", env!("CARGO_PKG_VERSION"));
    document.info.description = Some("The API of Terse, a URL shortener.".to_owned());
    document.servers = Some(vec![Server::new(if base_path.is_empty() { "/" } else { base_path })]);
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(SCHEME, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert(api::Problem::name().into(), api::Problem::schema());
    // The client parses responses with this type too, so it cannot have `deny_unknown_fields`.
    if let Some(RefOr::T(Schema::Object(target))) = components.schemas.get_mut("NewTarget") {
        target.additional_properties = Some(AdditionalProperties::FreeForm(false).into());
    }
    for path in document.paths.paths.values_mut() {
        let operations =
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            if let Some(action) = operation.operation_id.as_deref().and_then(Action::named) {
                add_guards(operation, action, anonymous);
            }
            add_status(operation, 503, "The cluster is out of reach, or overloaded");
            describe_problems(operation);
        }
    }
    document
}

fn add_guards(operation: &mut Operation, action: Action, anonymous: bool) {
    let with_key = SecurityRequirement::new(SCHEME, [""; 0]);
    let without =
        action.permission().is_met_without_key(anonymous).then(SecurityRequirement::default);
    operation.security = Some([with_key].into_iter().chain(without).collect());
    add_status(operation, 401, "The key is missing, unknown, revoked or expired");
    let forbidden = match action.permission() {
        Permission::Nothing | Permission::AnyKey => {
            "The owner is disabled, or the caller may not ask for this"
        }
        Permission::Admin => "The key is not an admin's",
        Permission::Manager => "The key is not a manager's or an admin's, or may not ask for this",
        Permission::Editor | Permission::EditorOrAnonymous => {
            "The key is a viewer's, or the caller may not ask for this, as when over its quota"
        }
    };
    add_status(operation, 403, forbidden);
    add_status(operation, 422, "A field or parameter is bad or unknown; `detail` names it");
    add_status(operation, 429, "The caller is over a rate limit");
    if let Some(limit) = max_body(action) {
        add_status(operation, 400, "The body is not JSON");
        add_status(operation, 408, "The body came too slowly");
        add_status(operation, 413, &format!("The body is over {limit} bytes, or lists too much"));
    }
}

fn add_status(operation: &mut Operation, status: u16, description: &str) {
    let responses = &mut operation.responses.responses;
    responses.entry(status.to_string()).or_insert_with(|| Response::new(description).into());
}

fn describe_problems(operation: &mut Operation) {
    for (status, response) in &mut operation.responses.responses {
        let RefOr::T(response) = response else { continue };
        if status.starts_with(['4', '5']) {
            let problem = Content::new(Some(Ref::from_schema_name(api::Problem::name())));
            response.content.insert(PROBLEM_JSON.to_owned(), problem.into());
        }
        if matches!(status.as_str(), "429" | "503") {
            response.headers.insert("Retry-After".to_owned(), Header::new(u32::schema()).into());
        }
    }
}

// The parameters that several routes share. They only describe: `query` and `headers` read them.

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct OfLink {
    /// A generated code or an alias.
    code: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct OfDomain {
    /// Its present or a former host, or `default`.
    #[param(example = "default")]
    host: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OnDomain {
    /// The host of a short domain.
    #[param(nullable = false, example = "default")]
    domain: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paged {
    #[param(nullable = false, minimum = 1, maximum = 1000, default = 50)]
    limit: Option<u32>,
    /// The `next` of the page before.
    #[param(nullable = false)]
    cursor: Option<String>,
}

impl Paged {
    pub const NAMES: [&str; 2] = ["limit", "cursor"];
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(super) struct IdempotencyKey {
    /// For 24 hours, the same request with the same key makes nothing more. Another request is a 422.
    #[param(rename = "Idempotency-Key", nullable = false, pattern = "^[!-~]{1,255}$")]
    key: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(super) struct IfMatch {
    /// The link's ETag, as it was read.
    #[param(rename = "If-Match", nullable = false)]
    tag: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Spanned {
    /// An RFC 3339 time or a date, rounded down to an hour or a UTC day. Without it, all time.
    #[param(nullable = false, example = "2030-01-01")]
    from: Option<String>,
    /// A time, which is rounded up, or a date, whose day is included.
    #[param(nullable = false, example = "2030-01-31")]
    to: Option<String>,
    /// `day` unless given. With `hour`, `from` may be at most 100 days before the end, and
    /// `visitors` and the lists are of the whole days touched.
    #[param(inline, nullable = false)]
    by: Option<Period>,
    /// The most names in each top list, besides `other`.
    #[param(nullable = false, minimum = 1, maximum = 1000, default = 10)]
    limit: Option<u32>,
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn references<'a>(json: &'a Value, found: &mut Vec<&'a str>) {
        found.extend(json["$ref"].as_str());
        let fields = json.as_object().into_iter().flat_map(|fields| fields.values());
        let items = json.as_array().into_iter().flatten();
        fields.chain(items).for_each(|inner| references(inner, found));
    }

    #[test]
    fn every_reference_leads_somewhere() {
        let document = complete(super::super::described().into_openapi(), "", false);
        let (document, mut found) = (serde_json::to_value(document).unwrap(), Vec::new());
        references(&document, &mut found);
        assert!(found.contains(&"#/components/schemas/NewTarget"));
        for reference in found {
            assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
        }
    }
}
