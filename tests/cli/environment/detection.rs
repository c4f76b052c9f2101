//! Tests what `init` finds in a repository's files, without running it.

use serde_json::{Value, json};

use super::commit_files;
use crate::support::{World, assert_has};

fn detect(files: &[(&str, &str)]) -> Value {
    let world = World::new();
    commit_files(&world, files);
    let found = world.pcc(&["init", "--dry-run", "--json"]).exits(0).json();
    assert!(!world.repo.join(".pcc.toml").exists());
    found
}

#[test]
fn each_ecosystem_is_found_with_its_check() {
    let scripts = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"vitest\"}}\r\n");
    for (files, check) in [
        (&[("uv.lock", "name = \"pytest\"")][..], "python -m pytest -q"),
        (&[("poetry.lock", ""), ("tests/test_a.py", "")], "python -m unittest discover -s tests"),
        (&[("requirements.txt", "django"), ("manage.py", "")], "python manage.py test"),
        (&[("setup.py", ""), ("a/b_test.py", "")], "python -m pytest -q"),
        (&[scripts], "npm test"),
        (&[scripts, ("pnpm-lock.yaml", "")], "pnpm test"),
        (&[scripts, ("yarn.lock", "")], "yarn test"),
        (&[scripts, ("bun.lock", "")], "bun run test"),
        (&[("Cargo.toml", "")], "cargo test --workspace"),
        (&[("go.mod", "")], "go test ./..."),
        (&[("pom.xml", ""), ("mvnw", "")], "./mvnw --batch-mode --offline test"),
        (&[("build.gradle.kts", "")], "gradle --no-daemon --offline test"),
        (&[("Gemfile", ""), ("spec/a_spec.rb", "")], "bundle exec rspec"),
        (&[("Makefile", "test:\n\ttrue\n")], "make test"),
    ] {
        assert_eq!(detect(files)["check"], json!([check]), "{files:?}");
    }
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_eq!(detect(&[("package.json", placeholder)])["check"], json!([]));
}

#[test]
fn a_monorepo_has_each_project_once_with_its_own_version() {
    let found = detect(&[
        (".tool-versions", "golang 1.22.3 # pinned\r\nnodejs 20.1.0\r\n"),
        ("mise.toml", "[tools]\npython = { version = '3.12.4' }"),
        ("api/uv.lock", "name = \"pytest\""),
        ("my tool/go.mod", ""),
        ("web/.nvmrc", "v22.3.0\n"),
        ("web/package.json", r#"{"workspaces": ["ui"]}"#),
        ("web/ui/package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("examples/old/Cargo.toml", ""),
    ]);
    assert_eq!(found["sources"], json!(["api/uv.lock", "my tool/go.mod", "web/package.json"]));
    assert_eq!(
        found["environment"]["tools"],
        json!({ "go": "1.22", "node": "22", "python": "3.12" })
    );
    assert_eq!(found["check"][1], "cd 'my tool' || exit; go test ./...");
    assert_has(found["check"][2].as_str().unwrap(), "npm test --workspaces");
}

#[test]
fn a_dev_container_is_followed_but_for_what_would_reach_the_host() {
    let config = r#"{ // It has comments.
        "dockerComposeFile": "compose.yml", "service": "app", "privileged": true,
        "initializeCommand": "touch on-the-host", "postCreateCommand": {"a": ["echo", "a b"]},
        "containerEnv": {"HOME": "/home/vscode"},
        "remoteEnv": {"TOKEN": "${localEnv:TOKEN}", "PATH": "${containerEnv:PATH}:/x"},
    }"#;
    let compose = "
services:
  app:
    build: { context: .., dockerfile: .devcontainer/Dockerfile }
    environment: [ 'DATABASE=postgres://db/test', FROM_HOST ]
  db:
    image: postgres:16
    volumes: [ '/:/host' ]
    environment:
      POSTGRES_PASSWORD: ${PASSWORD:-made-up}
";
    let found = detect(&[
        (".devcontainer/devcontainer.json", config),
        (".devcontainer/compose.yml", compose),
        (".devcontainer/Dockerfile", "FROM scratch"),
    ]);
    let environment = &found["environment"];
    assert_eq!(environment["dockerfile"]["path"], ".devcontainer/Dockerfile");
    assert_eq!(environment["finish"], json!(["echo 'a b'"]));
    assert_eq!(
        environment["env"],
        json!({ "DATABASE": "postgres://db/test", "PATH": "${PATH}:/x" })
    );
    let db = &environment["services"]["db"];
    assert_eq!(
        json!([db["image"], db["port"], db["env"]]),
        json!(["postgres:16", 5432, { "POSTGRES_PASSWORD": "made-up" }])
    );
    for name in
        ["initializeCommand", "privileged", "TOKEN", "FROM_HOST", "variable HOME", "volumes of db"]
    {
        assert_has(&found["left_out"].to_string(), name);
    }
    assert_has(&detect(&[(".devcontainer.json", "{")])["left_out"].to_string(), "cannot be read");
}

#[test]
fn the_tests_of_a_go_module_inside_another_are_part_of_the_check() {
    let modules = [
        ("go.mod", ""),
        ("arc/go.mod", ""),
        ("arc/a/a_test.go", ""),
        ("tools/go.mod", ""),
        ("plain/b_test.go", ""),
    ];
    assert_eq!(
        detect(&modules)["check"],
        json!(["go test ./...", "cd arc || exit; go test ./..."])
    );
    let workspace = detect(&[&modules[..], &[("go.work", "")]].concat());
    assert_eq!(workspace["check"], json!(["go test $(go list -m -f '{{.Path}}/...')"]));
}
