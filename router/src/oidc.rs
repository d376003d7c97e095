//! The router's side of OpenID Connect: the authorization code flow with PKCE, and later checks of
//! a session by its refresh token. Only signing in and sessions call the provider.

mod transport;

use std::time::{Duration, Instant};

use openidconnect::{
    AccessToken, AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, IdToken, IdTokenClaims, Nonce, NonceVerifier,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, Scope,
    SubjectIdentifier, TokenResponse, UserInfoClaims,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreIdToken,
        CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
    },
};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use terse_model::{Identity, Person};
pub(crate) use transport::ProviderError;
use transport::Transport;
use url::Url;

use crate::config::SingleSignOn;

/// The provider's description and keys are fetched again after this long, so that a key that it has
/// withdrawn stops counting.
const METADATA_FRESH_FOR: Duration = Duration::from_secs(300);

/// These are asked for if the provider lists them, since some refuse a scope that they do not know.
const USUAL_SCOPES: [&str; 4] = ["email", "profile", "groups", "offline_access"];

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type Claims = IdTokenClaims<OtherClaims, CoreGenderClaim>;

/// The claims that the standard does not define, among which are the groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

/// An identity provider, which all workers share.
pub(crate) struct Provider {
    pub settings: SingleSignOn,
    transport: Transport,
    metadata: Mutex<Option<(Instant, CoreProviderMetadata)>>,
}

/// The secrets of one sign-in, which its browser keeps while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
    redirect_url: String,
}

/// The provider's tokens for one session, and the person whom they are about.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tokens {
    subject: String,
    /// It is kept only if there is no refresh token.
    access: Option<String>,
    refresh: Option<String>,
}

/// What the provider says of a person who has just signed in.
pub(crate) struct SignedIn {
    pub identity: Identity,
    pub name: String,
    pub groups: Vec<String>,
    pub tokens: Tokens,
}

impl Provider {
    pub fn new(settings: SingleSignOn) -> reqwest::Result<Self> {
        let transport = Transport::new(settings.issuer.0.url())?;
        Ok(Self { settings, transport, metadata: Mutex::default() })
    }

    /// Returns the provider's URL at which a sign-in goes on.
    pub async fn begin(&self, redirect_url: Url) -> Result<(Url, Attempt), ProviderError> {
        let metadata = self.metadata().await?;
        let offered = |scope: &&str| {
            metadata.scopes_supported().is_none_or(|all| all.iter().any(|it| **it == *scope))
        };
        let usual = || USUAL_SCOPES.into_iter().filter(offered).map(str::to_owned).collect();
        let scopes: Vec<String> = self.settings.scopes.clone().unwrap_or_else(usual);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let client =
            self.client(metadata).set_redirect_uri(RedirectUrl::from_url(redirect_url.clone()));
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let (url, state, nonce) = client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes.into_iter().filter(|it| it != "openid").map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let attempt = Attempt {
            state: state.into_secret(),
            nonce: nonce.secret().clone(),
            verifier: verifier.into_secret(),
            redirect_url: redirect_url.into(),
        };
        Ok((url, attempt))
    }

    /// Exchanges the code with which the browser has come back. The caller has compared the state.
    pub async fn finish(&self, attempt: Attempt, code: &str) -> Result<SignedIn, ProviderError> {
        let redirect_url =
            RedirectUrl::new(attempt.redirect_url).map_err(ProviderError::from_cause)?;
        let client = self.client(self.metadata().await?).set_redirect_uri(redirect_url);
        let request = client.exchange_code(AuthorizationCode::new(code.to_owned()));
        let request = request.map_err(ProviderError::from_cause)?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let response = request.request_async(&self.transport).await;
        let response = response.map_err(ProviderError::from_cause)?;
        let id_token = response.id_token().ok_or(ProviderError::refused("it sent no ID token"))?;
        let claims = self.verify(id_token, &Nonce::new(attempt.nonce)).await?;

        let (subject, access) = (claims.subject(), response.access_token());
        let mut groups = self.groups_in(claims.additional_claims());
        let mut name =
            name_of(claims.email(), claims.email_verified(), claims.preferred_username());
        // A provider need put no claim but the subject in the ID token.
        if (groups.is_none() || name.is_none())
            && let Some(info) = self.user_info(&client, access, subject).await?
        {
            groups = groups.or(self.groups_in(info.additional_claims()));
            name = name.or(name_of(info.email(), info.email_verified(), info.preferred_username()));
        }
        let identity = digest(&SHA256, format!("{}\n{}", **claims.issuer(), **subject).as_bytes());
        let name = name.unwrap_or(subject.to_string()).replace(char::is_control, " ");
        let refresh = response.refresh_token().map(|token| token.secret().clone());
        let access = refresh.is_none().then(|| access.secret().clone());
        Ok(SignedIn {
            identity: Identity(*identity.as_ref().first_chunk().expect("SHA-256 is longer")),
            name: name[..name.floor_char_boundary(Person::MAX_NAME_BYTES)].to_owned(),
            groups: groups.unwrap_or_default(),
            tokens: Tokens { subject: subject.to_string(), access, refresh },
        })
    }

    /// Returns a person's present groups. `tokens` may change even if it fails.
    pub async fn recheck(&self, tokens: &mut Tokens) -> Result<Vec<String>, ProviderError> {
        let client = self.client(self.metadata().await?);
        let (subject, mut has_id_token) = (SubjectIdentifier::new(tokens.subject.clone()), false);
        let mut access = AccessToken::new(tokens.access.clone().unwrap_or_default());
        if let Some(refresh) = tokens.refresh.clone().map(RefreshToken::new) {
            let request =
                client.exchange_refresh_token(&refresh).map_err(ProviderError::from_cause)?;
            let response = request.request_async(&self.transport).await;
            let response = response.map_err(ProviderError::from_cause)?;
            tokens.refresh = Some(response.refresh_token().unwrap_or(&refresh).secret().clone());
            access = response.access_token().clone();
            if let Some(id_token) = response.id_token() {
                let claims = self.verify(id_token, AnyNonce).await?;
                if *claims.subject() != subject {
                    return Err(ProviderError::refused("its ID token is about somebody else"));
                }
                if let Some(groups) = self.groups_in(claims.additional_claims()) {
                    return Ok(groups);
                }
                has_id_token = true;
            }
        }
        match self.user_info(&client, &access, &subject).await? {
            // Providers leave the claim out for a person who is in no group.
            Some(info) => Ok(self.groups_in(info.additional_claims()).unwrap_or_default()),
            None if has_id_token => Ok(Vec::new()),
            None => Err(ProviderError::refused("it offers no way to check a session")),
        }
    }

    /// Checks an ID token's signature, issuer, audience, expiry and nonce.
    async fn verify(
        &self,
        token: &CoreIdToken,
        nonce: impl NonceVerifier + Copy,
    ) -> Result<Claims, ProviderError> {
        type Token = IdToken<
            OtherClaims,
            CoreGenderClaim,
            CoreJweContentEncryptionAlgorithm,
            CoreJwsSigningAlgorithm,
        >;
        let token: Token = token.to_string().parse().map_err(ProviderError::from_cause)?;
        let verify = |metadata| {
            let client = self.client(metadata);
            let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
            token.claims(&verifier, nonce).cloned().map_err(ProviderError::from_cause)
        };
        // The provider may have rotated its keys.
        let claims = match verify(self.metadata().await?) {
            Err(_) => verify(self.discover().await?)?,
            Ok(claims) => claims,
        };
        let is_for_us = match claims.authorized_party() {
            Some(party) => **party == self.settings.client_id,
            None => claims.audiences().len() == 1,
        };
        is_for_us
            .then_some(claims)
            .ok_or(ProviderError::refused("its ID token is another client's"))
    }

    /// Returns `None` if the provider has no such endpoint.
    async fn user_info(
        &self,
        client: &Client,
        token: &AccessToken,
        subject: &SubjectIdentifier,
    ) -> Result<Option<UserInfoClaims<OtherClaims, CoreGenderClaim>>, ProviderError> {
        let Ok(request) = client.user_info(token.clone(), Some(subject.clone())) else {
            return Ok(None);
        };
        request.request_async(&self.transport).await.map(Some).map_err(ProviderError::from_cause)
    }

    fn groups_in(&self, OtherClaims { claims }: &OtherClaims) -> Option<Vec<String>> {
        Some(match claims.get(&self.settings.groups_claim)? {
            Value::Array(groups) => {
                groups.iter().filter_map(Value::as_str).map(String::from).collect()
            }
            one => Vec::from_iter(one.as_str().map(String::from)),
        })
    }

    async fn metadata(&self) -> Result<CoreProviderMetadata, ProviderError> {
        let cached = self.metadata.lock().clone();
        match cached.filter(|(fetched, _)| fetched.elapsed() < METADATA_FRESH_FOR) {
            Some((_, metadata)) => Ok(metadata),
            None => self.discover().await,
        }
    }

    async fn discover(&self) -> Result<CoreProviderMetadata, ProviderError> {
        let issuer = self.settings.issuer.0.clone();
        let metadata = CoreProviderMetadata::discover_async(issuer, &self.transport).await;
        // This says nothing about any person, so it ends no session.
        let metadata = metadata.map_err(|error| ProviderError::from_cause(error).into_outage())?;
        *self.metadata.lock() = Some((Instant::now(), metadata.clone()));
        Ok(metadata)
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Client {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let has_basic =
            methods.is_none_or(|it| it.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let SingleSignOn { client_id, client_secret, .. } = &self.settings;
        let (id, secret) =
            (ClientId::new(client_id.clone()), client_secret.clone().map(ClientSecret::new));
        let auth_type = if has_basic { AuthType::BasicAuth } else { AuthType::RequestBody };
        CoreClient::from_provider_metadata(metadata, id, secret).set_auth_type(auth_type)
    }
}

/// A refreshed ID token answers no browser's request, so it need have no nonce.
#[derive(Clone, Copy)]
struct AnyNonce;

impl NonceVerifier for AnyNonce {
    fn verify(self, _: Option<&Nonce>) -> Result<(), String> {
        Ok(())
    }
}

/// Chooses the name that histories show. Anybody could have typed an address that is not verified.
fn name_of(
    email: Option<&openidconnect::EndUserEmail>,
    is_verified: Option<bool>,
    user_name: Option<&openidconnect::EndUserUsername>,
) -> Option<String> {
    let email = email.filter(|_| is_verified != Some(false)).map(|email| email.to_string());
    email.or(user_name.map(|name| name.to_string()))
}
