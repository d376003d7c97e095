//! The commands that read and write files of links. The formats are in `terse-sheets`.

pub mod export;
mod fetch;
mod from_backup;
pub mod import;
mod input;
mod outfile;
mod rejects;
mod sources;

pub use self::input::ReadArgs;
pub use self::outfile::{OutFile, is_input};
