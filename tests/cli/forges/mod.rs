//! Tests what is the same on GitHub and GitLab, against a stand-in for each, and that others' clients accept those.

mod client;
mod following;
mod issues;
mod peers;
mod requests;
mod tokens;

use crate::support::World;
use crate::support::forge::{Forge, ForgeKind};

const ADD_CART: &str = "printf 'one\\n  two\\n' > cart; git add cart; git commit -qm 'Add a cart'";

/// Returns a world whose session `one` has the pull request number 1, which is ready for review.
fn with_pull_request(kind: ForgeKind) -> (World, Forge) {
    let mut world = World::new();
    let forge = world.forge(kind);
    world.session("one", ADD_CART);
    world.pcc(&["pr", "one", "--ready"]).exits(0);
    (world, forge)
}
