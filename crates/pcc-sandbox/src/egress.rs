//! What the sandbox of a walk-away run may reach by itself, and the keys that its provider holds for it. A
//! supervised run needs neither, because the host relays its requests.

use pcc_core::error::{Error, Result};
use pcc_core::network::Destination;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

/// The outgoing connections that a sandbox may make by itself.
#[derive(Clone, Debug, Default)]
pub struct Egress {
    /// The allowed destinations, each with its port if only one is allowed. If there is a model API, it comes
    /// first.
    pub destinations: Vec<(Destination, Option<u16>)>,
    pub keys: Vec<HeldKey>,
}

/// A key for the model API that is handed to the provider, since no host will be there to add it to requests.
#[derive(Clone, Debug)]
pub struct HeldKey {
    /// The environment variable in which the agent looks for the key.
    pub variable: &'static str,
    /// The HTTP header that carries the key.
    pub header_name: &'static str,
    /// The text that comes before the key in that header, such as `Bearer `.
    pub header_prefix: &'static str,
    pub value: SecretString,
}

impl Egress {
    /// Returns the allowed host names, including wildcards.
    pub(crate) fn host_names(&self) -> Vec<String> {
        self.destinations_as_text(|destination| !matches!(destination, Destination::Range(_)))
    }

    pub(crate) fn address_ranges(&self) -> Vec<String> {
        self.destinations_as_text(|destination| matches!(destination, Destination::Range(_)))
    }

    fn destinations_as_text(&self, is_wanted: fn(&Destination) -> bool) -> Vec<String> {
        let destinations = self.destinations.iter().map(|(destination, _port)| destination);
        destinations.filter(|destination| is_wanted(destination)).map(ToString::to_string).collect()
    }

    /// Returns the values of the keys, so that they can be redacted from messages.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.keys.iter().map(|key| key.value.clone())
    }

    /// Returns the one host that may be sent the keys, if there are any keys.
    pub(crate) fn host_for_keys(&self) -> Result<Option<&str>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        match self.destinations.first() {
            None => Ok(None),
            Some((Destination::Name(name), _)) => Ok(Some(name)),
            Some((other, _)) => Err(Error::usage(format!(
                "this provider adds a key only to requests for a host name, and the model API is at {other}"
            ))
            .hint("give the API's base address by name, or leave out --walk-away")),
        }
    }

    /// Returns the headers that carry the keys, as a JSON object.
    pub(crate) fn key_headers(&self) -> Map<String, Value> {
        let header = |HeldKey { header_name, header_prefix, value, .. }: &HeldKey| {
            (header_name.to_string(), format!("{header_prefix}{}", value.expose_secret()).into())
        };
        self.keys.iter().map(header).collect()
    }
}
