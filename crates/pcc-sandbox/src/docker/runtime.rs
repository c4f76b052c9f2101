//! Makes sure that containers use the runtime that the user chose, such as gVisor, and never a weaker one.

use pcc_core::error::{Error, Result};

use super::Docker;
use super::engine::explain_failure;

impl Docker {
    /// Replaces the runtime's name in the options by the one that the engine has. For example, "kata" also finds a
    /// runtime that is registered as "kata-runtime".
    pub(super) fn resolve_runtime(&mut self) -> Result<()> {
        let Some(wanted) = &self.options.docker.runtime else { return Ok(()) };
        let known = self.engine.runtimes();
        let exact = known.iter().copied().find(|name| name == wanted);
        // A containerd shim needs no registering.
        let shim = || Some(wanted.as_str()).filter(|name| name.starts_with("io.containerd."));
        let variant =
            || known.iter().copied().find(|name| name.split(['-', '.']).any(|word| word == wanted));
        let runtime = exact.or_else(shim).or_else(variant).ok_or_else(|| {
            Error::environment(format!("{} has no runtime named {wanted:?}", self.engine.title))
                .hint(format!(
                    "install it and register it with the engine, or use one of: {}",
                    known.join(", ")
                ))
        })?;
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
            self.engine.title
        ))
        .hint("make that the engine's default runtime, and leave out --runtime"))
    }
}
