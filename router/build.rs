//! Hands uap-core's rules for user agents from one crate to another.
//!
//! `ua-parser` runs such rules but has none. `simple-useragent` bundles them, but tries one after
//! another, which takes many times the time and the memory.

use std::{env, error::Error, fs, path::Path, process::Command};

use serde_json::Value;

const BUNDLER: &str = "simple-useragent";

fn main() -> Result<(), Box<dyn Error>> {
    let metadata = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--locked", "--filter-platform"])
        .arg(env::var("HOST")?)
        .output()?;
    if !metadata.status.success() {
        return Err(format!("cargo metadata: {}", String::from_utf8_lossy(&metadata.stderr)).into());
    }
    let metadata: Value = serde_json::from_slice(&metadata.stdout)?;
    let manifest = metadata["packages"]
        .as_array()
        .and_then(|packages| packages.iter().find(|package| package["name"] == BUNDLER))
        .and_then(|package| package["manifest_path"].as_str())
        .ok_or(format!("cargo metadata does not list {BUNDLER}"))?;

    let path = Path::new(manifest).with_file_name("regexes.yaml");
    let yaml = fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let rules: Value = serde_yaml::from_slice(&yaml)?;
    let out = env::var("OUT_DIR")?;
    for list in ["user_agent_parsers", "os_parsers"] {
        fs::write(Path::new(&out).join(format!("{list}.json")), rules[list].to_string())?;
    }
    // Another release of the crate rebuilds this script, and so runs it again.
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
