//! The data that the agent's calls take.

use std::fmt;

/// A label for samples.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag {
    /// 1 to 128 bytes.
    pub key: String,
    /// Cut at 512 bytes.
    pub value: String,
}

impl Tag {
    /// `key=value`.
    pub fn new(key: String, value: String) -> Self {
        Self { key, value }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.key, self.value)
    }
}
