//! Builds the command line with which Codex runs in a sandbox.

pub const PROGRAM: &str = "codex";

/// Returns the command line. Its last argument, `-`, makes Codex read the prompt on stdin.
///
/// `base_url` is where Codex is to send its model requests. That is the host's relay, which adds the key and counts the
/// cost. In a walk-away run, it is the model API itself.
pub fn argv(base_url: &str, model: Option<&str>) -> Vec<String> {
    // A "model provider" is Codex's name for the settings of a model API, and has nothing to do with a sandbox provider.
    // We define one, since its built-in one would use a WebSocket, which cannot be metered.
    let model_provider = format!(
        r#"model_providers.pcc={{name="git-pcc",base_url="{base_url}",env_key="OPENAI_API_KEY",wire_api="responses"}}"#
    );
    let fixed = [
        PROGRAM,
        "exec",
        "--json",
        // This turns off Codex's questions, which nobody is there to answer, and its own sandbox. That is safe because
        // this command line is only ever run inside one of git-pcc's sandboxes.
        "--dangerously-bypass-approvals-and-sandbox",
        "-c",
        "model_provider=pcc",
        "-c",
        &model_provider,
    ];

    let mut args = fixed.map(str::to_owned).to_vec();
    if let Some(model) = model {
        args.push(format!("--model={model}"));
    }
    args.push("-".to_owned());
    args
}
