//! The home page, which makes links.

use askama::Template;
use axum::body::Body;
use ring::digest::{SHA256, digest};
use terse_api::{Domain, Link, LinkQuery};

use super::{
    Answer,
    form::Form,
    layout::Layout,
    link::Qr,
    link_form,
    request::{ConsoleRequest, SignedInRequest},
    show, sign_in,
};
use crate::service::{Action, Credentials, ServiceError};

const RECENT: usize = 5;

#[derive(Template)]
#[template(path = "console/home.html")]
struct Home<'a> {
    layout: &'a Layout,
    form: &'a Form,
    domains: Vec<Domain>,
    made: Option<(Qr, Link)>,
    links: Vec<Link>,
}

async fn show(mut call: SignedInRequest<'_>, made: Option<Link>) -> Answer {
    let (mut domains, mut links) = (Vec::new(), Vec::new());
    if let Some(me) = &call.layout.me {
        if !call.form.has("once") {
            call.form.set("once", hex::encode(rand::random::<[u8; 16]>()));
        }
        // A refused form is shown again at once, and even if the cluster is unavailable.
        if !call.form.is_refused() {
            let _permit = call.memory().for_page(&call.service, RECENT + 1).await?;
            let query = LinkQuery {
                owner: Some(me.owner.clone()),
                limit: Some(RECENT + 1),
                ..LinkQuery::default()
            };
            links = call.service.list_links(query).await.map(|page| page.links).unwrap_or_default();
            links.retain(|link| made.as_ref().is_none_or(|made| made.short_url != link.short_url));
            links.truncate(RECENT);
        }
        domains = call.service.offered_domains(true)?;
    }
    let made = match made {
        Some(link) => {
            let _permit = call.memory().for_owner(call.service.owner()).await?;
            Some((Qr::of(&link).await?, link))
        }
        None => None,
    };
    call.show(&Home { layout: &call.layout, form: &call.form, domains, made, links })
}

pub(super) async fn page(call: SignedInRequest<'_>) -> Answer {
    if !call.layout.may_edit() {
        return Ok(call.go_to("/-/links"));
    }
    let Some(code) = call.query().filled("made") else { return show(call, None).await };
    let made = match call.service.read_link(call.address(code)).await {
        Err(ServiceError::Deleted | ServiceError::NotFound(_)) => None,
        read => Some(read?.link),
    };
    show(call, made).await
}

/// Serves the home page to a visitor who has not signed in, under `--anonymous`.
pub(super) async fn anonymous(request: &ConsoleRequest<'_>, is_post: bool, body: Body) -> Answer {
    let service = request.authenticate(Action::CreateLink, Credentials::None).await?;
    if !is_post {
        return show(SignedInRequest::new(request, service)?, None).await;
    }
    let call = SignedInRequest::with_form(request, service, body).await?;
    // Its sender believes that they are signed in, and would never find the link again.
    if call.form.has("once") { Ok(sign_in::first(request, true)) } else { create(call).await }
}

pub(super) async fn create(mut call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::CreateLink)?;
    // The same form, sent twice, makes one link.
    let form_hash = || hex::encode(digest(&SHA256, call.form.encode(&[]).as_bytes()));
    let once = call.form.has("once").then(form_hash);
    let created = async {
        call.check_owner_of(&call.form)?;
        call.service.create_link(link_form::new_link(&call.form)?, once.as_deref()).await
    };
    match created.await {
        Ok((made, _)) if call.service.is_known() => {
            let (code, domain) = (&made.link.code, made.link.domain.as_deref().unwrap_or_default());
            let query = Form::default().encode(&[("made", code), ("domain", domain)]);
            Ok(call.go_to(&format!("/-/{query}")))
        }
        // An anonymous caller cannot read the link later, so it is shown now.
        Ok((made, _)) => {
            show(SignedInRequest { form: Form::default(), ..call }, Some(made.link)).await
        }
        Err(error) => {
            call.form.refuse(error);
            show(call, None).await
        }
    }
}
