//! Makes sure that containers use the runtime that the user chose, such as gVisor, and never a weaker one.

use pcc_core::error::{Error, Result};

use super::Docker;
use super::engine::explain_failure;

/// Returns the name by which an engine with these registered runtimes knows the wanted one.
fn find_runtime<'a>(wanted: &'a str, registered: &[&'a str]) -> Option<&'a str> {
    // A name such as "io.containerd.kata.v2" stands for a shim: a program through which containerd starts a runtime.
    // The engine finds a shim on its PATH, so it works without being registered.
    let is_shim = wanted.starts_with("io.containerd.");
    if is_shim || registered.contains(&wanted) {
        return Some(wanted);
    }
    registered.iter().copied().find(|name| name.split(['-', '.']).any(|word| word == wanted))
}

impl Docker {
    /// Replaces the runtime's name in the options by the one that the engine has. For example, "kata" also finds a
    /// runtime that is registered as "kata-runtime".
    pub(super) fn resolve_runtime(&mut self) -> Result<()> {
        let Some(wanted) = &self.options.docker.runtime else { return Ok(()) };
        let registered = self.engine.runtimes();
        let Some(runtime) = find_runtime(wanted, &registered) else {
            let engine = &self.engine.name_and_version;
            return Err(Error::environment(format!("{engine} has no runtime named {wanted:?}"))
                .hint(format!(
                    "install it and register it with the engine, or use one of: {}",
                    registered.join(", ")
                )));
        };
        self.options.docker.runtime = Some(runtime.to_owned());
        Ok(())
    }

    /// Checks that a new container really has the chosen runtime. Podman lists runtimes, accepts one, and then uses
    /// its default.
    pub(super) async fn check_runtime(&self, container: &str) -> Result<()> {
        let Some(wanted) = &self.options.docker.runtime else { return Ok(()) };
        let details = self
            .engine
            .api
            .inspect_container(container, None)
            .await
            .map_err(explain_failure("cannot inspect the container"))?;
        if details.host_config.and_then(|config| config.runtime).as_ref() == Some(wanted) {
            return Ok(());
        }
        Err(Error::environment(format!(
            "{} ignores the choice of the runtime {wanted}",
            self.engine.name_and_version
        ))
        .hint("make that the engine's default runtime, and leave out --runtime"))
    }
}
