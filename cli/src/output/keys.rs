//! The table of API keys that `terse keys list` and `terse restore` print.

use terse_api::Key;

use super::{or_dash, time};

/// The columns of a table of keys.
pub const HEADER: [&str; 8] =
    ["ID", "OWNER", "ROLE", "CREATED", "EXPIRES", "USED", "DOMAINS", "NAME"];

pub fn row(key: &Key) -> [String; 8] {
    let Key { id, owner, role, name, created_at, expires_at, last_used_at, domains, .. } =
        key.clone();
    let [expires, used] = [expires_at, last_used_at].map(|at| or_dash(at.map(time)));
    let domains = or_dash(domains.map(|hosts| hosts.join(",")));
    [
        id,
        owner,
        role.to_string(),
        time(created_at),
        expires,
        used,
        domains,
        name.unwrap_or_default(),
    ]
}
