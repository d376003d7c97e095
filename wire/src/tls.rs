//! Mutual TLS from the shared secret.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer},
    server::WebPkiClientVerifier,
    version::TLS13,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::Secret;

/// The name in every certificate. Processes are told apart by the greeting, not by TLS.
pub(crate) const NAME: &str = "cluster.terse.invalid";

/// PKCS #8 for an Ed25519 key is these bytes and then the seed (RFC 8410).
const PKCS8_PREFIX: [u8; 16] = [48, 46, 2, 1, 0, 48, 5, 6, 3, 43, 101, 112, 4, 34, 4, 32];

/// What a process needs to dial and to accept connections.
#[derive(Clone)]
pub struct Credentials {
    pub(crate) connector: TlsConnector,
    pub(crate) acceptor: TlsAcceptor,
}

impl Credentials {
    pub fn new(secret: &Secret) -> Self {
        Self::derive(secret).expect("any 32 bytes are an Ed25519 seed, and all else is fixed")
    }

    /// Every process derives the same authority, and signs a fresh key of its own with it.
    /// Certificates are valid from 1975 to 4096, so a wrong wall clock cannot split a cluster.
    fn derive(secret: &Secret) -> Result<Self, Box<dyn std::error::Error>> {
        let pkcs8 = [&PKCS8_PREFIX[..], &secret.derive("authority 1")].concat();
        let authority_key = KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8.into(), &PKCS_ED25519)?;
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.distinguished_name.push(DnType::CommonName, "Terse cluster");
        let authority = CertifiedIssuer::self_signed(authority, authority_key)?;

        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let certificate = CertificateParams::new([NAME.to_owned()])?.signed_by(&key, &authority)?;
        let chain = vec![certificate.der().clone()];
        let key = PrivateKeyDer::from(PrivatePkcs8KeyDer::from(key.serialize_der()));

        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;
        let roots = Arc::new(roots);
        #[expect(deprecated, reason = "the post-quantum provider adds minutes of C to each build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain.clone(), key.clone_key())?;
        // Without resumption, every connection proves the secret anew.
        server.send_tls13_tickets = 0;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        Ok(Self { connector: Arc::new(client).into(), acceptor: Arc::new(server).into() })
    }
}
