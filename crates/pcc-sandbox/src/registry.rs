//! Opens the implementation of each kind of provider.

use pcc_core::ProviderKind;
use pcc_core::error::{Error, Result};
use pcc_core::sandbox_options::Options;

use crate::docker::{Docker, Pool, RemoteDocker};
use crate::native::Native;
use crate::provider::{Provider, RepoScope};
use crate::remote::Remote;
use crate::remote::cloudflare::Cloudflare;
use crate::remote::daytona::Daytona;
use crate::remote::e2b::E2b;

/// Parses a provider's name from a stored report or record, which a later git-pcc may have written.
pub fn parse_stored_name(name: &str) -> Result<ProviderKind> {
    name.parse().map_err(|_| unknown_provider(name))
}

fn unknown_provider(name: &str) -> Error {
    Error::environment(format!("this git-pcc has no provider named {name:?}"))
        .hint("upgrade git-pcc, with its default features")
}

/// Connects to a provider. This is enough for working with sandboxes that already exist.
pub async fn open_provider(
    kind: ProviderKind,
    scope: &RepoScope,
    options: &Options,
) -> Result<Box<dyn Provider>> {
    let options = options.clone();
    Ok(match kind {
        ProviderKind::Docker => Box::new(Docker::open(scope.clone(), options).await?),
        ProviderKind::Native => Box::new(Native::new(scope.clone(), options)),
        ProviderKind::DockerPool => {
            Box::new(Remote::new(kind, scope, Pool::open(scope.clone(), options).await?))
        }
        ProviderKind::DockerRemote => {
            Box::new(Remote::new(kind, scope, RemoteDocker::open(scope.clone(), options).await?))
        }
        #[cfg(feature = "kubernetes")]
        ProviderKind::Kubernetes => {
            use crate::remote::kubernetes::Kubernetes;
            Box::new(Remote::new(kind, scope, Kubernetes::open(scope.clone(), options).await?))
        }
        #[cfg(not(feature = "kubernetes"))]
        ProviderKind::Kubernetes => return Err(unknown_provider(kind.name())),
        ProviderKind::E2b => Box::new(Remote::new(kind, scope, E2b::open(scope.clone(), options)?)),
        ProviderKind::Daytona => {
            Box::new(Remote::new(kind, scope, Daytona::open(scope.clone(), options)?))
        }
        ProviderKind::Cloudflare => {
            Box::new(Remote::new(kind, scope, Cloudflare::open(scope.clone(), options)?))
        }
    })
}

/// Connects to a provider and makes it ready to create sandboxes.
pub async fn open_ready_provider(
    kind: ProviderKind,
    scope: &RepoScope,
    options: &Options,
) -> Result<Box<dyn Provider>> {
    let mut provider = open_provider(kind, scope, options).await?;
    provider.make_ready().await?;

    let capabilities = provider.capabilities();
    let sets_more_than_image = options.docker.runtime.is_some() || options.docker.network.is_some();
    if options.docker.is_customised() && !capabilities.takes_image {
        scope.events.note(format!("Docker options do not apply to the {kind} provider"));
    } else if sets_more_than_image && !capabilities.follows_docker_options {
        scope
            .events
            .note(format!("of the Docker options, only the image applies to the {kind} provider"));
    }
    Ok(provider)
}
