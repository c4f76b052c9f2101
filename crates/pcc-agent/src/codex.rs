//! Builds the command line with which Codex runs in a sandbox.

pub const PROGRAM: &str = "codex";

/// Returns the command line. Its last argument, `-`, makes Codex read the prompt on stdin.
pub fn argv(base_url: &str, model: Option<&str>) -> Vec<String> {
    // Codex's built-in provider would use a WebSocket, which cannot be metered.
    let provider = format!(
        r#"model_providers.pcc={{name="git-pcc",base_url="{base_url}",env_key="OPENAI_API_KEY",wire_api="responses"}}"#
    );
    let fixed = [
        PROGRAM,
        "exec",
        "--json",
        "--dangerously-bypass-approvals-and-sandbox",
        "-c",
        "model_provider=pcc",
        "-c",
        &provider,
    ];

    let mut args = fixed.map(str::to_owned).to_vec();
    if let Some(model) = model {
        args.push(format!("--model={model}"));
    }
    args.push("-".to_owned());
    args
}
