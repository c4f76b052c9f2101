//! Builds the command line and the settings with which Gemini CLI runs in a sandbox.

pub const PROGRAM: &str = "gemini";
/// The variable that makes Gemini CLI trust the workspace. In a folder that it does not trust, it will not run tools
/// without asking.
pub const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";

/// The path of the settings file, under the home folder.
pub const SETTINGS_FILE: &str = ".gemini/settings.json";
/// The settings that select the API key. With a base address set, Gemini CLI does not choose the key by itself.
pub const SETTINGS: &str = r#"{"security":{"auth":{"selectedType":"gemini-api-key"}}}"#;

pub fn argv(model: Option<&str>) -> Vec<String> {
    let mut args = [PROGRAM, "--approval-mode=yolo", "--output-format=stream-json"]
        .map(str::to_owned)
        .to_vec();
    if let Some(model) = model {
        args.push(format!("--model={model}"));
    }
    args
}
