//! One lasting connection to each node, for callers that make many small calls. A handshake costs
//! more than such a call.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use terse_model::NodeId;
use terse_wire::{ConnectError, Connection, Driver};
use tokio::task::JoinSet;

/// A connection, with the task that drives it. Dropping the set ends that task.
type Open = (Connection, JoinSet<std::io::Error>);

#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<NodeId, Arc<tokio::sync::Mutex<Option<Open>>>>>);

impl Connections {
    /// Returns the connection to `node`. It awaits `connect` if there is none, or that has ended.
    pub(crate) async fn get(
        &self,
        node: NodeId,
        connect: impl Future<Output = Result<Driver, ConnectError>>,
    ) -> Result<Connection, ConnectError> {
        let slot = self.0.lock().entry(node).or_default().clone();
        let mut open = slot.lock().await;
        open.take_if(|(_, task)| task.try_join_next().is_some());
        if let Some((connection, _)) = &*open {
            return Ok(connection.clone());
        }
        let (driver, mut task) = (connect.await?, JoinSet::new());
        let connection = driver.connection();
        task.spawn(driver.run(drop));
        *open = Some((connection.clone(), task));
        Ok(connection)
    }
}
