//! Builds responses from what a cluster stores. A client does not need this.

mod describe;
mod history;
mod shares;
mod teams;
mod window;

pub use describe::Describer;
pub use window::Window;
