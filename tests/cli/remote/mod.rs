//! Tests the remote providers, on the real cluster and Docker engine, and on fakes of the vendors'
//! APIs.

/// Defines one test for each provider from a function that takes a world and the provider's
/// service. The providers are a list in brackets, `vendors` or `everywhere`.
macro_rules! on_remote_providers {
    ([$($provider:ident),*] $name:ident) => {
        mod $name {
            $(#[test]
            fn $provider() {
                let (world, service) = or_leave_out!($crate::support::World::with_remote_provider(stringify!($provider).replace('_', "-").leak()));
                super::$name(world, &service);
            })*
        }
    };
    (vendors $name:ident) => { on_remote_providers!([e2b, daytona, cloudflare] $name); };
    (everywhere $name:ident) => { on_remote_providers!([kubernetes, docker_remote, docker_pool, e2b, daytona, cloudflare] $name); };
}

mod away;
mod collection;
mod docker;
mod faults;
mod kept;
mod kubernetes;
mod merges;
mod recovery;
mod runs;
mod selection;
mod vendors;
