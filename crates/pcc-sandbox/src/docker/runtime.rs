//! Holds an engine to the runtime that the user chose, such as gVisor. It never lets a weaker one stand in.

use pcc_core::error::{Error, Result};

use super::Docker;
use super::engine::failed;

impl Docker {
    /// "kata" also finds a runtime that is registered as "kata-runtime".
    pub(super) fn settle_runtime(&mut self) -> Result<()> {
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

    /// Podman lists runtimes, accepts one, and then uses its default.
    pub(super) async fn check_runtime(&self, container: &str) -> Result<()> {
        let Some(wanted) = &self.options.docker.runtime else { return Ok(()) };
        let made = self
            .engine
            .api
            .inspect_container(container, None)
            .await
            .map_err(failed("cannot inspect the container"))?;
        if made.host_config.and_then(|config| config.runtime).as_ref() == Some(wanted) {
            return Ok(());
        }
        Err(Error::environment(format!(
            "{} ignores the choice of the runtime {wanted}",
            self.engine.title
        ))
        .hint("make that the engine's default runtime, and leave out --runtime"))
    }
}
