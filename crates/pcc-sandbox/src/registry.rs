//! Finds providers by name.

use pcc_core::error::{Error, Result};

use crate::docker::{Docker, Pool, RemoteDocker};
use crate::native::Native;
use crate::remote::Remote;
use crate::remote::cloudflare::Cloudflare;
use crate::remote::daytona::Daytona;
use crate::remote::e2b::E2b;
use crate::{Options, Progress, Provider, RepoScope, catalogue};

/// Reaches a provider, which is enough for sandboxes that already exist.
pub async fn open(name: &str, site: &RepoScope, options: &Options) -> Result<Box<dyn Provider>> {
    let known = catalogue::facts(name).name;
    let own = site.clone();
    let options = options.clone();
    let site = site.clone();
    Ok(match name {
        catalogue::DOCKER => Box::new(Docker::open(site, options).await?),
        catalogue::NATIVE => Box::new(Native::new(site, options)),
        catalogue::DOCKER_POOL => {
            Box::new(Remote::new(known, site, Pool::open(own, options).await?))
        }
        catalogue::DOCKER_REMOTE => {
            Box::new(Remote::new(known, site, RemoteDocker::open(own, options).await?))
        }
        #[cfg(feature = "kubernetes")]
        catalogue::KUBERNETES => Box::new(Remote::new(
            known,
            site,
            crate::remote::kubernetes::Kubernetes::open(own, options).await?,
        )),
        catalogue::E2B => Box::new(Remote::new(known, site, E2b::open(own, options)?)),
        catalogue::DAYTONA => Box::new(Remote::new(known, site, Daytona::open(own, options)?)),
        catalogue::CLOUDFLARE => {
            Box::new(Remote::new(known, site, Cloudflare::open(own, options)?))
        }
        _ => {
            return Err(Error::environment(format!("this git-pcc has no provider named {name:?}"))
                .hint("upgrade git-pcc, with its default features"));
        }
    })
}

pub async fn open_prepared(
    name: &str,
    site: &RepoScope,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Box<dyn Provider>> {
    let mut provider = open(name, site, options).await?;
    provider.prepare(progress).await?;
    let facts = catalogue::facts(name);
    if options.docker.is_customised() && !facts.takes_an_image {
        progress(format!("Docker options do not apply to the {name} provider"));
    } else if !facts.is_docker
        && (options.docker.runtime.is_some() || options.docker.network.is_some())
    {
        progress(format!("of the Docker options, only the image applies to the {name} provider"));
    }
    Ok(provider)
}
