//! Takes a small project of each ecosystem from `init` to a landed task, with the real tools and a registry on loopback.

use std::path::Path;

use super::commit_files;
use crate::backlog::{task_file, use_scripted_agent, work};
use crate::lock_files::project::{Project, Tool};
use crate::support::{Finished, World, needs};

const PYTHON_TEST: &str = "import importlib.metadata, unittest\nclass Test(unittest.TestCase):\n    def test(self): importlib.metadata.version('left')\n";

/// Runs `init`, and then a backlog in which one task writes this text to a file, and so breaks the tests.
pub fn init_and_work(world: &World, flags: &[&str], file: &str, breaking_text: &str) {
    world.pcc(&[&["init", "--yes"], flags].concat()).exits(0).says("The check has passed");
    use_scripted_agent(world);
    let breaks = format!("echo '{breaking_text}' > {file} (name: breaks)");
    let tasks = task_file(world, &["touch added (name: adds)", &breaks]);
    work(world, &[tasks, "--land", "--retries=0"]).exits(1);
    assert_eq!(crate::backlog::states(world), ["adds landed 1", "breaks failed 1"]);
    assert_eq!(world.git(&["diff", "--name-only", "HEAD^", "HEAD"]), "added");
}

fn with_a_dependency(tool: Tool, test: (&str, &str), breaking_text: &str) {
    let project = or_leave_out!(Project::with("native", &[tool]));
    let Project { world, registry, .. } = &project;
    registry.publish(&["left 1.0.0"]);
    project.begin(tool, "left");
    if world.repo.join("package.json").exists() {
        world.write(
            "package.json",
            world.read("package.json").replacen(
                '{',
                r#"{ "scripts": { "test": "node test.js" },"#,
                1,
            ),
        );
    }
    commit_files(world, &[test]);
    let go_proxy = format!("--env=GOPROXY={}/go", registry.server.url());
    let flags = ["--allow-host", &registry.server.address(), &go_proxy, "--env=GOSUMDB=off"];
    init_and_work(world, &flags, test.0, breaking_text);
}

fn with_node(tool: Tool) {
    with_a_dependency(tool, ("test.js", "require.resolve('left/package.json')"), "throw 1");
}

#[test]
fn npm() {
    with_node(Tool::Npm);
}

#[test]
fn pnpm() {
    with_node(Tool::Pnpm);
}

#[test]
fn yarn() {
    with_node(Tool::Yarn4);
}

#[test]
fn yarn_classic() {
    with_node(Tool::Yarn1);
}

#[test]
fn uv() {
    with_a_dependency(Tool::Uv, ("tests/test_shop.py", PYTHON_TEST), "1/0");
}

#[test]
fn poetry() {
    let project = or_leave_out!(Project::with("native", &[Tool::Poetry]));
    let Project { world, registry, .. } = &project;
    registry.publish(&["left 1.0.0"]);
    project.begin(Tool::Poetry, "left");
    commit_files(world, &[("tests/test_shop.py", PYTHON_TEST), ("shop/__init__.py", "")]);
    init_and_work(
        world,
        &["--allow-host", &registry.server.address()],
        "tests/test_shop.py",
        "1/0",
    );
}

#[test]
fn cargo() {
    with_a_dependency(
        Tool::Cargo,
        ("src/lib.rs", "use left as _;\n#[test]\nfn passes() {}\n"),
        "broken",
    );
}

#[test]
fn go() {
    let test = "package shop\nimport \"testing\"\nfunc TestShop(t *testing.T) {}\n";
    with_a_dependency(Tool::Go, ("shop_test.go", test), "broken");
}

#[test]
fn pip_with_dependency_groups_and_the_project_itself() {
    let project = or_leave_out!(Project::with("native", &[]));
    let Project { world, registry, .. } = &project;
    leave_out_unless!(needs::from_setup("venv", || Path::new("/usr/share/python-wheels").exists()));
    registry.publish(&["left 1.0.0", "right 1.0.0"]);
    let manifest = "[project]\nname = 'shop'\nversion = '1'\nscripts.shop = 'shop:main'\n\
        optional-dependencies.more = ['left']\n\
        [dependency-groups]\ndev = [{ include-group = 'lint' }, 'shop[more]']\nlint = ['right']\n";
    let code = "from importlib.metadata import version\ndef main(): version('left'), version('right'), version('shop')\n";
    commit_files(
        world,
        &[("pyproject.toml", manifest), ("src/shop.py", code), (".gitignore", "__pycache__\n")],
    );
    let index = format!("--env=PIP_INDEX_URL={}/python", registry.server.url());
    init_and_work(
        world,
        &["--check=shop", "--allow-host", &registry.server.address(), &index],
        "src/shop.py",
        "1/0",
    );
}

#[test]
fn bundler() {
    let world = or_leave_out!(World::on("native"));
    or_leave_out!(world.add_programs(&["bundle"]));
    let gemspec = "require_relative 'lib/version'\nGem::Specification.new('shop', VERSION) { |gem| gem.summary = 'Shop'; gem.author = 'Test' }\n";
    commit_files(
        &world,
        &[
            ("Gemfile", "gemspec\n"),
            ("shop.gemspec", gemspec),
            ("lib/version.rb", "VERSION = '1'\n"),
            ("lib/shop.rb", ""),
        ],
    );
    init_and_work(
        &world,
        &["--check=bundle exec ruby -e 'require \"shop\"'"],
        "lib/shop.rb",
        "exit 1",
    );
}

#[test]
fn a_dev_container_that_cannot_be_set_up_gives_way_to_the_package_manager() {
    let project = or_leave_out!(Project::with("native", &[Tool::Npm]));
    let world = &project.world;
    let manifest = r#"{ "scripts": { "test": "node test.js" } }"#;
    let container = r#"{ "postCreateCommand": "exit 9" }"#;
    commit_files(
        world,
        &[("package.json", manifest), ("test.js", ""), (".devcontainer.json", container)],
    );
    use_scripted_agent(world);
    work(world, &[task_file(world, &["touch a"]), "--land"])
        .exits(0)
        .says("trying without the dev container");
    world.pcc(&["init", "--yes"]).exits(0).says("trying without the dev container");
    assert!(!world.read(".pcc.toml").contains("exit 9"));
}

#[test]
fn bun() {
    let mut world = or_leave_out!(World::on("native"));
    let folder = needs::project_file("target/test-tools/bun");
    leave_out_unless!(needs::from_setup("bun", || folder.join("bin/bun").exists()));
    world.git(&["config", "pcc.sandbox.share", folder.to_str().unwrap()]);
    world.set("PATH", format!("{}/bin:{}/bin", world.root.display(), folder.display()));
    let files = [
        (
            "package.json",
            r#"{ "workspaces": ["cart"], "dependencies": { "cart": "workspace:*" } }"#,
        ),
        ("cart/package.json", r#"{ "name": "cart", "main": "index.js" }"#),
        ("cart/index.js", ""),
        ("shop.test.js", "import 'cart'; test('loads', () => {})"),
        (".gitignore", "node_modules/\n"),
    ];
    commit_files(&world, &files);
    Finished::of(world.command(folder.join("bin/bun")).arg("install")).exits(0);
    commit_files(&world, &[]);
    init_and_work(&world, &[], "cart/index.js", "throw 1");
}
