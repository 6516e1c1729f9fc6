//! Profiles of time.

use super::{BackendConfig, BackendImpl, BackendSpec};

/// The collector's highest rate. The official SDK accepts any, so a higher one is not an error.
const MAX_RATE_HZ: u32 = 10_000;

/// How often time is sampled.
#[derive(Clone, Copy, Debug)]
pub struct PprofConfig {
    /// Samples a second, for each thread. 100 by default.
    pub sample_rate: u32,
}

impl Default for PprofConfig {
    fn default() -> Self {
        Self { sample_rate: 100 }
    }
}

/// Where threads use the CPU.
pub fn pprof_backend(config: PprofConfig, labels: BackendConfig) -> BackendImpl {
    of_time("cpu", config, labels)
}

/// Where threads spend their time, running or waiting.
pub fn wall_backend(config: PprofConfig, labels: BackendConfig) -> BackendImpl {
    of_time("wall", config, labels)
}

fn of_time(profile: &'static str, config: PprofConfig, labels: BackendConfig) -> BackendImpl {
    let settings = vec![("rate", config.sample_rate.min(MAX_RATE_HZ).to_string())];
    BackendSpec {
        profile,
        labels,
        settings,
        prepare: || Ok(()),
    }
    .into()
}
