//! Tests that run the `terse` binary. They are one program because each program links RocksDB.

mod api;
mod commands;
mod dev;

mod bed;
mod codes;
mod failover;
mod freshness;
mod limits;
mod load;
mod membership;
mod outage;
mod real_urls;
mod rotation;
mod snapshot;
