//! What a range keeps of the past: its [`changelog`], and its links' past [`versions`].

pub(crate) mod changelog;
pub(crate) mod versions;
