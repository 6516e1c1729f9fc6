//! An agent's configuration, and its translation into the collector's settings.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

/// A user and password for HTTP basic authentication.
#[derive(Clone, PartialEq, Eq)]
pub struct BasicAuth {
    /// The user.
    pub username: String,
    /// The password, which `Debug` leaves out.
    pub password: String,
}

impl fmt::Debug for BasicAuth {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("BasicAuth")
            .field("username", &self.username)
            .finish_non_exhaustive()
    }
}

/// The builder's configuration. An empty string leaves the choice to the environment.
#[derive(Clone)]
#[non_exhaustive]
pub struct PyroscopeConfig {
    /// The server's base URL.
    pub url: String,
    /// The `service_name` that profiles are filed under.
    pub application_name: String,
    /// For every sample.
    pub tags: HashMap<String, String>,
    /// Not used: the rate is the back end's.
    pub sample_rate: u32,
    /// Not sent.
    pub spy_name: String,
    /// Sent as the label `otel.scope.version`.
    pub spy_version: String,
    /// For the server.
    pub basic_auth: Option<BasicAuth>,
    /// Sent as `X-Scope-OrgID`.
    pub tenant_id: Option<String>,
    /// Sent with every request.
    pub http_headers: HashMap<String, String>,
    /// The time that each pushed profile covers. Zero, the default, leaves it to the environment,
    /// or 10 s if that does not set it.
    pub upload_interval: Duration,
}

/// Leaves out the fields that may hold a secret.
impl fmt::Debug for PyroscopeConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("PyroscopeConfig")
            .field("application_name", &self.application_name)
            .field("tags", &self.tags)
            .finish_non_exhaustive()
    }
}

/// A name of the settings table, and its value.
pub(crate) type Setting = (String, String);

impl PyroscopeConfig {
    pub(crate) fn settings(&self) -> Vec<Setting> {
        let auth = self.basic_auth.as_ref();
        let interval = Some(self.upload_interval).filter(|time| !time.is_zero());
        [
            ("server", Some(self.url.clone())),
            ("app", Some(self.application_name.clone())),
            ("auth-user", auth.and_then(|auth| exactly(&auth.username))),
            (
                "auth-password",
                auth.and_then(|auth| exactly(&auth.password)),
            ),
            ("tenant", self.tenant_id.clone()),
            ("tags", json_object(&self.tags)),
            ("headers", json_object(&self.http_headers)),
            (
                "interval",
                interval.map(|time| format!("{}ms", time.as_millis())),
            ),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value.filter(|text| !text.is_empty())?)))
        .collect()
    }

    /// The defaults and labels of the `pyroscope` crate, which users' queries may rely on. The
    /// collector applies these last, and only where no option or variable is set.
    pub(crate) fn sdk_defaults(&self) -> Vec<Setting> {
        let tags = [
            ("process.runtime.name", "rust"),
            (
                "process.runtime.version",
                option_env!("RINGPROF_RUSTC").unwrap_or_default(),
            ),
            ("otel.scope.name", "com.grafana.pyroscope/rust"),
            ("otel.scope.version", &self.spy_version),
        ]
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
        let label_names = Some("as-given".into());

        [("tags", json_object(&tags)), ("label-names", label_names)]
            .into_iter()
            .filter_map(|(name, value)| Some((format!("sdk-default:{name}"), value?)))
            .collect()
    }
}

/// Quotes a value so that it arrives unchanged: the collector strips blanks and one pair of quotes.
fn exactly(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| format!("\"{text}\""))
}

fn json_object(pairs: &HashMap<String, String>) -> Option<String> {
    let items: Vec<_> = BTreeMap::from_iter(pairs)
        .into_iter()
        .map(|(key, value)| format!("{}:{}", json_string(key), json_string(value)))
        .collect();
    (!items.is_empty()).then(|| format!("{{{}}}", items.join(",")))
}

pub(crate) fn json_string(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '\0' => quoted.push(char::REPLACEMENT_CHARACTER),
            '"' | '\\' => quoted.extend(['\\', letter]),
            ..='\x1f' => quoted += &format!("\\u{:04x}", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}
