//! A repository whose lock files are written by the real tools, against a registry on loopback.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::registry::{Registry, Requirement, go_mod, go_source, npm_dependencies};
use crate::support::{Finished, World, needs};

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Cargo,
    Go,
    Npm,
    Pnpm,
    Poetry,
    Uv,
    Yarn1,
    Yarn4,
}

impl Tool {
    pub fn lock_file(self) -> &'static str {
        match self {
            Self::Cargo => "Cargo.lock",
            Self::Go => "go.sum",
            Self::Npm => "package-lock.json",
            Self::Pnpm => "pnpm-lock.yaml",
            Self::Poetry => "poetry.lock",
            Self::Uv => "uv.lock",
            Self::Yarn1 | Self::Yarn4 => "yarn.lock",
        }
    }

    /// The command with which a developer brings the lock file up to date.
    fn command(self) -> &'static str {
        match self {
            Self::Cargo => "cargo update --workspace",
            Self::Go => "go mod tidy",
            Self::Npm => "npm install --package-lock-only --ignore-scripts",
            Self::Pnpm => "pnpm install --lockfile-only --ignore-scripts",
            Self::Poetry => "poetry lock",
            Self::Uv => "uv lock",
            Self::Yarn1 => "yarn install --ignore-scripts",
            Self::Yarn4 => "yarn install --mode=update-lockfile",
        }
    }

    /// Returns the folders outside `/usr` that the tool needs, of which the first has its `bin`.
    fn installation(self, world: &World) -> Option<Vec<PathBuf>> {
        let from_setup = |name: &str| {
            let folder = needs::project_file("target/test-tools").join(name);
            if needs::from_setup(name, || folder.join("bin").exists()) {
                Some(folder)
            } else {
                None
            }
        };
        let above_bin =
            |program: PathBuf| Some(program.canonicalize().ok()?.parent()?.parent()?.to_owned());
        let on_path = |name: &str| {
            let link = world.root.join("bin").join(name);
            if !link.exists() {
                world.add_programs(&[name])?;
            }
            above_bin(link)
        };
        Some(match self {
            Self::Cargo => vec![above_bin(env!("CARGO").into())?],
            Self::Go => vec![on_path("go")?],
            Self::Npm => vec![on_path("node")?, on_path("npm")?],
            Self::Pnpm => vec![from_setup("pnpm")?, on_path("node")?],
            Self::Poetry => {
                vec![from_setup("poetry")?, above_bin(from_setup("poetry")?.join("bin/python"))?]
            }
            Self::Uv => vec![from_setup("uv")?],
            Self::Yarn1 => vec![from_setup("yarn1")?, on_path("node")?],
            Self::Yarn4 => vec![from_setup("yarn4")?, on_path("node")?],
        })
    }

    /// Returns a manifest with these requirements, and the files that name the registry.
    fn files(self, requirements: &[Requirement], url: &str) -> Vec<(&'static str, String)> {
        let lines =
            |line: fn(&Requirement) -> String| requirements.iter().map(line).collect::<String>();
        let python = |index: String| {
            let list = lines(|it| format!("    \"{}{}\",\n", it.name, it.range(",")));
            let head =
                "[project]\nname = \"shop\"\nversion = \"0.1.0\"\nrequires-python = \">=3.9\"";
            vec![("pyproject.toml", format!("{head}\ndependencies = [\n{list}]\n\n{index}\n"))]
        };
        let node = |name, settings| {
            let manifest =
                json!({ "name": "shop", "dependencies": npm_dependencies(requirements) });
            vec![("package.json", format!("{manifest:#}\n")), (name, settings)]
        };
        match self {
            Self::Cargo => {
                let list = lines(|it| format!("{} = \"{}\"\n", it.name, it.range(", ")));
                let head = "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"";
                let source = format!(
                    "source.crates-io.replace-with = 'local'\nsource.local.registry = 'sparse+{url}/cargo/'\n"
                );
                vec![
                    ("Cargo.toml", format!("{head}\n\n[dependencies]\n{list}")),
                    (".cargo/config.toml", source),
                    ("src/lib.rs", String::new()),
                ]
            }
            Self::Go => vec![
                ("go.mod", go_mod("shop", requirements)),
                ("shop.go", go_source("shop", requirements)),
            ],
            Self::Uv => {
                python(format!("[[tool.uv.index]]\nurl = \"{url}/python\"\ndefault = true"))
            }
            Self::Poetry => {
                python(format!("[[tool.poetry.source]]\nname = \"local\"\nurl = \"{url}/python\""))
            }
            Self::Npm | Self::Pnpm => {
                node(".npmrc", format!("registry={url}/npm/\naudit=false\nupdate-notifier=false\n"))
            }
            Self::Yarn1 => node(
                ".yarnrc",
                format!("registry \"{url}/npm/\"\ndisable-self-update-check true\n"),
            ),
            Self::Yarn4 => node(
                ".yarnrc.yml",
                format!(
                    "npmRegistryServer: \"{url}/npm\"\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false\n"
                ),
            ),
        }
    }
}

pub struct Project {
    pub world: World,
    pub registry: Registry,
    search_path: String,
}

impl Project {
    /// Makes a repository whose sandboxes see these tools.
    pub fn with(provider: &'static str, tools: &[Tool]) -> Option<Self> {
        let mut world = World::on(provider)?;
        let registry = Registry::start();
        let mut search_path = world.root.join("bin").display().to_string();
        for tool in tools {
            let folders = tool.installation(&world)?;
            search_path += &format!(":{}/bin", folders[0].display());
            for folder in folders.iter().filter(|folder| !folder.starts_with("/usr")) {
                world.git(&["config", "--add", "pcc.sandbox.share", folder.to_str().unwrap()]);
            }
        }
        world.set("PATH", &search_path);
        world.set("GOPROXY", format!("{}/go", registry.server.url()));
        world.set("GOSUMDB", "off");
        world.set("GOFLAGS", "-modcacherw");
        world.commit(".gitignore", "node_modules/\n.yarn/\n");
        Some(Self { world, registry, search_path })
    }

    /// Runs a shell script with the tools on PATH. No tool may remember what the registry had before.
    #[track_caller]
    pub fn shell(&self, folder: &Path, script: &str) -> String {
        let home = tempfile::tempdir_in(&self.world.root).unwrap();
        let variables = format!(
            "export PATH='{}':$PATH HOME='{}'; export XDG_CACHE_HOME=$HOME YARN_CACHE_FOLDER=$HOME/yarn",
            self.search_path,
            home.path().display()
        );
        self.world.shell(folder, &format!("{variables}\n{script}"))
    }

    /// Writes a manifest with these requirements, without locking them.
    pub fn write_manifest(&self, tool: Tool, folder: &Path, requirements: &'static str) {
        for (name, text) in
            tool.files(&Requirement::list(requirements), &self.registry.server.url())
        {
            self.world.write(folder.join(name), text);
        }
    }

    /// Writes a manifest with these requirements, has the tool lock them, and returns the lock file's text.
    #[track_caller]
    pub fn require(&self, tool: Tool, folder: &Path, requirements: &'static str) -> String {
        self.write_manifest(tool, folder, requirements);
        self.shell(folder, tool.command());
        fs::read_to_string(folder.join(tool.lock_file())).unwrap()
    }

    pub fn commit(&self, folder: &Path) {
        self.world.shell(folder, "git add -A; git commit -qm 'Change the dependencies'");
    }

    /// Commits the first requirements on main.
    #[track_caller]
    pub fn begin(&self, tool: Tool, requirements: &'static str) {
        self.require(tool, &self.world.repo, requirements);
        self.commit(&self.world.repo);
    }

    /// Makes a session that locks each of these lists of requirements in turn, and commits the last.
    #[track_caller]
    pub fn session(&self, name: &str, tool: Tool, steps: &[&'static str]) -> PathBuf {
        let folder = self.world.session(name, ":");
        for requirements in steps {
            self.require(tool, &folder, requirements);
        }
        self.commit(&folder);
        folder
    }

    /// Lands the sessions `first` and `second`, with the registry allowed.
    pub fn land(&self, options: &[&str]) -> Finished {
        let host = self.registry.server.address();
        self.world
            .pcc(&[&["land", "first", "second", "--json", "--allow-host", &host], options].concat())
    }
}
