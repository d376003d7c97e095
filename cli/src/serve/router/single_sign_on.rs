//! The settings of single sign-on.

use std::time::Duration;

use terse_router::{Issuer, SingleSignOn};
use url::Url;

use crate::error::{UsageError, usage};
use crate::settings::duration::parse_within;

#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on")]
pub struct SignOnArgs {
    /// The URL of the OpenID Connect provider through which people sign in
    #[arg(long, value_name = "URL")]
    oidc_issuer: Option<Issuer>,

    /// The client ID that the provider has for Terse
    #[arg(long, value_name = "ID")]
    oidc_client_id: Option<String>,

    /// That client's secret. Prefer the variable: other users can read flags
    #[arg(long, value_name = "SECRET", hide_env_values = true)]
    oidc_client_secret: Option<String>,

    /// The provider's group whose members are admins of the cluster. May be repeated
    #[arg(long, value_name = "GROUP")]
    oidc_admin_group: Vec<String>,

    /// The claim that lists a person's groups
    #[arg(long, value_name = "NAME", default_value = "groups")]
    oidc_groups_claim: String,

    /// The scopes to ask for besides openid [default: those of email, profile, groups and
    /// offline_access that the provider lists]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    oidc_scopes: Option<Vec<String>>,

    /// The longest that a session is used without asking the provider about it again
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = recheck)]
    oidc_recheck: Duration,

    /// The URL to which the provider sends browsers back [default: /-/oidc/callback under
    /// --base-url, or on the request's Host]
    #[arg(long, value_name = "URL", value_parser = redirect_url)]
    oidc_redirect_url: Option<Url>,
}

fn recheck(text: &str) -> Result<Duration, String> {
    parse_within(text, Duration::from_secs(1)..=Duration::from_hours(24), "from 1s to 24h")
}

fn redirect_url(text: &str) -> Result<Url, &'static str> {
    let is_ours =
        |url: &Url| url.scheme().starts_with("http") && url.path().ends_with("/-/oidc/callback");
    text.parse()
        .ok()
        .filter(is_ours)
        .ok_or("give an http or https URL that ends with /-/oidc/callback")
}

impl SignOnArgs {
    /// clap cannot require one setting with another if one is a flag and the other in `--config`.
    pub fn single_sign_on(&self) -> Result<Option<SingleSignOn>, UsageError> {
        let has_others = self.oidc_client_id.is_some()
            || self.oidc_client_secret.is_some()
            || !self.oidc_admin_group.is_empty();
        let Some(issuer) = self.oidc_issuer.clone() else {
            return if has_others {
                Err(usage!("single sign-on needs --oidc-issuer"))
            } else {
                Ok(None)
            };
        };
        let client_id = self.oidc_client_id.clone();
        Ok(Some(SingleSignOn {
            issuer,
            client_id: client_id.ok_or_else(|| usage!("--oidc-issuer needs --oidc-client-id"))?,
            client_secret: self.oidc_client_secret.as_deref().map(|it| it.trim().to_owned()),
            admin_groups: self.oidc_admin_group.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            scopes: self.oidc_scopes.clone(),
            recheck: self.oidc_recheck,
            redirect_url: self.oidc_redirect_url.clone(),
        }))
    }
}
