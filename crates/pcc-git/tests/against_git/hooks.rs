//! A hook that exists is run wherever git would find it, and one that does not costs no process.

use crate::fixture::Fixture;

/// Writes a `pre-rebase` hook that refuses into a folder.
fn write_refusing_hook(fixture: &Fixture, dir: &str) {
    fixture.shell(&format!(
        r"mkdir -p {dir}; printf '#!/bin/sh\necho no; exit 1\n' > {dir}/pre-rebase; chmod +x {dir}/pre-rebase"
    ));
}

#[test]
fn an_absent_hook_starts_nothing() {
    let fixture = Fixture::with_files();
    let repo = fixture.open();
    let checkout = fixture.main_checkout();
    let head = fixture.id("HEAD");
    fixture.without_git(|| {
        repo.run_home_hook("pre-rebase", &[]).unwrap();
        assert_eq!(repo.run_checkout_hook(&checkout, "pre-rebase", &[]).unwrap(), None);
        repo.run_post_rewrite_hook(&checkout, &[(head.clone(), head.clone())]);
    });
}

#[test]
fn a_hook_is_found_by_the_settings_of_the_checkout_that_it_runs_in() {
    let setups = [
        (".git/hooks", "true"),
        ("../linked/own", "git config core.hooksPath own"),
        (
            "../elsewhere",
            "git config extensions.worktreeConfig true; git -C ../linked config --worktree core.hooksPath ../elsewhere",
        ),
        (
            "../elsewhere",
            "git config includeIf.onbranch:linked.path more; git config -f .git/more core.hooksPath ../elsewhere",
        ),
    ];
    for (hooks_dir, setup) in setups {
        let fixture = Fixture::with_files();
        fixture.shell(&format!("git worktree add -q ../linked; {setup}"));
        write_refusing_hook(&fixture, hooks_dir);
        let repo = fixture.open();
        let linked = repo.checkouts().unwrap().remove(1);

        assert_eq!(
            repo.run_checkout_hook(&linked, "pre-rebase", &[]).unwrap().as_deref(),
            Some("no"),
            "{setup}"
        );
        assert_eq!(
            repo.for_worktree(true).run_checkout_hook(&linked, "pre-rebase", &[]).unwrap(),
            None
        );
        assert_eq!(repo.run_home_hook("pre-rebase", &[]).is_err(), hooks_dir == ".git/hooks");
    }
}
