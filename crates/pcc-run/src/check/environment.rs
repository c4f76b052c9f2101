//! Describes the sandbox that a check runs in, so that a verdict is reused only for the same kind of sandbox.
//! Only the names of secrets are ever used here, never their values.

use std::path::Path;

use pcc_core::error::{Error, Result};
use pcc_sandbox::Provider;
use pcc_store::CheckList;
use serde_json::json;

use crate::gateway::Grants;
use crate::prepare::Prepared;
pub use crate::prepare::check_list;
use crate::request::RunOptions;

/// A sandbox without an image of its own has the programs in these folders of the host.
const HOST_PROGRAMS: [&str; 2] = ["/usr/bin", "/usr/local/bin"];

/// Returns the options that a list was recorded with. Those that are `given` now override them.
pub fn recorded_options(list: &CheckList, given: &RunOptions) -> Result<RunOptions> {
    let recorded = serde_json::from_value(list.sandbox.clone()).map_err(|error| {
        Error::environment(format!("the record of its own check cannot be read: {error}"))
            .hint("run the check yourself, and land it with --no-check")
    })?;
    Ok(given.clone().over(recorded))
}

/// A digest of everything about a check's sandbox that could change its verdict.
pub(super) fn digest(prepared: &Prepared, provider: &dyn Provider) -> String {
    let resolved = &prepared.resolved;
    // Where the wanted version is missing, another stands in, and its verdict is not that of the wanted one.
    let host_tools: Vec<_> = provider
        .options()
        .tools
        .iter()
        .filter_map(pcc_sandbox::host_program_of)
        .map(|program| pcc_core::lossy_path(&program.canonicalize().unwrap_or(program)))
        .collect();
    let description = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "provider": provider.kind().name(),
        "options": provider.options(),
        "image": provider.image_id(),
        "host_programs": HOST_PROGRAMS.map(|folder| pcc_core::files::modified(Path::new(folder))),
        "host_tools": host_tools,
        "template": resolved.template,
        "env": prepared.request.options.env,
        "network": format!("{:?}", resolved.policy),
        "grants": prepared.request.options.grants,
        "timeout": resolved.timeout,
        "skip_filters": resolved.skip_filters,
        "share_objects": resolved.share_objects,
    });
    pcc_core::digest([description.to_string()])
}

/// Whether two sandboxes with this one's digest are the same. The digest cannot cover the value of a secret, the
/// files in a shared folder, the other containers on a Docker network, or the image behind a name on another machine.
pub(super) fn is_fully_described(prepared: &Prepared, provider: &dyn Provider) -> bool {
    prepared.request.options.grants == Grants::default()
        && provider.options().share.is_empty()
        && !provider.has_network()
        && provider.capabilities().shares_host_files
}
