//! The crate's error type.

use std::error::Error;
use std::{fmt, io, sync, time};

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, PyroscopeError>;

/// An error, under the name that it has in the `pyroscope` crate.
#[derive(Debug)]
#[non_exhaustive]
pub enum PyroscopeError {
    /// The cause in words. The profiler's own errors are of this kind.
    AdHoc(String),
    /// Another error, with a message.
    Compat {
        /// What failed.
        msg: String,
        /// Why.
        source: Box<dyn Error + Send + Sync>,
    },
    /// From `?` on an error of input or output.
    Io(io::Error),
    /// From `?` on an error of the clock.
    TimeSource(time::SystemTimeError),
}

impl PyroscopeError {
    /// An error with this message.
    pub fn new(message: &str) -> Self {
        Self::AdHoc(message.into())
    }

    /// An error that another one caused.
    pub fn new_with_source<E: Error + Send + Sync + 'static>(message: &str, source: E) -> Self {
        Self::Compat {
            msg: message.into(),
            source: source.into(),
        }
    }
}

impl fmt::Display for PyroscopeError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AdHoc(message) => out.write_str(message),
            Self::Compat { msg, source } => write!(out, "{msg}: {source}"),
            Self::Io(error) => error.fmt(out),
            Self::TimeSource(error) => error.fmt(out),
        }
    }
}

impl Error for PyroscopeError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Compat { source, .. } => Some(source.as_ref()),
            _ => None,
        }
    }
}

impl From<io::Error> for PyroscopeError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<time::SystemTimeError> for PyroscopeError {
    fn from(error: time::SystemTimeError) -> Self {
        Self::TimeSource(error)
    }
}

impl<T> From<sync::PoisonError<T>> for PyroscopeError {
    fn from(error: sync::PoisonError<T>) -> Self {
        Self::AdHoc(error.to_string())
    }
}
