//! Opening a connection: TLS, then one exchange that checks the cluster and picks a protocol.

use std::{fmt, io, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsStream;

use crate::{Credentials, Driver, codec, secret::random_bytes, tls};

/// The protocol versions that this release speaks.
const PROTOCOLS: Protocols = Protocols { oldest: 1, newest: 1 };

/// For resolving, connecting, TLS and the greeting together. It also bounds how long a stranger
/// can hold a socket.
const TIMEOUT: Duration = Duration::from_secs(3);

/// Names a cluster for life, so that two clusters with one secret never mix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub [u8; 16]);

impl ClusterId {
    pub fn random() -> Self {
        Self(random_bytes())
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// What a connection is for. Each lane has its own messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    /// A router's reads, writes and leases.
    Service,
    /// Setting up and watching the cluster.
    Admin,
    /// Votes and log entries of all groups.
    Raft,
    /// One snapshot, apart so that it delays no heartbeat.
    Snapshot,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("{0}")]
    Io(io::Error),
    #[error("no answer within {} s", TIMEOUT.as_secs())]
    Timeout,
    #[error("TLS failed: it has another secret, or is not a Terse node ({0})")]
    Tls(rustls::Error),
    #[error("it belongs to cluster {theirs}, not to {ours}")]
    OtherCluster { ours: ClusterId, theirs: ClusterId },
    #[error("the node belongs to no cluster yet")]
    NoCluster,
    #[error(
        "it speaks protocol versions {oldest} to {newest}, and this release {} to {}",
        PROTOCOLS.oldest,
        PROTOCOLS.newest
    )]
    Protocol { oldest: u16, newest: u16 },
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(Self::Io, Self::Tls)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Protocols {
    oldest: u16,
    newest: u16,
}

/// What each end says first. This form can never change: it is how releases tell each other apart.
#[derive(Serialize, Deserialize)]
struct Greeting {
    protocols: Protocols,
    cluster: Option<ClusterId>,
    lane: Lane,
}

impl Greeting {
    fn check(&self, ours: Option<ClusterId>) -> Result<(), ConnectError> {
        let Protocols { oldest, newest } = self.protocols;
        if oldest > PROTOCOLS.newest || newest < PROTOCOLS.oldest {
            return Err(ConnectError::Protocol { oldest, newest });
        }
        match (ours, self.cluster) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                Err(ConnectError::OtherCluster { ours, theirs })
            }
            _ => Ok(()),
        }
    }
}

/// Dials `address`, resolving it anew. A caller that names its `cluster` reaches only that
/// cluster's nodes. Returns the cluster of the node too.
pub async fn connect(
    credentials: &Credentials,
    address: &str,
    cluster: Option<ClusterId>,
    lane: Lane,
) -> Result<(Driver, Option<ClusterId>), ConnectError> {
    let open = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let name = tls::NAME.try_into().expect("a valid DNS name");
        let mut stream = TlsStream::from(credentials.connector.connect(name, socket).await?);
        send(&mut stream, &Greeting { protocols: PROTOCOLS, cluster, lane }).await?;
        let theirs: Greeting = receive(&mut stream).await?;
        theirs.check(cluster)?;
        if cluster.is_some() && theirs.cluster.is_none() {
            return Err(ConnectError::NoCluster);
        }
        Ok((Driver::new(stream), theirs.cluster))
    };
    timeout(TIMEOUT, open).await.map_err(|_| ConnectError::Timeout)?
}

/// Greets a caller as a node of `cluster`. Only the admin lane is open to callers that name no
/// cluster, and on a node that has none.
pub async fn accept(
    credentials: &Credentials,
    socket: TcpStream,
    cluster: Option<ClusterId>,
) -> Result<(Driver, Lane), ConnectError> {
    let open = async {
        socket.set_nodelay(true)?;
        let mut stream = TlsStream::from(credentials.acceptor.accept(socket).await?);
        let theirs: Greeting = receive(&mut stream).await?;
        // Answer even a caller that is about to be refused, so that it can say why.
        send(&mut stream, &Greeting { protocols: PROTOCOLS, cluster, lane: theirs.lane }).await?;
        theirs.check(cluster)?;
        let same_cluster = cluster.is_some() && theirs.cluster == cluster;
        let open_to_all = theirs.cluster.is_none() && theirs.lane == Lane::Admin;
        if !same_cluster && !open_to_all {
            return Err(ConnectError::NoCluster);
        }
        Ok((Driver::new(stream), theirs.lane))
    };
    timeout(TIMEOUT, open).await.map_err(|_| ConnectError::Timeout)?
}

async fn send(stream: &mut TlsStream<TcpStream>, value: &impl Serialize) -> io::Result<()> {
    let body = codec::encode(value);
    let length = u8::try_from(body.len()).expect("a greeting is under 32 bytes");
    stream.write_all(&[&[length], &body[..]].concat()).await?;
    stream.flush().await
}

async fn receive<T: DeserializeOwned>(stream: &mut TlsStream<TcpStream>) -> io::Result<T> {
    let mut body = vec![0; usize::from(stream.read_u8().await?)];
    stream.read_exact(&mut body).await?;
    codec::decode(&body).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_greeting() {
        let greeting =
            Greeting { protocols: PROTOCOLS, cluster: Some(ClusterId([5; 16])), lane: Lane::Raft };
        assert_eq!(hex::encode(codec::encode(&greeting)), format!("01010101{}02", "05".repeat(16)));
    }

    #[test]
    fn releases_need_a_protocol_in_common() {
        let speaking = |oldest, newest| {
            Greeting { protocols: Protocols { oldest, newest }, cluster: None, lane: Lane::Admin }
                .check(None)
        };
        assert!(speaking(1, 3).is_ok());
        assert!(matches!(speaking(2, 3), Err(ConnectError::Protocol { oldest: 2, newest: 3 })));
    }
}
