//! Adds what a `devcontainer.json` asks for to a detected environment. Whatever would run on the host or open the
//! sandbox is left out, and named.

use pcc_repo::integration::secrets::is_variable_name;
use serde_json::Value;

use super::files::{Files, folder_of, join, parse_json};
use super::values::{set_variable, shell_lines, texts};
use super::{Detection, compose};
use crate::templates::Dockerfile;

const OPENS_THE_SANDBOX: &str = "it would open the sandbox";
/// The keys that are not followed, each with the reason.
const LEFT_OUT: [(&str, &str); 11] = [
    ("initializeCommand", "it would run on this machine"),
    ("runArgs", OPENS_THE_SANDBOX),
    ("mounts", OPENS_THE_SANDBOX),
    ("workspaceMount", OPENS_THE_SANDBOX),
    ("privileged", OPENS_THE_SANDBOX),
    ("capAdd", OPENS_THE_SANDBOX),
    ("securityOpt", OPENS_THE_SANDBOX),
    ("appPort", "`git pcc sandbox forward` reaches a port"),
    ("forwardPorts", "`git pcc sandbox forward` reaches a port"),
    ("features", "they install as root; put them in a Dockerfile"),
    ("postAttachCommand", "no editor attaches to a sandbox"),
];
/// The commands that are followed, in their order. They may need any file, so all of them become `finish`.
const COMMANDS: [&str; 4] =
    ["onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand"];

pub fn add_to(detection: &mut Detection, files: &Files) {
    let nested = files.below(".devcontainer").find(|path| path.ends_with("/devcontainer.json"));
    let nested = nested.map(|path| format!(".devcontainer/{path}"));
    let paths = [".devcontainer/devcontainer.json", ".devcontainer.json"]
        .into_iter()
        .chain(nested.as_deref());
    let Some(path) = paths.into_iter().find(|path| files.has(path)) else { return };

    let text = files.text(path).ok_or_else(|| "it is not text".to_owned());
    match text.and_then(|text| parse_json(&text)) {
        Ok(config) => DevContainer { path, config, files }.add_to(detection),
        Err(problem) => {
            detection.left_out.push(format!("{path}, since it cannot be read: {problem}"))
        }
    }
}

struct DevContainer<'a> {
    path: &'a str,
    config: Value,
    files: &'a Files<'a>,
}

impl DevContainer<'_> {
    fn add_to(&self, detection: &mut Detection) {
        let Self { path, config, files } = self;
        detection.sources.push(path.to_string());
        for (key, reason) in LEFT_OUT {
            let is_empty = config[key].as_object().is_some_and(|table| table.is_empty())
                || config[key].as_array().is_some_and(Vec::is_empty);
            if !matches!(config[key], Value::Null | Value::Bool(false)) && !is_empty {
                self.leave_out(detection, key, reason);
            }
        }

        if let Some(image) = config["image"].as_str() {
            detection.template.image = Some(image.to_owned());
        } else if let Some(file) =
            config["build"]["dockerfile"].as_str().or(config["dockerFile"].as_str())
        {
            detection.template.dockerfile = self.dockerfile(file);
            if detection.template.dockerfile.is_none() {
                self.leave_out(
                    detection,
                    "the Dockerfile",
                    "it or its context is not in the repository",
                );
            }
        }
        if !config["dockerComposeFile"].is_null() {
            compose::add_to(detection, files, folder_of(path), config);
        }

        for (name, value) in
            ["containerEnv", "remoteEnv"].iter().flat_map(|key| texts(&config[key]))
        {
            match self.with_sandbox_variables(&value) {
                Some(value) if is_variable_name(&name) => {
                    set_variable(&mut detection.template.env, name, value)
                }
                _ => self.leave_out(
                    detection,
                    &format!("the variable {name}"),
                    "it comes from this machine; use --env or --secret",
                ),
            }
        }
        if detection.template.env.remove("HOME").is_some() {
            self.leave_out(
                detection,
                "the variable HOME",
                "a sandbox has a home folder of its own",
            );
        }
        for key in COMMANDS {
            for line in shell_lines(&config[key]) {
                match self.with_sandbox_variables(&line) {
                    Some(line) if line.split_whitespace().any(|word| word == "sudo") => {
                        self.leave_out(
                            detection,
                            key,
                            "a sandbox has no root; put it in a Dockerfile",
                        );
                    }
                    Some(line) => detection.template.finish.push(line),
                    None => self.leave_out(detection, key, "it uses a variable of this machine"),
                }
            }
        }
    }

    fn leave_out(&self, detection: &mut Detection, what: &str, reason: &str) {
        detection.left_out.push(format!("{what} in {}, since {reason}", self.path));
    }

    fn dockerfile(&self, file: &str) -> Option<Dockerfile> {
        let build = &self.config["build"];
        let folder = folder_of(self.path);
        let context = build["context"].as_str().or(self.config["context"].as_str());
        Some(Dockerfile {
            path: join(folder, file).filter(|path| self.files.has(path))?,
            context: join(folder, context.unwrap_or("."))?,
            target: build["target"].as_str().map(str::to_owned),
            args: texts(&build["args"])
                .into_iter()
                .filter(|(_, value)| !value.contains("${"))
                .collect(),
        })
    }

    /// Rewrites the specification's variables as a shell's. Returns `None` if one of them is the host's.
    fn with_sandbox_variables(&self, text: &str) -> Option<String> {
        let mut text =
            text.replace("${containerWorkspaceFolder}", "${PWD}").replace("${containerEnv:", "${");
        if let Some(folder) =
            self.config["workspaceFolder"].as_str().filter(|folder| folder.len() > 1)
        {
            text = text.replace(folder, "${PWD}");
        }
        if text.contains("${local") || text.contains("${env:") { None } else { Some(text) }
    }
}
