//! The API's reference, made from its OpenAPI document.

use std::sync::OnceLock;

use askama::Template;
use serde_json::{Value, json};

use super::{
    Answer,
    layout::{self, Layout},
    request::ConsoleRequest,
};
use crate::{
    config::Settings,
    http::api,
    service::{Action, Permission},
};

/// The API's operations and objects, arranged for the reference page.
pub(super) struct Reference {
    groups: Vec<(String, Vec<Operation>)>,
    objects: Vec<Object>,
}

struct Operation {
    id: String,
    method: String,
    path: String,
    summary: String,
    description: String,
    who: &'static str,
    parameters: Vec<Property>,
    body: Option<Kind>,
    body_fields: Vec<Property>,
    responses: Vec<(String, String, Option<Kind>)>,
}

struct Object {
    name: String,
    description: String,
    /// The object's type, which is shown if it has no fields of its own.
    kind: Kind,
    fields: Vec<Property>,
}

struct Property {
    name: String,
    kind: Kind,
    /// Where a parameter goes, and whether it is required.
    notes: Vec<String>,
    description: String,
}

/// A type in words. A part with a `true` is the name of an object.
struct Kind(Vec<(String, bool)>);

#[derive(Template)]
#[template(path = "console/reference.html")]
struct Page<'a> {
    layout: &'a Layout,
    reference: &'a Reference,
    origin: String,
}

pub(super) fn page(request: &ConsoleRequest<'_>, cached: &OnceLock<Reference>) -> Answer {
    let reservation = request.worker.memory.for_keyless_call()?;
    let settings = &request.worker.settings;
    let reference = cached.get_or_init(|| Reference::of(settings));
    let is_https = settings.ports.tls(settings.ports.of_api()).is_some()
        || settings
            .base_url
            .as_ref()
            .is_some_and(|it| it.host() == request.host() && it.to_string().starts_with("https:"));
    let origin = format!("http{}://{}", if is_https { "s" } else { "" }, request.host());
    let html = layout::render(&Page { layout: &request.layout(), reference, origin });
    Ok(layout::respond(reservation.keep_for(html.into_bytes())?))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn named(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.rsplit('/').next()
}

impl Reference {
    fn of(settings: &Settings) -> Self {
        let document = json!(api::document(settings));
        let schemas = &document["components"]["schemas"];
        let mut groups = Vec::<(String, Vec<Operation>)>::new();
        for (path, methods) in members(&document["paths"]) {
            for (method, operation) in members(methods) {
                let tag = text(&operation["tags"][0]);
                let place = groups.iter().position(|(name, _)| *name == tag).unwrap_or_else(|| {
                    groups.push((tag, Vec::new()));
                    groups.len() - 1
                });
                let operation = Operation::of(path, method, operation, schemas, settings.anonymous);
                groups[place].1.push(operation);
            }
        }
        // The table of actions has the order in which a link is created, used and deleted.
        let rank = |it: &Operation| Action::named(&it.id).map_or(usize::MAX, |it| it as usize);
        groups.iter_mut().for_each(|(_, operations)| operations.sort_by_key(rank));
        groups.sort_by_key(|(_, operations)| operations.first().map(rank));
        let object = |(name, schema): (&String, &Value)| Object {
            name: name.clone(),
            description: text(&schema["description"]),
            kind: Kind::of(schema),
            fields: fields(schema, schemas),
        };
        Self { groups, objects: members(schemas).map(object).collect() }
    }
}

impl Operation {
    fn of(path: &str, method: &str, operation: &Value, schemas: &Value, anonymous: bool) -> Self {
        let id = text(&operation["operationId"]);
        let who = match Action::named(&id).map_or(Permission::Nothing, Action::permission) {
            permission if permission.is_met_without_key(anonymous) => "No key needed",
            Permission::Admin => "Admins",
            Permission::Editor | Permission::EditorOrAnonymous => "Editors, managers and admins",
            Permission::Manager => "Managers and admins",
            Permission::Nothing | Permission::AnyKey => "Any key",
        };
        let parameter = |it: &Value| {
            let mut property =
                Property::of(&text(&it["name"]), &it["schema"], it["required"] == true);
            property.notes.insert(0, format!("in the {}", text(&it["in"])));
            Property { description: text(&it["description"]), ..property }
        };
        let json_of = |it: &'_ Value| {
            Some(it["content"]["application/json"]["schema"].clone()).filter(Value::is_object)
        };
        let response = |(status, it): (&String, &Value)| {
            (status.clone(), text(&it["description"]), json_of(it).as_ref().map(Kind::of))
        };
        let body = json_of(&operation["requestBody"]);
        Self {
            method: method.to_uppercase(),
            path: path.to_owned(),
            summary: text(&operation["summary"]),
            description: text(&operation["description"]),
            parameters: items(&operation["parameters"]).map(parameter).collect(),
            body_fields: body.iter().flat_map(|body| fields(body, schemas)).collect(),
            body: body.as_ref().map(Kind::of),
            responses: members(&operation["responses"]).map(response).collect(),
            id,
            who,
        }
    }
}

/// Lists a schema's fields, the required ones first.
fn fields(schema: &Value, schemas: &Value) -> Vec<Property> {
    let schema = named(schema).map_or(schema, |name| &schemas[name]);
    let is_required = |name: &str| items(&schema["required"]).any(|it| it == name);
    let own =
        members(&schema["properties"]).map(|(name, it)| Property::of(name, it, is_required(name)));
    let mut all =
        Vec::from_iter(items(&schema["allOf"]).flat_map(|part| fields(part, schemas)).chain(own));
    all.sort_by_key(|it| it.notes.first().is_none_or(|note| note != "required"));
    all
}

impl Property {
    fn of(name: &str, schema: &Value, is_required: bool) -> Self {
        let limits = [
            ("minimum", "at least"),
            ("maximum", "at most"),
            ("maxItems", "at most"),
            ("maxLength", "at most"),
            ("default", "by default"),
        ];
        let limits =
            limits.into_iter().filter(|(key, _)| !schema[key].is_null() && schema[key] != 0);
        let limits = limits.map(|(key, words)| format!("{words} {}", schema[key]));
        let notes = is_required.then(|| "required".to_owned()).into_iter().chain(limits).collect();
        let described = [schema]
            .into_iter()
            .chain(items(&schema["oneOf"]))
            .find(|it| it["description"].is_string());
        let description = described.map(|it| text(&it["description"])).unwrap_or_default();
        Self { name: name.to_owned(), kind: Kind::of(schema), notes, description }
    }
}

impl Kind {
    fn of(schema: &Value) -> Self {
        let word = |text: &str| Kind(vec![(text.to_owned(), false)]);
        if let Some(name) = named(schema) {
            return Kind(vec![(name.to_owned(), true)]);
        }
        let of_type = |name: &Value| match name.as_str().unwrap_or_default() {
            "array" => Kind([word("list of ").0, Kind::of(&schema["items"]).0].concat()),
            "string" if schema["format"] == "date-time" => word("time"),
            "object" if schema["properties"].is_object() => {
                let member =
                    |(name, it)| Kind([word(&format!("{name}: ")).0, Kind::of(it).0].concat());
                let members = Kind::joined(members(&schema["properties"]).map(member), ", ");
                Kind([word("{").0, members.0, word("}").0].concat())
            }
            name => word(name),
        };
        let choices: Vec<_> = match schema {
            _ if schema["enum"].is_array() => {
                items(&schema["enum"]).map(|it| word(&it.to_string())).collect()
            }
            _ if schema["type"].is_string() => vec![of_type(&schema["type"])],
            _ => {
                let others = items(&schema["oneOf"]).chain(items(&schema["anyOf"])).map(Kind::of);
                items(&schema["type"]).map(of_type).chain(others).collect()
            }
        };
        Kind::joined(choices.into_iter(), " or ")
    }

    fn joined(kinds: impl Iterator<Item = Kind>, between: &str) -> Self {
        Kind(Vec::from_iter(kinds.map(|kind| kind.0)).join(&(between.to_owned(), false)))
    }
}
