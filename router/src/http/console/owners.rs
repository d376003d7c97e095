//! Owners: the list of all for an admin, and the page of one with its settings.

use askama::Template;
use serde_json::{Map, Value};
use terse_api::{DEFAULT_PAGE, NewOwner, Owner, OwnerPage, OwnerPatch, OwnerQuery, Role};

use super::{
    Answer,
    form::{self, Form},
    layout::Layout,
    request::SignedInRequest,
    show,
};
use crate::service::Action;

/// The form's fields that list groups. A group that is in several has the last of its roles.
const GROUPS: [(&str, Role); 3] =
    [("viewers", Role::Viewer), ("editors", Role::Editor), ("managers", Role::Manager)];

#[derive(Template)]
#[template(path = "console/owners.html")]
struct Owners<'a> {
    layout: &'a Layout,
    form: &'a Form,
    query: &'a Form,
    page: OwnerPage,
}

#[derive(Template)]
#[template(path = "console/owner.html")]
struct Edit<'a> {
    layout: &'a Layout,
    form: &'a Form,
    owner: &'a Owner,
}

fn form_of(owner: &Owner) -> Form {
    let mut form = Form::default();
    form.add("disabled", if owner.disabled { "on" } else { "" });
    form.add_optional("max_links", owner.max_links);
    form.add_optional("time_zone", owner.time_zone.as_ref());
    for (field, role) in GROUPS {
        let groups = owner.groups.iter().filter(|(_, it)| **it == role).map(|(name, _)| &**name);
        form.add(field, Vec::from_iter(groups).join("\n"));
    }
    form.add("shown", form::fingerprints(&fields(&form)));
    form
}

fn fields(form: &Form) -> Map<String, Value> {
    let groups = GROUPS.into_iter().flat_map(|(field, role)| {
        form::lines(form.get(field)).map(move |name| (name.to_owned(), Value::from(role.as_str())))
    });
    let fields = [
        ("disabled", form.has("disabled").into()),
        ("max_links", form::number(form.filled("max_links"))),
        ("time_zone", form.filled("time_zone").into()),
        ("groups", Map::from_iter(groups).into()),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(super) async fn page(call: SignedInRequest<'_>) -> Answer {
    if let Some(me) = call.layout.me.as_ref().filter(|me| me.role != Role::Admin) {
        return Ok(call.go_to(&show::owner_path(&me.owner, "")));
    }
    let (query, _permit) =
        (call.query(), call.memory().for_page(&call.service, DEFAULT_PAGE).await?);
    let wanted =
        OwnerQuery { q: query.owned("q"), cursor: query.owned("cursor"), ..OwnerQuery::default() };
    let page = call.service.list_owners(wanted).await?;
    call.show(&Owners { layout: &call.layout, form: &call.form, query, page })
}

pub(super) async fn create(mut call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::CreateOwner)?;
    let mut new = fields(&call.form);
    new.remove("disabled");
    new.insert("name".into(), call.form.get("name").trim().into());
    match async { call.service.create_owner(NewOwner::from_json(new.into())?).await }.await {
        Ok(owner) => Ok(call.go_to(&show::owner_path(&owner.name, "?done=added"))),
        Err(error) => {
            call.form.refuse(error);
            page(call).await
        }
    }
}

pub(super) async fn edit_page(call: SignedInRequest<'_>, name: &str) -> Answer {
    let _permit = call.memory().for_owner(call.service.owner()).await?;
    let owner = &call.service.read_owner(name).await?;
    call.show(&Edit { layout: &call.layout, form: &form_of(owner), owner })
}

pub(super) async fn edit(mut call: SignedInRequest<'_>, name: &str) -> Answer {
    call.service.authorize(Action::EditOwner)?;
    let owner = &call.service.read_owner(name).await?;
    let mut changes = form::changes(&call.form, &fields(&form_of(owner)), fields(&call.form));
    // A manager's form has no other field.
    changes.retain(|name, _| call.layout.is_admin() || name == "time_zone");
    let patch = OwnerPatch::from_json(changes.into());
    if let Err(error) = async { call.service.edit_owner(name, patch?).await }.await {
        call.form.refuse(error);
        return call.show(&Edit { layout: &call.layout, form: &call.form, owner });
    }
    Ok(call.go_to(&show::owner_path(name, "?done=saved")))
}
