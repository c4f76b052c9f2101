//! Tests which token goes to which GitLab host.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::ADD_CART;
use crate::support::forge::{ForgeKind, TOKEN};
use crate::support::{World, needs};

#[test]
fn a_token_in_the_environment_goes_only_to_its_own_host() {
    let mut world = World::new();
    let forge = world.forge(ForgeKind::GitLab);
    world.session("one", ADD_CART);
    world.set("GH_TOKEN", TOKEN);
    world.set("GITLAB_HOST", "other.test");
    world.pcc(&["pr", "one"]).refuses("there is no token").says("GITLAB_HOST=127.0.0.1");

    // Without a named API or GITLAB_HOST, the token is for gitlab.com.
    world.set("GITLAB_HOST", "");
    world.git(&["config", "--unset", "pcc.gitlab.api"]);
    world.git(&["config", "pcc.forge.kind", "gitlab"]);
    world.pcc(&["pr", "one"]).refuses("there is no token").says("glab auth login");
    assert_eq!(forge.calls(), [""; 0]);

    world.git(&["config", "pcc.gitlab.api", &forge.api()]);
    world.set("GITLAB_HOST", forge.web_url());
    world.pcc(&["pr", "one"]).exits(0);
    assert!(!world.has_on_disk(TOKEN));
}

#[test]
fn glabs_login_is_used_only_for_the_host_that_it_names() {
    let glab = needs::project_file("target/test-tools/glab/bin/glab");
    leave_out_unless!(needs::from_setup("glab", || glab.exists()));
    let mut world = World::new();
    let forge = world.forge(ForgeKind::GitLab);
    symlink(glab, world.root.join("bin/glab")).unwrap();
    world.session("one", ADD_CART);
    world.set("GITLAB_HOST", "other.test");
    world.set("GITLAB_TOKEN", "a-token-for-the-other-host");
    let log_in = |host: &str| {
        let path = world.home.join(".config/glab-cli/config.yml");
        world
            .write(&path, format!("token: names-no-host\nhosts:\n  {host}:\n    token: {TOKEN}\n"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o600)).unwrap();
    };

    log_in("third.test");
    world.pcc(&["pr", "one"]).refuses("there is no token");
    assert_eq!(forge.calls(), [""; 0]);
    log_in(&forge.server.address());
    world.pcc(&["pr", "one"]).exits(0);
}
