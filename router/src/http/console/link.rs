//! One link: its page, and all that changes it.

use askama::Template;
use terse_api::{FieldError, Link, LinkPatch, QrFormat};
use terse_model::Version;

use super::{
    Answer, NO_PAGE,
    form::Form,
    layout::Layout,
    link_form,
    request::SignedInRequest,
    show,
    stats::{Figures, SPANS, Span},
};
use crate::{
    http::qr,
    service::{Action, ServiceError, VersionedLink},
};

/// The QR code's size in pixels, which is 9 cm at 300 dpi.
const QR_SIZE: usize = 1024;

/// Says what deleting a link does.
pub(super) fn after_delete(call: &SignedInRequest<'_>) -> String {
    let rest = match call.service.keeps_history() {
        true => "For a time it stays among the deleted links, and can be restored with its clicks.",
        false => "Its destination and its statistics are erased. This cannot be undone.",
    };
    format!("Visitors will be told that it is gone, also those who have it on paper. {rest}")
}

/// A link's QR codes as `data:` URLs, so that a visitor without a key gets them too.
pub(super) struct Qr {
    pub svg: String,
    pub png: String,
}

impl Qr {
    pub async fn of(link: &Link) -> Result<Self, FieldError> {
        let draw = async |format, kind| {
            let image = qr::draw(link.short_url.clone(), format, QR_SIZE).await;
            image.map(|bytes| show::data_url(kind, &bytes))
        };
        Ok(Self {
            svg: draw(QrFormat::Svg, "image/svg+xml").await?,
            png: draw(QrFormat::Png, "image/png").await?,
        })
    }
}

#[derive(Template)]
#[template(path = "console/link.html")]
struct Page<'a> {
    layout: &'a Layout,
    link: Link,
    qr: Qr,
    figures: Result<Figures<'a>, String>,
}

#[derive(Template)]
#[template(path = "console/edit.html")]
struct Edit<'a> {
    layout: &'a Layout,
    form: &'a Form,
    link: &'a Link,
}

pub(super) async fn page(call: SignedInRequest<'_>, code: &str) -> Answer {
    let (address, span) = (call.address(code), Span::of(call.query()));
    let _permit = call.memory().for_stats(&call.service, 1).await?;
    let link = match call.service.read_link(address).await {
        Err(ServiceError::Deleted) if call.service.keeps_history() => {
            let domain = call.query().owned("domain");
            return Ok(call.go_to(&show::path_of("links", code, &domain, "/history")));
        }
        found => found?.link,
    };
    // The link can be seen and changed even if its statistics are unavailable.
    let figures = match call.service.link_stats(address, &span.query()).await {
        Ok(stats) => Ok(Figures { stats, span, query: call.query() }),
        Err(error) => Err(show::explain(&error.into())),
    };
    call.show(&Page { layout: &call.layout, qr: Qr::of(&link).await?, link, figures })
}

pub(super) async fn edit_page(call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.authorize(Action::EditLink)?;
    let VersionedLink { link, version } = call.service.read_link(call.address(code)).await?;
    let mut form = link_form::of(&link);
    form.add("version", version);
    call.show(&Edit { layout: &call.layout, form: &form, link: &link })
}

pub(super) async fn edit(mut call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.authorize(Action::EditLink)?;
    let address = call.address(code);
    let VersionedLink { link, version } = call.service.read_link(address).await?;
    let seen = Vec::from_iter(call.form.get("version").parse().map(Version));
    let edited = async {
        let patch = link_form::patch(&call.form, &link)?;
        // Nothing has changed, as when the form was sent twice.
        if patch == LinkPatch::default() {
            return Ok(());
        }
        call.service.edit_link(address, patch, Some(&seen)).await.map(drop)
    };
    match edited.await {
        Ok(()) => return Ok(call.go_to(&show::with(&show::link_path(&link, ""), "done", "saved"))),
        Err(ServiceError::Outdated) => {
            let message = "Somebody changed this link while you were editing it. Cancel to see their version, or save again to change only the fields that you edited.";
            call.form.refuse_as("", message, ServiceError::Outdated);
            call.form.set("version", version);
        }
        Err(error) => call.form.refuse(error),
    }
    call.show(&Edit { layout: &call.layout, form: &call.form, link: &link })
}

/// Applies `action`, and redirects to the list whose query the form names, or else to the link.
pub(super) async fn change(call: SignedInRequest<'_>, code: &str, action: &str) -> Answer {
    let patch = match action {
        "disable" => LinkPatch { disabled: Some(true), ..LinkPatch::default() },
        "enable" => LinkPatch { disabled: Some(false), ..LinkPatch::default() },
        "unblock" => LinkPatch { blocked: Some(false), ..LinkPatch::default() },
        _ => return Err(NO_PAGE.into()),
    };
    let link = call.service.edit_link(call.address(code), patch, None).await?.link;
    let list = call.form.all("list").next();
    Ok(call.go_to(&match list.map(|query| Form::parse(query.trim_start_matches('?').as_bytes())) {
        Some(query) => format!("/-/links{}", query.encode(&[("done", action)])),
        None => show::with(&show::link_path(&link, ""), "done", action),
    }))
}

pub(super) async fn delete_page(call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.authorize(Action::DeleteLink)?;
    let link = call.service.read_link(call.address(code)).await?.link;
    call.confirm(
        "Delete",
        show::bare(&link.short_url),
        &after_delete(&call),
        &show::link_path(&link, ""),
    )
}

pub(super) async fn delete(call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.delete_link(call.address(code), None).await?;
    Ok(call.go_to("/-/links?done=delete"))
}
