//! Creating commits, and reading their messages and trailers.

use crate::fixture::Fixture;

#[test]
fn a_new_commit_is_the_one_that_git_would_make() {
    let fixture = Fixture::with_files();
    let repo = fixture.open();
    let head = fixture.id("HEAD");
    let tree = fixture.id("HEAD^{tree}");
    let create = || repo.commit_as_user(&tree, &[&head, &head], "Süß\n\nBody\n").unwrap();
    create();
    let commit = fixture.without_git(create);

    let script = format!(
        r#"export GIT_AUTHOR_DATE="$(git log -1 --format=%ad --date=raw {commit})"
        GIT_COMMITTER_DATE=$GIT_AUTHOR_DATE git commit-tree -p {head} {tree}"#
    );
    assert_eq!(fixture.shell_with_input(&script, "Süß\n\nBody\n".as_bytes()), commit.as_str());
}

#[test]
fn git_pccs_own_commit_needs_no_git_and_is_never_signed() {
    let fixture = Fixture::with_files();
    fixture.shell("git config commit.gpgSign true; git config gpg.program false");
    let repo = fixture.open();
    let tree = fixture.id("HEAD^{tree}");

    let commit = fixture.without_git(|| repo.commit_as_git_pcc(&tree, &[], "Own\n").unwrap());
    let shown = fixture
        .shell(&format!("git fsck --strict --no-dangling; git log --format='%an %ce %s' {commit}"));
    assert_eq!(shown, "git-pcc git-pcc@localhost Own");

    let error = repo.commit_as_user(&tree, &[], "Signed\n").unwrap_err();
    assert!(error.message.contains("failed to sign"), "{error}");
    repo.without_signing().commit_as_user(&tree, &[], "Unsigned\n").unwrap();
}

#[test]
fn a_commit_without_an_identity_or_a_tree_is_refused() {
    let fixture = Fixture::with_files();
    let tree = fixture.id("HEAD^{tree}");
    let absent = fixture.ids("echo absent | git hash-object --stdin").remove(0);
    assert!(fixture.open().commit_as_git_pcc(&absent, &[], "None\n").is_err());
    assert!(fixture.open().commit_as_git_pcc(&tree, &[&absent], "None\n").is_err());

    fixture.shell("git config user.name ''");
    let error = fixture.open().commit_as_user(&tree, &[], "Nobody\n").unwrap_err();
    assert!(error.next_step().contains("user.name"), "{error}");
}

#[test]
fn a_copy_keeps_the_author_the_message_and_the_encoding() {
    let fixture = Fixture::with_files();
    let base = fixture.id("HEAD");
    let tree = fixture.id("HEAD^{tree}");
    for (encoding, message) in
        [("UTF-8", &b"Plain\n\n# Kept\n"[..]), ("ISO-8859-1", b"S\xfc\xdf\n")]
    {
        let commit = format!(
            "git -c i18n.commitEncoding={encoding} commit -q --allow-empty --cleanup=verbatim -F - \
            --author='Ada L <ada@example.com>' --date='1600000000 +0530'"
        );
        fixture.shell_with_input(&commit, message);
        let copy = fixture.open().copy_commit(&fixture.id("HEAD"), &tree, &base, None).unwrap();

        let show = |commit: &str| {
            fixture
                .shell(&format!("git log -1 --date=raw --format='%an %ae %ad %e %cn %B' {commit}"))
        };
        assert_eq!(show(copy.as_str()), show("HEAD"));
        assert_eq!(fixture.id(&format!("{copy}^")), base);
    }
}

#[test]
fn messages_and_trailers_are_read_as_git_reads_them() {
    let plain = [
        "Subject\n",
        "Fix: the subject is no trailer\n",
        "Subject\nKey: in the first paragraph\n",
        "Subject\n\nNote that this is: prose.\n",
        "Subject\n\nBody\n\n\nCo-Authored-By: A <a@example.com>\nFixes: a: b\n\n",
        "Subject\n\nKey: not last\n\nEnd.",
        "",
    ];
    let unusual = [
        "Subject\n\nKey: folded\n  line\n",
        "Subject\n\nProse\nSigned-off-by: A <a@example.com>\n",
        "Subject\n\nProse\nKey: value\n",
        "Subject\n\nKey:tight\nOther : wide\n",
        "Subject\n\nhttps://example.com\n",
        "Subject\n\nKey: value\n\n# Comment\n",
        "Subject\n\nKey: value\n\nConflicts:\n\tfile\n",
        "Subject\n \nKey: value\n",
        "Subject\r\n\r\nKey: value\r\n",
        "\n\nKey: value\n",
        "Subject\n\nKey: value\n(cherry picked from commit 1)\n",
    ];
    let fixture = Fixture::with_files();
    let repo = fixture.open();
    for message in plain.iter().chain(&unusual) {
        fixture.shell_with_input(
            "git update-ref HEAD $(git commit-tree HEAD^{tree})",
            message.as_bytes(),
        );
        let head = fixture.id("HEAD");
        let read = || repo.authored_commits_by_id([&head]).unwrap().remove(0);
        let (commit, calls) = fixture.watching_git(read);
        assert_eq!(calls.is_empty(), plain.contains(message), "{message:?}");
        fixture.without_git(read);

        let show = |format: &str| {
            fixture.shell(&format!("git log -1 --format='{format}'")).trim().to_owned()
        };
        assert_eq!(commit.message, show("%B"), "{message:?}");
        assert_eq!(commit.trailers.join("\n"), show("%(trailers:only,unfold)"), "{message:?}");
        assert_eq!(format!("{} {}", commit.author, commit.author_time), show("%an <%ae> %at"));
    }
}
