//! API keys: all of them for an admin, and its owner's for a manager.

use askama::Template;
use serde_json::json;
use terse_api::{DEFAULT_PAGE, IssuedKey, Key, KeyPage, KeyQuery, NewKey};

use super::{
    Answer,
    form::{self, Form},
    layout::Layout,
    request::SignedInRequest,
    show,
};
use crate::{clock, service::Action};

#[derive(Template)]
#[template(path = "console/keys.html")]
struct Keys<'a> {
    layout: &'a Layout,
    form: &'a Form,
    /// The owner whose keys are listed, if not all are.
    owner: Option<String>,
    page: KeyPage,
    issued: Option<IssuedKey>,
}

fn has_expired(key: &Key) -> bool {
    key.expires_at.is_some_and(|end| end <= clock::wall().timestamp())
}

pub(super) async fn page(mut call: SignedInRequest<'_>) -> Answer {
    let _permit = call.memory().for_page(&call.service, DEFAULT_PAGE).await?;
    let (owner, cursor) = (call.query().owned("of"), call.query().owned("cursor"));
    let query = KeyQuery { owner: owner.clone(), cursor, ..KeyQuery::default() };
    let page = call.service.list_keys(query).await?;
    if !call.form.is_refused() {
        call.form.add_optional("owner", owner.as_ref());
    }
    call.show(&Keys { layout: &call.layout, form: &call.form, owner, page, issued: None })
}

/// The answer is the page itself and not a redirect, since only it can hold the key.
pub(super) async fn create(mut call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::CreateKey)?;
    let form = &call.form;
    let new = json!({
        "owner": form.filled("owner"), "role": form.filled("role"), "name": form.filled("name"),
        "expires_in": form.filled("expires_in"), "domains": form::hosts(form.filled("domains")),
    });
    match async { call.service.create_key(NewKey::from_json(new)?).await }.await {
        Ok(issued) => {
            let (owner, form) = (Some(issued.about.owner.clone()), &Form::default());
            let query = KeyQuery { owner: owner.clone(), ..KeyQuery::default() };
            // The new key must be shown even if the list cannot be read.
            let page =
                call.service.list_keys(query).await.unwrap_or(KeyPage::new(Vec::new(), None));
            call.show(&Keys { layout: &call.layout, form, owner, page, issued: Some(issued) })
        }
        Err(error) => {
            call.form.refuse(error);
            page(call).await
        }
    }
}

pub(super) fn revoke_page(call: SignedInRequest<'_>, id: &str) -> Answer {
    let key = call.service.read_key(id)?;
    let subject = &format!("key {id} of {}", key.owner);
    let consequence = match call.layout.me.as_ref().is_some_and(|me| me.key_id == id) {
        true => "You are signed in with this key, and will be signed out. Its links stay.",
        false => {
            "Programs that use it are refused at once, and whoever signed in with it is signed out. Its links stay."
        }
    };
    call.confirm("Revoke", subject, consequence, "/-/keys")
}

pub(super) async fn revoke(call: SignedInRequest<'_>, id: &str) -> Answer {
    call.service.revoke_key(id).await?;
    Ok(call.go_to("/-/keys?done=revoked"))
}

pub(super) async fn revoke_all_page(call: SignedInRequest<'_>, owner: &str) -> Answer {
    call.service.authorize(Action::RevokeKeys)?;
    let owner = call.service.read_owner(owner).await?.name;
    let consequence = "Every program that uses one is refused at once. Its links stay, and its people can still sign in.";
    call.confirm(
        "Revoke",
        &format!("all keys of {owner}"),
        consequence,
        &show::with("/-/keys", "of", &owner),
    )
}

pub(super) async fn revoke_all(call: SignedInRequest<'_>, owner: &str) -> Answer {
    call.service.revoke_keys_of(owner).await?;
    Ok(call.go_to(&show::with("/-/keys?done=all-revoked", "of", owner)))
}
