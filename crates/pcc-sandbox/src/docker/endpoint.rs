//! Finds the engine as the Docker CLI does: `DOCKER_HOST`, then the context, then the usual sockets.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::process::{bounded, env_var};
use pcc_core::sandbox_options::docker::Options;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The sockets of Docker Desktop, Colima, OrbStack and Rancher Desktop, below the home folder.
const HOME_SOCKETS: [&str; 6] = [
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".colima/default/docker.sock",
    ".config/colima/default/docker.sock",
    ".orbstack/run/docker.sock",
    ".rd/docker.sock",
];

/// An address at which an engine may be listening.
#[derive(Debug, PartialEq)]
pub struct Endpoint {
    pub address: String,
    /// Where the address came from, for messages.
    pub source: String,
    /// The folder that holds `ca.pem`, if the engine is reached over TLS.
    pub certificates: Option<PathBuf>,
}

/// Returns the addresses to try: the engine on which the run started, or else the host in the settings, or else
/// what the Docker CLI would use.
pub fn for_options(options: &Options) -> Result<Vec<Endpoint>> {
    if let Some(address) = options.engine.clone() {
        let certificates = options.certificates.as_deref().map(Path::to_owned);
        return Ok(vec![Endpoint {
            address,
            source: "where the run started".to_owned(),
            certificates,
        }]);
    }
    let Some(host) = &options.host else { return candidates(env_var) };

    // The setting holds an address or a context's name, and takes the place of both of Docker's variables.
    let replaced_variable = if host.contains("://") { "DOCKER_HOST" } else { "DOCKER_CONTEXT" };
    let mut endpoints = candidates(|name| match name {
        _ if name == replaced_variable => Some(host.clone()),
        "DOCKER_HOST" | "DOCKER_CONTEXT" => None,
        _ => env_var(name),
    })?;
    for endpoint in &mut endpoints {
        endpoint.source = "pcc.docker.host".to_owned();
    }
    Ok(endpoints)
}

pub fn hex_digest(bytes: &[u8]) -> String {
    pcc_core::hex(&Sha256::digest(bytes))
}

/// Returns the addresses that the Docker CLI would try, in order. If the user chose one, it is the only one.
pub fn candidates(variable: impl Fn(&str) -> Option<String>) -> Result<Vec<Endpoint>> {
    let home = PathBuf::from(variable("HOME").unwrap_or_default());
    let config_dir = variable("DOCKER_CONFIG").map_or(home.join(".docker"), PathBuf::from);
    if let Some(address) = variable("DOCKER_HOST") {
        let folder = variable("DOCKER_CERT_PATH").map_or(config_dir, PathBuf::from);
        let wants_tls = variable("DOCKER_TLS_VERIFY").or(variable("DOCKER_TLS")).is_some()
            || address.starts_with("https:");
        let certificates = if wants_tls { std::path::absolute(folder).ok() } else { None };
        return Ok(vec![Endpoint { address, source: "DOCKER_HOST".to_owned(), certificates }]);
    }

    let current = || read_json_string(&config_dir.join("config.json"), "/currentContext");
    if let Some(context) =
        variable("DOCKER_CONTEXT").or_else(current).filter(|name| name != "default")
    {
        let folder =
            |kind| config_dir.join("contexts").join(kind).join(hex_digest(context.as_bytes()));
        let meta = folder("meta").join("meta.json");
        let certificates = Some(folder("tls").join("docker")).filter(|path| path.exists());
        let address = read_json_string(&meta, "/Endpoints/docker/Host").ok_or_else(|| {
            Error::environment(format!("the Docker context {context:?} does not exist"))
                .hint("choose another with `docker context use NAME`")
        })?;
        return Ok(vec![Endpoint {
            address,
            source: format!("the Docker context {context}"),
            certificates,
        }]);
    }

    let runtime_dir = variable("XDG_RUNTIME_DIR")
        .unwrap_or_else(|| format!("/run/user/{}", rustix::process::getuid().as_raw()));
    let runtime_dir = Path::new(&runtime_dir);
    let mut sockets = vec!["/var/run/docker.sock".into(), runtime_dir.join("docker.sock")];
    if home.is_absolute() {
        sockets.extend(HOME_SOCKETS.map(|socket| home.join(socket)));
    }
    sockets.extend([runtime_dir.join("podman/podman.sock"), "/run/podman/podman.sock".into()]);

    let endpoint = |socket: PathBuf| Endpoint {
        address: format!("unix://{}", socket.display()),
        source: "a usual socket".to_owned(),
        certificates: None,
    };
    let podman = variable("CONTAINER_HOST").map(|address| Endpoint {
        address,
        source: "CONTAINER_HOST".to_owned(),
        certificates: None,
    });
    Ok(sockets.into_iter().filter(|socket| socket.exists()).map(endpoint).chain(podman).collect())
}

fn read_json_string(file: &Path, pointer: &str) -> Option<String> {
    let bytes = bounded::read_file(file, bounded::MAX_FILE_BYTES).ok()?;
    let json: Value = serde_json::from_str(&pcc_core::decode::lossy(&bytes)).ok()?;
    json.pointer(pointer)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_variable_beats_the_context_which_beats_the_usual_sockets() {
        let home = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(home.path().join(path).parent().unwrap()).unwrap();
            fs::write(home.path().join(path), text).unwrap();
        };
        let addresses = |set: &[(&str, &str)]| {
            let defaults = [
                ("HOME", home.path().to_str().unwrap()),
                ("XDG_RUNTIME_DIR", home.path().to_str().unwrap()),
            ];
            let found = candidates(|name| {
                set.iter()
                    .chain(&defaults)
                    .find(|pair| pair.0 == name)
                    .map(|pair| pair.1.to_owned())
            });
            found
                .map(|found| found.into_iter().map(|endpoint| endpoint.address).collect::<Vec<_>>())
        };
        for socket in ["docker.sock", ".colima/default/docker.sock", "podman/podman.sock"] {
            write(socket, "");
            assert!(
                addresses(&[])
                    .unwrap()
                    .contains(&format!("unix://{}/{socket}", home.path().display()))
            );
        }
        write(".docker/config.json", r#"{"currentContext":"local"}"#);
        let meta = ".docker/contexts/meta/25bf8e1a2393f1108d37029b3df5593236c755742ec93465bbafa9b290bddcf6/meta.json";
        write(meta, r#"{"Endpoints":{"docker":{"Host":"unix:///context"}}}"#);
        assert_eq!(addresses(&[]).unwrap(), ["unix:///context"]);
        assert_eq!(
            addresses(&[("DOCKER_HOST", "unix:///set"), ("DOCKER_CONTEXT", "local")]).unwrap(),
            ["unix:///set"]
        );
        assert!(addresses(&[("DOCKER_CONTEXT", "default")]).unwrap().len() >= 3);
        assert!(
            addresses(&[("DOCKER_CONTEXT", "gone")])
                .unwrap_err()
                .message
                .contains("\"gone\" does not exist")
        );
    }
}
