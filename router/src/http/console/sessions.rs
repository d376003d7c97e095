//! The sessions of people, for admins.

use askama::Template;
use terse_api::{DEFAULT_PAGE, MAX_PAGE, SessionPage, SessionQuery};

use super::{Answer, form::Form, layout::Layout, request::SignedInRequest, show};

#[derive(Template)]
#[template(path = "console/sessions.html")]
struct Sessions<'a> {
    layout: &'a Layout,
    form: &'a Form,
    has_provider: bool,
    page: SessionPage,
}

pub(super) async fn page(call: SignedInRequest<'_>) -> Answer {
    let (form, _permit) =
        (call.query(), call.memory().for_page(&call.service, DEFAULT_PAGE).await?);
    let query = SessionQuery {
        person: form.owned("person"),
        cursor: form.owned("cursor"),
        ..SessionQuery::default()
    };
    let page = call.service.list_sessions(query).await?;
    let has_provider = call.request.worker.service.provider().is_some();
    call.show(&Sessions { layout: &call.layout, form, has_provider, page })
}

pub(super) async fn end(call: SignedInRequest<'_>, id: &str) -> Answer {
    call.service.end_session(id).await?;
    Ok(call.go_to("/-/sessions?done=session-ended"))
}

pub(super) async fn end_all(call: SignedInRequest<'_>) -> Answer {
    let _permit = call.memory().for_page(&call.service, MAX_PAGE).await?;
    call.service.end_sessions_of(call.form.get("person")).await?;
    Ok(call.go_to("/-/sessions?done=sessions-ended"))
}
