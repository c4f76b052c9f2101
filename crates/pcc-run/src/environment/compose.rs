//! Reads the Compose files of a dev container. Its main service gives the image, and each other one becomes a service.

use std::collections::BTreeMap;

use pcc_repo::integration::secrets::is_variable_name;
use serde_json::{Map, Value};

use super::Detection;
use super::files::{Files, folder_of, join};
use super::values::{set_variable, shell_lines, texts};
use crate::templates::{Dockerfile, Service, is_service_name};

const MAX_FILE_BYTES: usize = 256 << 10;
/// The keys of a service that are not followed, since they would give it something of the host's.
const LEFT_OUT: [&str; 8] = [
    "volumes",
    "env_file",
    "secrets",
    "privileged",
    "cap_add",
    "devices",
    "security_opt",
    "entrypoint",
];
/// The port of each usual image, for a service that names none.
const USUAL_PORTS: [(&str, u16); 13] = [
    ("elasticsearch", 9200),
    ("mailpit", 1025),
    ("mariadb", 3306),
    ("memcached", 11211),
    ("minio", 9000),
    ("mongo", 27017),
    ("mysql", 3306),
    ("pgvector", 5432),
    ("postgis", 5432),
    ("postgres", 5432),
    ("rabbitmq", 5672),
    ("redis", 6379),
    ("valkey", 6379),
];

/// `config` is the `devcontainer.json` in `folder`.
pub fn add_to(detection: &mut Detection, files: &Files, folder: &str, config: &Value) {
    let listed = &config["dockerComposeFile"];
    let names = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
    let mut services = Map::new();
    let mut first_path = None;
    for name in names.iter().filter_map(Value::as_str) {
        match read(files, join(folder, name)) {
            Ok((path, mut file)) => {
                merge(&mut services, file["services"].take());
                first_path.get_or_insert(path);
            }
            Err(problem) => {
                detection.left_out.push(format!("{name}, since it cannot be read: {problem}"))
            }
        }
    }
    let Some(path) = first_path else { return };

    let main = config["service"].as_str().unwrap_or_default();
    let is_wanted = |name: &str| {
        config["runServices"].as_array().is_none_or(|names| names.contains(&name.into()))
    };
    for (name, described) in &services {
        let is_needed = services.get(main).is_some_and(|main| depends_on(main, name));
        if name != main && !is_needed && (!is_wanted(name) || !described["profiles"].is_null()) {
            continue;
        }
        let mut leave_out = |what: String, reason: &str| {
            detection.left_out.push(format!("{what} in {path}, since {reason}"))
        };
        for key in LEFT_OUT.iter().filter(|key| !described[**key].is_null()) {
            leave_out(
                format!("{key} of {name}"),
                "a container gets nothing of this machine, and starts as its image says",
            );
        }
        let (env, from_the_host) = variables(&described["environment"]);
        for variable in from_the_host {
            leave_out(format!("the variable {variable} of {name}"), "it comes from this machine");
        }

        if name == main {
            let template = &mut detection.template;
            template.dockerfile = dockerfile(&described["build"], files, folder_of(&path));
            template.image = if template.dockerfile.is_none() { image(described) } else { None };
            for (name, value) in env {
                set_variable(&mut template.env, name, value);
            }
            continue;
        }
        let is_taken = |port| detection.template.services.values().any(|other| other.port == port);
        match service(name, described, env) {
            Ok(service) if is_taken(service.port) => {
                leave_out(format!("the service {name}"), "another has its port")
            }
            Ok(service) => {
                detection.template.services.insert(name.clone(), service);
            }
            Err(reason) => leave_out(format!("the service {name}"), reason),
        }
    }
}

fn read(files: &Files, path: Option<String>) -> Result<(String, Value), String> {
    let path = path.ok_or("it is outside the repository")?;
    let text = files.text(&path).ok_or("it is not committed as text")?;
    if text.len() > MAX_FILE_BYTES {
        return Err("it is larger than 256 KiB".to_owned());
    }
    let file: Map<String, Value> = serde_saphyr::from_str(&text)
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
    Ok((path, file.into()))
}

/// Lays a later file's table over an earlier one's, key by key.
fn merge(earlier: &mut Map<String, Value>, later: Value) {
    let Value::Object(later) = later else { return };
    for (key, value) in later {
        match earlier.get_mut(&key) {
            Some(Value::Object(inner)) if value.is_object() => merge(inner, value),
            _ => {
                earlier.insert(key, value);
            }
        }
    }
}

fn depends_on(service: &Value, name: &str) -> bool {
    let needed = &service["depends_on"];
    !needed[name].is_null() || needed.as_array().is_some_and(|names| names.contains(&name.into()))
}

/// Replaces each `${NAME:-default}` by its default. Returns `None` if the text needs a variable of the host.
fn without_host_variables(text: &str) -> Option<String> {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        result += before;
        if let Some(after_escape) = after.strip_prefix('$') {
            result.push('$');
            rest = after_escape;
            continue;
        }
        let (inside, after_variable) = after.strip_prefix('{')?.split_once('}')?;
        result += inside.split_once('-').filter(|(name, _)| !name.contains('?'))?.1;
        rest = after_variable;
    }
    Some(result + rest)
}

/// Returns the variables of a table or of a list of `NAME=VALUE`, and the names of those that come from the host.
fn variables(described: &Value) -> (BTreeMap<String, String>, Vec<String>) {
    let mut pairs: Vec<_> =
        texts(described).into_iter().map(|(name, value)| (name, Some(value))).collect();
    for entry in described.as_array().into_iter().flatten().filter_map(Value::as_str) {
        pairs.push(match entry.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (entry.to_owned(), None),
        });
    }

    let mut env = BTreeMap::new();
    let mut from_the_host = Vec::new();
    for (name, value) in pairs {
        match value.as_deref().and_then(without_host_variables) {
            Some(value) if is_variable_name(&name) => {
                env.insert(name, value);
            }
            _ => from_the_host.push(name),
        }
    }
    (env, from_the_host)
}

fn image(described: &Value) -> Option<String> {
    without_host_variables(described["image"].as_str()?)
}

fn dockerfile(build: &Value, files: &Files, folder: &str) -> Option<Dockerfile> {
    let context = build.as_str().or_else(|| {
        Some(build.as_object()?.get("context").and_then(Value::as_str).unwrap_or("."))
    })?;
    let context = join(folder, context)?;
    Some(Dockerfile {
        path: join(&context, build["dockerfile"].as_str().unwrap_or("Dockerfile"))
            .filter(|path| files.has(path))?,
        target: build["target"].as_str().map(str::to_owned),
        args: variables(&build["args"]).0,
        context,
    })
}

fn service(
    name: &str,
    described: &Value,
    env: BTreeMap<String, String>,
) -> Result<Service, &'static str> {
    if !is_service_name(name) {
        return Err("its name cannot be a host's");
    }
    let image = image(described).ok_or("it has no ready-made image")?;
    let image_name = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
    let usual_port = USUAL_PORTS.into_iter().find(|(known, _)| Some(*known) == image_name);
    let port = (port_inside(&described["ports"][0])
        .or_else(|| port_inside(&described["expose"][0])))
    .or(usual_port.map(|(_, port)| port))
    .ok_or("it names no port to wait for")?;
    let command = match shell_lines(&described["command"]).pop() {
        Some(line) => Some(
            without_host_variables(&line).ok_or("its command uses a variable of this machine")?,
        ),
        None => None,
    };
    Ok(Service { image: Some(image), port: Some(port), command, env, ..Service::default() })
}

/// Returns the container's side of a port, as in `127.0.0.1:15432:5432/tcp`.
fn port_inside(port: &Value) -> Option<u16> {
    match port.get("target").unwrap_or(port) {
        Value::String(text) => text.rsplit(':').next()?.split('/').next()?.parse().ok(),
        other => other.as_u64()?.try_into().ok(),
    }
}
