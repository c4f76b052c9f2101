//! A connection to a container engine, and what that engine can do.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::{SystemInfo, SystemInfoCgroupVersionEnum};
use bollard::{API_DEFAULT_VERSION, ClientVersion};
use pcc_core::error::{ENGINE_STOPPED_HINT, Error, Result, describe_with_sources};
use pcc_core::process::is_loopback;

use super::endpoint::Endpoint;
use super::transport;
use crate::storage::User;

/// The oldest API version that is supported, which is that of Docker 20.10.
const OLDEST_API: ClientVersion = ClientVersion { major_version: 1, minor_version: 41 };
const REQUEST_TIMEOUT_SECONDS: u64 = 300;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Engine {
    pub api: bollard::Docker,
    pub address: String,
    pub certificates: Option<std::path::PathBuf>,
    /// How messages name the engine, such as "Docker 28.2.2".
    pub name_and_version: String,
    /// The minor number of the API version that is spoken.
    pub api_minor: usize,
    pub is_podman: bool,
    info: SystemInfo,
}

impl Engine {
    /// Connects to the first candidate that answers. Unless `may_be_remote` is set, an engine on another machine is
    /// refused.
    pub async fn find(candidates: Vec<Endpoint>, may_be_remote: bool) -> Result<Self> {
        let mut first_failure = None;
        for endpoint in candidates {
            match Self::connect(&endpoint, may_be_remote).await {
                Ok(engine) => return Ok(engine),
                Err(error) if first_failure.is_none() => first_failure = Some(error),
                Err(_) => {}
            }
        }
        Err(first_failure.unwrap_or_else(|| {
            Error::environment("no container engine was found")
                .hint("start Docker or Podman, or set DOCKER_HOST")
        }))
    }

    async fn connect(endpoint: &Endpoint, may_be_remote: bool) -> Result<Self> {
        let Endpoint { address, source, certificates } = endpoint;
        let unreachable = |cause: String| {
            let hint = if address.starts_with("ssh:") {
                "`ssh HOST docker version` must work without a prompt"
            } else if certificates.is_some() {
                "check the engine's address, and the certificates that you have for it"
            } else if cause.contains("ermission denied") {
                "join the docker group, use a rootless engine, or use --provider native"
            } else {
                "start the engine, or use --provider native"
            };
            Error::environment(format!(
                "no container engine answers at {address} ({source}): {cause}"
            ))
            .hint(hint)
        };
        let api = client(endpoint, may_be_remote)?
            .map_err(|error| unreachable(describe_error(&error)))?;
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, async {
            tokio::try_join!(api.version(), api.info())
        })
        .await;
        let (version, info) = handshake
            .map_err(|_| unreachable("it timed out".to_owned()))?
            .map_err(|error| unreachable(describe_error(&error)))?;

        let is_podman =
            version.components.iter().flatten().any(|part| part.name.contains("Podman"));
        let name_and_version = format!(
            "{} {}",
            if is_podman { "Podman" } else { "Docker" },
            version.version.unwrap_or_default()
        );
        let api_minor = negotiate_api_version(
            version.api_version.as_deref(),
            version.min_api_version.as_deref(),
        )
        .ok_or_else(|| {
            Error::environment(format!("{name_and_version} at {address} is too old"))
                .hint("upgrade to Docker 20.10 or later")
        })?;
        if info.os_type.as_deref() != Some("linux") {
            return Err(Error::environment(format!(
                "{name_and_version} does not run Linux containers"
            ))
            .hint("switch it to Linux containers"));
        }

        // bollard negotiates a version but leaves it out of its requests, so it is added to each path here.
        let api = api.with_request_modifier(move |mut request| {
            let mut parts = request.uri().clone().into_parts();
            parts.path_and_query =
                parts.path_and_query.and_then(|path| format!("/v1.{api_minor}{path}").parse().ok());
            if let Ok(uri) = hyper::Uri::from_parts(parts) {
                *request.uri_mut() = uri;
            }
            request
        });
        Ok(Self {
            api,
            address: address.clone(),
            certificates: certificates.clone(),
            name_and_version,
            api_minor,
            is_podman,
            info,
        })
    }

    /// Returns the value of one of the engine's security options, such as `seccomp`.
    pub fn security_option(&self, name: &str) -> Option<&str> {
        let prefix = format!("name={name}");
        self.info.security_options.iter().flatten().find_map(|option| option.strip_prefix(&prefix))
    }

    /// Returns whether containers run on this very machine, and not in a virtual one.
    pub fn runs_on_this_system(&self) -> bool {
        let system = rustix::system::uname();
        let is_same = |theirs: &Option<String>, ours: &std::ffi::CStr| {
            theirs.as_deref() == ours.to_str().ok()
        };
        cfg!(target_os = "linux")
            && is_same(&self.info.name, system.nodename())
            && is_same(&self.info.kernel_version, system.release())
    }

    /// Returns the engine's processor, as Rust spells it.
    pub fn architecture(&self) -> &str {
        match self.info.architecture.as_deref().unwrap_or("") {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            other => other,
        }
    }

    pub fn cpus(&self) -> f64 {
        self.info.ncpu.unwrap_or(1) as f64
    }

    /// Returns whether the engine runs as an ordinary user. Podman 4 leaves that out of its security options, but
    /// then keeps its files in a folder of the user's.
    pub fn is_rootless(&self) -> bool {
        let owner = || Some(std::fs::metadata(self.info.docker_root_dir.as_ref()?).ok()?.uid());
        self.security_option("rootless").is_some()
            || self.is_podman && owner() == Some(User::for_sandbox().uid)
    }

    /// Returns whether the engine can apply a limit, given its `flag` for that limit. Podman's flags are
    /// unreliable, so its cgroup version decides.
    fn can_limit(&self, flag: Option<bool>) -> bool {
        if self.is_podman {
            !self.is_rootless() || self.info.cgroup_version != Some(SystemInfoCgroupVersionEnum::_1)
        } else {
            flag != Some(false)
        }
    }

    pub fn can_limit_cpus(&self) -> bool {
        self.can_limit(self.info.cpu_cfs_quota)
    }

    pub fn can_limit_memory(&self) -> bool {
        self.can_limit(self.info.memory_limit)
    }

    pub fn runtimes(&self) -> Vec<&str> {
        let mut names: Vec<&str> =
            self.info.runtimes.iter().flatten().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names
    }

    /// Returns the user that a container must run as for the files that it writes to belong to the host's user.
    pub fn container_user(&self) -> User {
        if self.is_rootless() && !self.is_podman {
            // In rootless Docker, id 0 is the user's own unprivileged account, and no other id maps to it.
            User::ROOT
        } else {
            User::for_sandbox()
        }
    }

    /// Returns the user namespace that goes with [`Self::container_user`].
    pub fn user_namespace_mode(&self) -> Option<&'static str> {
        match (self.is_rootless(), self.is_podman) {
            (true, true) => Some("keep-id"),
            (false, _) if self.security_option("userns").is_some() => Some("host"),
            _ => None,
        }
    }
}

/// Creates the client for an endpoint. The outer error refuses the address, and the inner one is a failure to reach
/// it.
fn client(endpoint: &Endpoint, may_be_remote: bool) -> Result<Result<bollard::Docker, ApiError>> {
    let address = &endpoint.address;
    if address.starts_with("unix://") {
        return Ok(bollard::Docker::connect_with_unix(
            address,
            REQUEST_TIMEOUT_SECONDS,
            API_DEFAULT_VERSION,
        ));
    }
    let url = url::Url::parse(address)
        .ok()
        .filter(|url| ["ssh", "tcp", "http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| {
        Error::usage(format!("{address:?} is not an engine's address"))
            .hint("give a unix://, ssh:// or tcp:// one")
    })?;
    match (url.scheme(), &endpoint.certificates) {
        ("tcp" | "http", None) if is_loopback(&url) => {
            Ok(bollard::Docker::connect_with_http(address, REQUEST_TIMEOUT_SECONDS, API_DEFAULT_VERSION))
        }
        _ if !may_be_remote => Err(Error::environment(format!(
            "the engine at {address} is remote or uses TLS, and this provider needs a local one"
        ))
        .hint("send the code there with --provider docker-remote, or stay here with --provider native")),
        ("ssh", _) => transport::over_ssh(&url, REQUEST_TIMEOUT_SECONDS),
        (_, Some(certificates)) => transport::over_tls(&url, certificates, REQUEST_TIMEOUT_SECONDS),
        (_, None) => Err(Error::usage(format!("the connection to {address} would not be encrypted"))
            .hint("set DOCKER_TLS_VERIFY and DOCKER_CERT_PATH, or use an ssh:// address")),
    }
}

/// Returns the minor API version to speak, which is bollard's or the nearest that the engine has. Returns `None` if
/// the engine is too old.
fn negotiate_api_version(newest: Option<&str>, oldest: Option<&str>) -> Option<usize> {
    let minor = |version: Option<&str>| version?.strip_prefix("1.")?.parse::<usize>().ok();
    let newest = minor(newest).filter(|newest| *newest >= OLDEST_API.minor_version)?;
    Some(newest.min(API_DEFAULT_VERSION.minor_version).max(minor(oldest).unwrap_or(0)))
}

/// Returns the engine's own message, without bollard's wrapping.
pub fn describe_error(error: &ApiError) -> String {
    match error {
        ApiError::DockerResponseServerError { message, .. } => message.trim().to_owned(),
        ApiError::DockerStreamError { error } => error.trim().to_owned(),
        ApiError::SocketNotFoundError(_) => "there is no such socket".to_owned(),
        ApiError::HyperLegacyError { err } => {
            let sources =
                std::iter::successors(Some(err as &dyn std::error::Error), |error| error.source());
            sources.last().map(ToString::to_string).unwrap_or_default()
        }
        other => describe_with_sources(other),
    }
}

/// Returns a function for `map_err` that puts `attempt` in front of the engine's message.
pub fn explain_failure(attempt: impl std::fmt::Display) -> impl FnOnce(ApiError) -> Error {
    move |error| {
        let is_cut_off = matches!(
            error,
            ApiError::HyperLegacyError { .. }
                | ApiError::HyperResponseError { .. }
                | ApiError::IOError { .. }
                | ApiError::SocketNotFoundError(_)
        );
        let error = Error::environment(describe_error(&error)).during(attempt);
        if is_cut_off { error.hint(ENGINE_STOPPED_HINT) } else { error }
    }
}

/// Turns the engine's answer that something does not exist into `None`.
pub fn none_if_missing<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_spoken_is_one_that_the_engine_has() {
        assert_eq!(negotiate_api_version(Some("1.40"), Some("1.12")), None);
        assert_eq!(negotiate_api_version(Some("1.41"), Some("1.12")), Some(41));
        assert_eq!(
            negotiate_api_version(Some("1.99"), Some("1.44")),
            Some(API_DEFAULT_VERSION.minor_version)
        );
        assert_eq!(negotiate_api_version(Some("1.99"), Some("1.90")), Some(90));
    }
}
