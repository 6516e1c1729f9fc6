//! The agent and its builder.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::{BackendImpl, BackendSpec, Tag};
use crate::config::{json_string, Setting};
pub use crate::config::{BasicAuth, PyroscopeConfig};
use crate::profiler::{self, Request};
use crate::{sys, Result, ThreadId};

/// Configures an agent. Anything not set here comes from the `RINGPROF_*` and `PYROSCOPE_*`
/// variables.
#[must_use]
pub struct PyroscopeAgentBuilder {
    config: PyroscopeConfig,
    backends: Vec<BackendSpec>,
    settings: Vec<Setting>,
}

/// Nothing implements this. It explains why [`PyroscopeAgentBuilder::func`] does not compile.
#[diagnostic::on_unimplemented(
    message = "ringprof has no report callback: stacks get their names in another process",
    label = "replace `.func(...)` by stack rules",
    note = "for example `.rule(\"drop std::*\")` or `.rule(\"drop-tag user\")`; see docs/rules.md"
)]
pub trait ReportCallback {}

impl PyroscopeAgentBuilder {
    /// An empty `url` or `application_name` is left to the environment. The back end sets the rate.
    pub fn new(
        url: impl AsRef<str>,
        application_name: impl AsRef<str>,
        sample_rate: u32,
        spy_name: impl AsRef<str>,
        spy_version: impl AsRef<str>,
        backend: BackendImpl,
    ) -> Self {
        let config = PyroscopeConfig {
            url: url.as_ref().into(),
            application_name: application_name.as_ref().into(),
            tags: HashMap::new(),
            sample_rate,
            spy_name: spy_name.as_ref().into(),
            spy_version: spy_version.as_ref().into(),
            basic_auth: None,
            tenant_id: None,
            http_headers: HashMap::new(),
            upload_interval: Duration::ZERO,
        };
        Self {
            config,
            backends: vec![backend.spec],
            settings: Vec::new(),
        }
    }

    /// The server's base URL.
    pub fn url(mut self, url: impl AsRef<str>) -> Self {
        self.config.url = url.as_ref().into();
        self
    }

    /// HTTP basic authentication.
    pub fn basic_auth(mut self, username: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        let (username, password) = (username.as_ref().into(), password.as_ref().into());
        self.config.basic_auth = Some(BasicAuth { username, password });
        self
    }

    /// Tags for every sample, in place of those of an earlier call.
    pub fn tags(mut self, tags: Vec<(&str, &str)>) -> Self {
        self.config.tags = tags
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        self
    }

    /// Sent as `X-Scope-OrgID`.
    pub fn tenant_id(mut self, tenant_id: String) -> Self {
        self.config.tenant_id = Some(tenant_id);
        self
    }

    /// Sent with every request.
    pub fn http_headers(mut self, http_headers: HashMap<String, String>) -> Self {
        self.config.http_headers = http_headers;
        self
    }

    /// The time that each pushed profile covers, from 10 ms to an hour.
    pub fn upload_interval(mut self, upload_interval: Duration) -> Self {
        self.config.upload_interval = upload_interval;
        self
    }

    /// Does not compile: use [`rule`](Self::rule).
    pub fn func(self, _callback: impl ReportCallback) -> Self {
        self
    }

    /// Adds another kind of profile.
    pub fn backend(mut self, backend: BackendImpl) -> Self {
        self.backends.push(backend.spec);
        self
    }

    /// Adds a stack rule, such as `drop std::*`.
    pub fn rule(self, rule: impl AsRef<str>) -> Self {
        self.setting("rules", format!("[{}]", json_string(rule.as_ref())))
    }

    /// Adds a file that covers the whole run: `.html`, `.pb.gz` and so on.
    pub fn output(self, path: impl AsRef<Path>) -> Self {
        self.setting("output", path.as_ref().to_string_lossy())
    }

    /// Any setting, by the name of its flag: `("auth-token-file", "/run/token")`.
    pub fn setting(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.settings
            .push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Checks that the back ends can work. The settings are checked at the start.
    pub fn build(self) -> Result<PyroscopeAgent<PyroscopeAgentReady>> {
        self.backends.iter().try_for_each(|spec| (spec.prepare)())?;
        let request = Arc::new(Request {
            backends: self.backends,
            defaults: Vec::new(),
            settings: Vec::new(),
        });
        Ok(PyroscopeAgent {
            config: self.config,
            settings: self.settings,
            request,
            state: PhantomData,
        })
    }
}

/// [`PyroscopeAgentReady`] or [`PyroscopeAgentRunning`].
pub trait PyroscopeAgentState {}

/// The agent can be started.
#[derive(Debug)]
pub struct PyroscopeAgentReady;

/// The agent is profiling.
#[derive(Debug)]
pub struct PyroscopeAgentRunning;

impl PyroscopeAgentState for PyroscopeAgentReady {}
impl PyroscopeAgentState for PyroscopeAgentRunning {}

/// Starts and stops profiling. One that is dropped while it runs goes on until the process ends.
pub struct PyroscopeAgent<S: PyroscopeAgentState> {
    /// Read at each start.
    pub config: PyroscopeConfig,
    settings: Vec<Setting>,
    request: Arc<Request>,
    state: PhantomData<S>,
}

impl<S: PyroscopeAgentState> PyroscopeAgent<S> {
    /// Stops the agent if it runs, and ends it.
    pub fn shutdown(self) {
        let _ = profiler::leave(&self.request); // only another agent's restart can fail
    }

    fn into_state<T: PyroscopeAgentState>(self) -> PyroscopeAgent<T> {
        let Self {
            config,
            settings,
            request,
            ..
        } = self;
        PyroscopeAgent {
            config,
            settings,
            request,
            state: PhantomData,
        }
    }
}

impl PyroscopeAgent<PyroscopeAgentReady> {
    /// Samples every thread, and the children that are forked from now on.
    pub fn start(mut self) -> Result<PyroscopeAgent<PyroscopeAgentRunning>> {
        self.request = Arc::new(Request {
            backends: self.request.backends.clone(),
            defaults: self.config.sdk_defaults(),
            settings: [self.config.settings(), self.settings.clone()].concat(),
        });
        profiler::join(&self.request)?;
        Ok(self.into_state())
    }
}

/// Adds or removes a tag of the thread that calls it.
type TagCall = fn(String, String) -> Result<()>;

impl PyroscopeAgent<PyroscopeAgentRunning> {
    /// Stops, and ships the last profile within the `stop-timeout` setting. A server that is down
    /// is no error here; [`flush`](Self::flush) reports it.
    pub fn stop(self) -> Result<PyroscopeAgent<PyroscopeAgentReady>> {
        profiler::leave(&self.request)?;
        Ok(self.into_state())
    }

    /// Ships what has been sampled so far, and brings the output files up to date.
    pub fn flush(&self) -> Result<()> {
        // SAFETY: it has no preconditions.
        sys::check(unsafe { sys::ringprof_flush() })
    }

    /// Two functions, which add and remove a tag of the thread that calls them.
    pub fn tag_wrapper(&self) -> (TagCall, TagCall) {
        (
            |key, value| ThreadId::of_caller().add_tag(&Tag::new(key, value)),
            |key, value| ThreadId::of_caller().remove_tag(&Tag::new(key, value)),
        )
    }

    /// Tags any thread's samples. Of several values for one key, the newest counts.
    pub fn add_thread_tag(&self, thread_id: ThreadId, tag: Tag) -> Result<()> {
        thread_id.add_tag(&tag)
    }

    /// Removes that key and value.
    pub fn remove_thread_tag(&self, thread_id: ThreadId, tag: Tag) -> Result<()> {
        thread_id.remove_tag(&tag)
    }
}
