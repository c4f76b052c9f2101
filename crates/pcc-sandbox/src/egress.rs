//! What a sandbox may reach by itself, and the keys that its provider holds, when no host is there to relay.

use pcc_core::error::{Error, Result};
use pcc_core::network::Destination;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default)]
pub struct Egress {
    /// The model API is the first, if there is one.
    pub destinations: Vec<(Destination, Option<u16>)>,
    pub keys: Vec<HeldKey>,
}

#[derive(Clone, Debug)]
pub struct HeldKey {
    /// Where the agent looks for it.
    pub variable: &'static str,
    /// The header that carries it, and what comes before it there.
    pub header: (&'static str, &'static str),
    pub value: SecretString,
}

impl Egress {
    /// Names and wildcards, then address ranges.
    pub(crate) fn names_and_ranges(&self) -> (Vec<String>, Vec<String>) {
        let (ranges, names): (Vec<_>, Vec<_>) = self
            .destinations
            .iter()
            .map(|(to, _)| to)
            .partition(|to| matches!(to, Destination::Range(_)));
        let texts = |list: Vec<&Destination>| list.iter().map(ToString::to_string).collect();
        (texts(names), texts(ranges))
    }

    /// The one host that may get the keys, if there are any.
    pub(crate) fn keyed_host(&self) -> Result<Option<&str>> {
        match self.destinations.first().filter(|_| !self.keys.is_empty()) {
            None => Ok(None),
            Some((Destination::Name(name), _)) => Ok(Some(name)),
            Some((other, _)) => Err(Error::usage(format!(
                "this provider adds a key only to requests for a host name, and the model API is at {other}"
            ))
            .hint("give the API's base address by name, or leave out --walk-away")),
        }
    }

    pub(crate) fn headers(&self) -> Map<String, Value> {
        let header = |HeldKey { header: (name, scheme), value, .. }: &HeldKey| {
            (name.to_string(), format!("{scheme}{}", value.expose_secret()).into())
        };
        self.keys.iter().map(header).collect()
    }
}
