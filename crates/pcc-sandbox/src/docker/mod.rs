//! The three providers that run sandboxes on a Docker or Podman engine, through its API alone.
//!
//! `provider` is `docker`, whose containers mount the run's folder. `remote` is `docker-remote`, and `pool` is
//! `docker-pool`. Both of those are backends that reuse [`Docker`]'s engine, image and container operations.

mod build;
mod container;
mod direct_socket;
mod endpoint;
mod engine;
mod image;
mod operations;
mod ownership;
mod pool;
mod project_image;
mod provider;
mod remote;
mod runtime;
mod services;
mod transport;
mod usage;

pub(crate) use build::guest_for_processor;
pub use build::{Build, build_sandbox_image};
pub(crate) use pool::Pool;
pub use project_image::{ProjectBuild, build_project_image, project_image_name};
pub(crate) use provider::Docker;
pub(crate) use remote::RemoteDocker;
