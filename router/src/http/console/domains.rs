//! Short domains, for admins.

use askama::Template;
use serde_json::{Map, Value};
use terse_api::{DEFAULT_DOMAIN, Domain, DomainPage, DomainPatch, NewDomain, format_seconds};

use super::{
    Answer,
    form::{self, Form},
    layout::Layout,
    request::SignedInRequest,
    show,
};
use crate::service::Action;

#[derive(Template)]
#[template(path = "console/domains.html")]
struct Domains<'a> {
    layout: &'a Layout,
    form: &'a Form,
    page: DomainPage,
}

#[derive(Template)]
#[template(path = "console/domain.html")]
struct Edit<'a> {
    layout: &'a Layout,
    form: &'a Form,
    domain: &'a Domain,
}

fn form_of(domain: &Domain) -> Form {
    let mut form = Form::default();
    form.add_optional("host", Some(&domain.host).filter(|host| *host != DEFAULT_DOMAIN));
    form.add_optional("home_url", domain.home_url.as_ref());
    form.add_optional("fallback_url", domain.fallback_url.as_ref());
    form.add_optional("length", domain.length);
    form.add_optional("expires_in", domain.expires_in.map(format_seconds));
    form.add("ignore_case", if domain.ignore_case { "on" } else { "" });
    form.add(
        "admins_only",
        if domain.owners.as_ref().is_some_and(Vec::is_empty) { "on" } else { "" },
    );
    form.add("owners", domain.owners.as_deref().unwrap_or_default().join("\n"));
    form.add("shown", form::fingerprints(&fields(&form)));
    form
}

fn fields(form: &Form) -> Map<String, Value> {
    let owners = Vec::from_iter(form::lines(form.get("owners")));
    let fields = [
        ("owners", (form.has("admins_only") || !owners.is_empty()).then_some(owners).into()),
        ("host", form.filled("host").map(form::host).into()),
        ("home_url", form::url(form.filled("home_url")).into()),
        ("fallback_url", form::url(form.filled("fallback_url")).into()),
        ("length", form::number(form.filled("length"))),
        ("expires_in", form.filled("expires_in").into()),
        ("ignore_case", form.has("ignore_case").then_some(true).into()),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(super) fn page(call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::CreateDomain)?;
    let page = call.service.list_domains(&call.paging())?;
    call.show(&Domains { layout: &call.layout, form: &call.form, page })
}

pub(super) async fn create(mut call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::CreateDomain)?;
    let new = NewDomain::from_json(fields(&call.form).into());
    if let Err(error) = async { call.service.create_domain(new?).await }.await {
        call.form.refuse(error);
        return page(call);
    }
    Ok(call.go_to("/-/domains?done=added"))
}

pub(super) fn edit_page(call: SignedInRequest<'_>, host: &str) -> Answer {
    call.service.authorize(Action::EditDomain)?;
    let domain = &call.service.read_domain(host)?;
    call.show(&Edit { layout: &call.layout, form: &form_of(domain), domain })
}

pub(super) async fn edit(mut call: SignedInRequest<'_>, host: &str) -> Answer {
    call.service.authorize(Action::EditDomain)?;
    let domain = &call.service.read_domain(host)?;
    let changes = form::changes(&call.form, &fields(&form_of(domain)), fields(&call.form));
    let patch = DomainPatch::from_json(changes.into());
    if let Err(error) = async { call.service.edit_domain(host, patch?).await }.await {
        call.form.refuse(error);
        return call.show(&Edit { layout: &call.layout, form: &call.form, domain });
    }
    Ok(call.go_to("/-/domains?done=saved"))
}

pub(super) fn delete_page(call: SignedInRequest<'_>, host: &str) -> Answer {
    call.service.authorize(Action::DeleteDomain)?;
    let subject = &call.service.read_domain(host)?.host;
    let consequence = "Visitors to any of its links will be told that it is gone. The links are kept, and come back if you add the domain again.";
    call.confirm("Remove", subject, consequence, "/-/domains")
}

pub(super) async fn delete(call: SignedInRequest<'_>, host: &str) -> Answer {
    call.service.delete_domain(host).await?;
    Ok(call.go_to("/-/domains?done=removed"))
}
