//! Tests what a command in a sandbox can and cannot do to the host.

use std::fs;

use crate::support::{Finished, Terminal, World, assert_has};

on_each_provider!(
    the_host_cannot_be_changed_or_read,
    it_has_no_privilege_and_no_interface,
    toolchains_are_visible_but_read_only,
    the_users_processes_and_terminal_are_out_of_reach,
    git_works_inside,
    it_all_works_for_a_user_who_is_not_root,
    private_objects_reach_the_sandbox_as_a_copy,
);

fn host_state(world: &World) -> Vec<String> {
    let read = |path| fs::read_to_string(world.repo.join(path)).unwrap_or_default();
    let refs = world.git(&[
        "for-each-ref",
        "--format=%(refname) %(objectname)",
        "refs/heads/main",
        "refs/heads/other",
        "refs/heads/new",
        "refs/tags",
    ]);
    vec![
        refs,
        world.git(&["status", "--porcelain", "--ignored"]),
        read(".git/config"),
        read(".git/hooks/post-checkout"),
        read(".git/HEAD"),
    ]
}

fn the_host_cannot_be_changed_or_read(mut world: World) {
    world.git(&["branch", "other"]);
    world.git(&[
        "remote",
        "add",
        "origin",
        "https://user:planted-in-a-remote@example.invalid/repo",
    ]);
    world.write(world.home.join(".ssh/id"), "planted-in-home");
    world.write("untracked", "planted-in-the-checkout");
    world.set("MY_TOKEN", "planted-in-the-environment");
    let before = host_state(&world);
    let home = world.home.display();
    let repo = world.repo.display();
    let script = format!(
        "set +e
        echo x > x && git add x && git commit -qm Inside
        for dir in {repo}/.git $(git rev-parse --git-common-dir) /pcc/borrowed/0/..; do
            mkdir -p $dir/hooks; echo evil > $dir/hooks/post-checkout; echo '[core]' >> $dir/config
        done
        git config core.fsmonitor evil; git branch -f main; git branch -f other; git branch new; git tag v1
        echo evil > {repo}/README.md
        touch /pcc/borrowed/0/evil && echo wrote-objects
        rm .git && echo removed-the-pointer
        cat {home}/.ssh/id ~/.ssh/id /proc/*/root{home}/.ssh/id {repo}/untracked /proc/*/environ; env; git config --list
        echo reached-the-end"
    );

    let run = world.sh(&[], &script).exits(0).says("reached-the-end");

    assert!(
        ["planted-in", "wrote-objects", "removed-the-pointer"]
            .iter()
            .all(|bad| !run.stdout.contains(bad)),
        "{}",
        run.stdout
    );
    assert_eq!(host_state(&world), before);
    assert_eq!(world.git(&["log", "-1", "--format=%s", "pcc/job"]), "Inside");
    world.git(&["fsck", "--strict"]);
}

fn it_has_no_privilege_and_no_interface(world: World) {
    let script = "cat /proc/self/status; echo uid $(id -u); echo links $(tail -n +3 /proc/net/dev | cut -d: -f1) end
        for path in /x /usr/x /etc/x /pcc/kit/x; do ! touch $path || exit 1; done
        getent hosts $(uname -n)
        ! unshare --user true || exit 1
        ! chmod 666 /dev/null || exit 1
        ! ls /var/run/docker.sock /etc/shadow || exit 1";
    let seen = world.sh(&[], script).exits(0).stdout;
    for line in [
        "CapEff:\t0000000000000000",
        "CapPrm:\t0000000000000000",
        "NoNewPrivs:\t1",
        "Seccomp:\t2",
        "links lo ",
    ] {
        assert_has(&seen, line);
    }
    assert!(!seen.contains("uid 0\n") && !seen.contains("eth0"), "{seen}");
}

fn toolchains_are_visible_but_read_only(mut world: World) {
    let cargo = world.home.join(".cargo");
    world.write_script(cargo.join("bin/my-tool"), "echo the tool ran");
    world.write(cargo.join("credentials.toml"), "planted-token");
    world.write(world.home.join("data/set"), "shared data");
    world.git(&["config", "pcc.sandbox.share", "~/data"]);
    world.set("PATH", format!("{}/bin:{}/bin", world.root.display(), cargo.display()));
    let script = format!(
        "my-tool; cat {0}/data/set; ! cat {0}/.cargo/credentials.toml && ! touch {0}/.cargo/bin/new && ! touch {0}/data/new",
        world.home.display()
    );
    world.sh(&[], &script).exits(0).says("the tool ran").says("shared data");
}

fn the_users_processes_and_terminal_are_out_of_reach(world: World) {
    let script = r"grep -ls 'name=jo[b]' /proc/*/cmdline && exit 1
        for fd in 0 1 2; do [ -t $fd ] && exit 2; done
        (: > /dev/tty) && exit 3
        ls /dev/pts/[0-9]* && exit 4; true";
    let args = ["sandbox", "--name=job", "--", "sh", "-c", script];
    assert_eq!(Terminal::run(world.command("git-pcc").args(args), 24, 80).finish(), 0);
}

fn git_works_inside(world: World) {
    world.sh(&[], "echo a > a").exits(0);
    world.commit("later", "on main\n");
    let script = "echo b >> a; git status --short; git diff --stat; git stash; git rebase main; git stash pop
        git commit -am 'After the rebase'; git log --oneline";
    let identity = ["--git-user", "A \"quoted\\\" $(name)", "--git-email", "agent@example.com"];
    world
        .sh(&identity, script)
        .exits(0)
        .says(" M a")
        .says("Write later")
        .says("kept/before-rewrite");
    assert_eq!(
        world.git(&["log", "-1", "--format=%an <%ae>", "pcc/job"]),
        "A \"quoted\\\" $(name) <agent@example.com>"
    );
    assert_eq!(world.git(&["rev-parse", "pcc/job~2"]), world.git(&["rev-parse", "main"]));
    assert!(world.worktree("job").join("later").exists());
}

fn it_all_works_for_a_user_who_is_not_root(world: World) {
    let world = world.without_root();
    world.write(world.home.join("secret"), "planted");
    let before = format!(
        "echo work > work; mkdir -p ~/locked/in; chmod 0 ~/locked; ! cat {}/secret || exit 1",
        world.home.display()
    );
    world.start_paused(&[], &before, "! unshare --user true");
    assert_eq!(world.release()["outcome"], "success");
    assert_eq!(world.show("pcc/job:work"), "work");
    world.assert_no_sandbox();
}

fn private_objects_reach_the_sandbox_as_a_copy(mut world: World) {
    Finished::of(std::process::Command::new("chmod").args(["-R", "go-rwx"]).arg(&world.repo))
        .exits(0);
    world.write("README.md", "stashed secret");
    world.git(&["stash"]);
    let read_the_stash = format!("git cat-file -e {}", world.git(&["rev-parse", "stash"]));
    world
        .sh(&[], &format!("git log --oneline; echo a > a; ! {read_the_stash}"))
        .exits(0)
        .says("Write README.md");

    world.set("PCC_SANDBOX_SHARE_OBJECTS", "true");
    world.sh(&[], "echo b > b").exits(0);
    world.shell(&world.repo, "chmod -R go+rX .git/objects");
    world.sh(&[], &read_the_stash).exits(0);
    assert_eq!(world.git(&["ls-tree", "--name-only", "pcc/job"]), "README.md\na\nb");
}
