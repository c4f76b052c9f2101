//! Defines a service, such as a database, of which each sandbox gets its own.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use pcc_core::{sandbox_options, units};
use pcc_repo::integration::secrets::is_variable_name;
use serde::{Deserialize, Serialize};

use super::as_typed::texts_by_name;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_SERVICES: usize = 16;
const MAX_NAME_BYTES: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    /// A shell line that runs in the sandbox. With an image, its words replace the image's own command.
    pub command: Option<String>,
    pub image: Option<String>,
    /// The service is ready once this port accepts connections.
    pub port: Option<u16>,
    /// The service is ready once this shell line succeeds in the sandbox.
    pub ready: Option<String>,
    /// How long it may take to get ready.
    pub timeout: Option<String>,
    /// Whether it needs what `finish` does. Otherwise it is ready before that.
    #[serde(alias = "afterFinish")]
    pub after_finish: bool,
    #[serde(deserialize_with = "texts_by_name")]
    pub env: BTreeMap<String, String>,
}

/// Whether a name can be a host's name and part of a container's.
pub fn is_service_name(name: &str) -> bool {
    let is_allowed = |letter: u8| matches!(letter, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    name.len() <= MAX_NAME_BYTES
        && name.bytes().all(is_allowed)
        && name.starts_with(|letter: char| letter.is_ascii_lowercase())
        && !name.ends_with(['-', '_'])
}

/// Fails with the reason if one of the services is invalid.
pub fn check_all(services: &BTreeMap<String, Service>) -> Result<(), String> {
    if services.len() > MAX_SERVICES {
        return Err(format!("it has more than {MAX_SERVICES} services"));
    }
    let mut ports = HashSet::new();
    for (name, service) in services {
        service.check(name).map_err(|problem| format!("the service {name:?} {problem}"))?;
        if let Some(port) = service.port
            && !ports.insert(port)
        {
            return Err(format!("two services have the port {port}"));
        }
    }
    Ok(())
}

impl Service {
    fn check(&self, name: &str) -> Result<(), String> {
        let problem = if !is_service_name(name) {
            "must have a short name of lower-case letters, digits, '-' and '_'"
        } else if self.command.is_none() && self.image.is_none() {
            "needs a command or an image"
        } else if self.port == Some(0) || (self.port.is_none() && self.ready.is_none()) {
            "needs a port, or a command `ready` that succeeds once it is ready"
        } else if self.image.is_some() && self.arguments().is_none() {
            "has an unclosed quote in its command"
        } else if !self.env.keys().all(|name| is_variable_name(name)) {
            "has a variable with an invalid name"
        } else if self.timeout.as_deref().is_some_and(|text| units::parse_duration(text).is_err()) {
            "must have a timeout such as \"90s\""
        } else {
            return Ok(());
        };
        Err(problem.to_owned())
    }

    fn arguments(&self) -> Option<Vec<String>> {
        shlex::split(self.command.as_deref().unwrap_or_default())
    }

    pub(crate) fn timeout(&self) -> Duration {
        let given = self.timeout.as_deref().and_then(|text| units::parse_duration(text).ok());
        given.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Whether it is Postgres, whose open port does not yet mean that it is ready.
    pub(crate) fn is_postgres(&self) -> bool {
        let text = self.image.as_ref().or(self.command.as_ref()).map_or("", String::as_str);
        let mut words = text.split([' ', '/', ':']);
        // An address such as `postgres://localhost` is that of a client.
        let runs_it =
            !text.contains("://") && words.any(|word| ["postgres", "pg_ctl"].contains(&word));
        runs_it || self.port == Some(5432)
    }

    pub(crate) fn for_provider(&self, name: &str) -> sandbox_options::Service {
        let name = name.to_owned();
        match &self.image {
            Some(image) => sandbox_options::Service {
                name,
                image: Some(image.clone()),
                args: self.arguments().unwrap_or_default(),
                env: self.env.clone(),
            },
            None => sandbox_options::Service { name, ..Default::default() },
        }
    }
}
