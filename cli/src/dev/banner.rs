//! What `terse dev` prints once it is ready.

use std::env;
use std::path::Path;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::admin_key::AdminKey;
use crate::output::Output;

/// The variables that would send curl's request, and the key, to a proxy in place of this machine.
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "all_proxy", "ALL_PROXY"];

const IN_FRAGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');

pub fn print(url: &str, data: &Path, key: Option<&AdminKey>, output: Output) -> Result<()> {
    let data = data.display().to_string();
    let key = key.map(AdminKey::as_str);
    let curl = key.map(|key| curl(url, key));
    // A fragment is never sent, so the key reaches no log.
    let console =
        key.map(|key| format!("{url}/-/sign-in#key={}", utf8_percent_encode(key, IN_FRAGMENT)));

    let mut text = format!("Terse is ready at {url}/\nData: {data}");
    if let (Some(key), Some(curl), Some(console)) = (key, &curl, &console) {
        text += &format!("\nAdmin key: {key}\nSign in: {console}\n");
        text += &format!("\nMake a link there, with `terse shorten URL`, or:\n\n{curl}\n");
    }
    output.result(
        &json!({"url": url, "data": data, "admin_key": key, "sign_in_url": console, "curl": curl}),
        text,
    )
}

fn curl(url: &str, key: &str) -> String {
    let proxied = PROXY_VARIABLES.iter().any(|name| env::var_os(name).is_some());
    format!(
        r#"curl -sS{} {} -H {} -H 'Content-Type: application/json' -d '{{"url": "https://example.com/"}}'"#,
        if proxied { " --noproxy '*'" } else { "" },
        quote(&format!("{url}/api/v1/links")),
        quote(&format!("Authorization: Bearer {key}")),
    )
}

/// One word for a POSIX shell, whatever the text holds.
fn quote(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
