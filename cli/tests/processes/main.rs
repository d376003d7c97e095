//! Tests that run the `terse` binary. They are one program because each program links RocksDB.

mod api;
mod commands;
mod commands_admin;
mod commands_links;
mod dev;

mod api_port;
mod authority;
mod background;
mod backup;
mod clicks;
mod cluster;
mod codes;
mod compaction;
mod curl;
mod events;
mod failover;
mod freshness;
#[cfg(target_os = "linux")]
mod full_disk;
mod golden;
mod growth;
mod healing;
mod history;
mod limits;
mod lists;
mod load;
mod logs;
mod lone_router;
mod membership;
#[cfg(target_os = "linux")]
mod memory;
mod metrics;
mod outage;
#[cfg(target_os = "linux")]
mod oversized_files;
mod raw_http;
mod real_urls;
mod retries;
mod rollback;
mod rotation;
mod shorten_file;
mod snapshot;
mod stats;
mod stop_delay;
mod teams;
mod tls;
mod transcript;
mod transfer;
mod unread_bodies;
mod visits;
mod webhooks;
