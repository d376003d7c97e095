//! An OpenID Connect provider that misbehaves as it is told to. The browser tests use a real one.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use parking_lot::{Mutex, MutexGuard};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use crate::cluster::random_code;
use crate::raw_http::read_request;

const CLIENT: &str = "terse";
const SECRET: &str = "the-clients-secret";

pub struct Provider {
    issuer: String,
    state: Arc<Mutex<State>>,
    _server: JoinSet<()>,
}

pub struct State {
    issuer: String,
    /// The groups of each person. The refresh token of one who is missing is refused.
    pub people: HashMap<String, Vec<String>>,
    /// These claims replace the right ones in each ID token.
    pub wrong_claims: Value,
    /// A key that signs in the place of the published one.
    pub forger: Option<EcdsaKeyPair>,
    /// The status of the page that it gives for every request, if it is down.
    pub down_with: Option<u16>,
    /// Answers are sent only while this is not locked.
    pub gate: Arc<tokio::sync::Mutex<()>>,
    pub refreshes: usize,
    key: (String, EcdsaKeyPair),
    /// Each code has its person and the query of its request. Codes and refresh tokens serve once.
    codes: HashMap<String, (String, HashMap<String, String>)>,
    refresh_tokens: HashMap<String, String>,
}

pub fn new_key() -> EcdsaKeyPair {
    let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
    EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &SystemRandom::new()).unwrap()
}

impl Provider {
    pub async fn start() -> Provider {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            issuer: issuer.clone(),
            people: HashMap::new(),
            wrong_claims: json!({}),
            forger: None,
            down_with: None,
            gate: Arc::default(),
            refreshes: 0,
            key: (random_code(), new_key()),
            codes: HashMap::new(),
            refresh_tokens: HashMap::new(),
        }));
        let (mut server, shared) = (JoinSet::new(), state.clone());
        server.spawn(async move {
            let mut calls = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                calls.spawn(serve(stream, shared.clone()));
            }
        });
        Provider { issuer, state, _server: server }
    }

    pub fn flags(&self) -> Vec<&str> {
        let client = ["--oidc-client-id", CLIENT, "--oidc-client-secret", SECRET];
        [["--oidc-issuer", &self.issuer, "--oidc-admin-group", "admins"], client].concat()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn set_groups(&self, person: &str, groups: &[&str]) {
        self.state().people.insert(person.into(), groups.iter().map(ToString::to_string).collect());
    }

    pub fn rotate_key(&self) {
        self.state().key = (random_code(), new_key());
    }

    /// Signs `person` in at the URL to which a router has sent them. Returns where they go next.
    pub fn authorize(&self, url: &str, person: &str) -> String {
        assert!(url.starts_with(&format!("{}/authorize?", self.issuer)), "{url}");
        let query: HashMap<_, _> = Url::parse(url).unwrap().query_pairs().into_owned().collect();
        assert_eq!([&query["client_id"], &query["code_challenge_method"]], [CLIENT, "S256"]);
        let code = random_code();
        let back = format!("{}?code={code}&state={}", query["redirect_uri"], query["state"]);
        self.state().codes.insert(code, (person.into(), query));
        back
    }
}

async fn serve(mut stream: TcpStream, state: Arc<Mutex<State>>) -> Result<()> {
    let (head, body) = read_request(&mut stream).await?;
    let gate = state.lock().gate.clone();
    let down_with = state.lock().down_with;
    let (kind, (status, json)) = match down_with {
        Some(status) => ("text/html", (status, "Back soon".into())),
        None => ("application/json", state.lock().answer(&head, &body)),
    };
    drop(gate.lock().await);
    let head = format!("HTTP/1.1 {status} \r\nContent-Type: {kind}\r\nConnection: close");
    Ok(stream.write_all(format!("{head}\r\n\r\n{json}").as_bytes()).await?)
}

impl State {
    fn answer(&mut self, head: &str, body: &[u8]) -> (u16, Value) {
        let (issuer, (id, key)) = (&self.issuer, &self.key);
        let [x, y] = [1..33, 33..65].map(|part| BASE64.encode(&key.public_key().as_ref()[part]));
        match head.split(' ').nth(1).unwrap() {
            "/.well-known/openid-configuration" => {
                let metadata = json!({
                    "issuer": issuer, "authorization_endpoint": format!("{issuer}/authorize"),
                    "token_endpoint": format!("{issuer}/token"), "jwks_uri": format!("{issuer}/keys"),
                    "response_types_supported": ["code"], "subject_types_supported": ["public"],
                    "id_token_signing_alg_values_supported": ["ES256"],
                });
                (200, metadata)
            }
            "/keys" => {
                (200, json!({"keys": [{"kty": "EC", "crv": "P-256", "kid": id, "x": x, "y": y}]}))
            }
            _ => self
                .tokens(head, body)
                .map_or((400, json!({"error": "invalid_grant"})), |it| (200, it)),
        }
    }

    fn tokens(&mut self, head: &str, body: &[u8]) -> Result<Value> {
        ensure!(head.contains(&BASE64_STANDARD.encode(format!("{CLIENT}:{SECRET}"))));
        let form: HashMap<_, _> = url::form_urlencoded::parse(body).into_owned().collect();
        let (person, nonce) = match form.get("refresh_token") {
            Some(token) => {
                self.refreshes += 1;
                (self.refresh_tokens.remove(token).context("it was used")?, None)
            }
            None => {
                let (person, asked) = self.codes.remove(&form["code"]).context("it was used")?;
                let challenge = BASE64.encode(digest(&SHA256, form["code_verifier"].as_bytes()));
                ensure!(
                    asked["code_challenge"] == challenge
                        && asked["redirect_uri"] == form["redirect_uri"]
                );
                (person, Some(asked["nonce"].clone()))
            }
        };
        let (now, groups) =
            (jiff::Timestamp::now().as_second(), self.people.get(&person).context("gone")?);
        let mut claims = json!({
            "iss": self.issuer, "aud": CLIENT, "sub": person, "iat": now, "exp": now + 300, "nonce": nonce,
            "email": format!("{person}@example.com"), "groups": groups,
        });
        claims.as_object_mut().unwrap().extend(self.wrong_claims.as_object().unwrap().clone());
        let parts = [json!({"alg": "ES256", "kid": self.key.0}), claims];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let key = self.forger.as_ref().unwrap_or(&self.key.1);
        let signature = BASE64.encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap());
        let refresh_token = random_code();
        self.refresh_tokens.insert(refresh_token.clone(), person);
        Ok(json!({
            "token_type": "Bearer", "access_token": "unused", "refresh_token": refresh_token,
            "id_token": format!("{signed}.{signature}"),
        }))
    }
}
