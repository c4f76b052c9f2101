//! The names by which the parts of a toolchain are known. A `*` in a name stands for any text.

/// Where a version manager or a package manager keeps its toolchains. Only the listed parts are shown.
pub struct Manager {
    /// The manager's folder, below the home folder.
    pub folder: &'static str,
    /// The variable by which the manager finds its folder when HOME is elsewhere.
    pub variable: Option<&'static str>,
    /// The manager's own programs, and the folders in which it installs.
    pub parts: &'static [&'static str],
    /// Installations that have the layout of [`PREFIX_PARTS`].
    pub prefixes: &'static [&'static str],
}

/// Describes a folder that is itself one installation.
const fn prefix(folder: &'static str) -> Manager {
    Manager { folder, variable: None, parts: &[], prefixes: &[""] }
}

/// Describes a folder in which each subfolder is an installation.
const fn prefixes_in(folder: &'static str) -> Manager {
    Manager { folder, variable: None, parts: &[""], prefixes: &["*"] }
}

const LANGUAGE_INSTALLS: &[&str] = &["installs/node*/*", "installs/python/*", "installs/ruby/*"];

/// The known managers. One is shown only if something on PATH lies in its folder.
pub const MANAGERS: &[Manager] = &[
    Manager {
        folder: ".asdf",
        variable: Some("ASDF_DATA_DIR"),
        parts: &["asdf.sh", "bin", "installs", "lib", "plugins", "shims", "version.txt"],
        prefixes: LANGUAGE_INSTALLS,
    },
    prefixes_in(".conda/envs"),
    Manager {
        folder: ".ghcup",
        variable: None,
        parts: &["bin", "ghc", "hls", "share"],
        prefixes: &[],
    },
    Manager {
        folder: ".local/share/fnm",
        variable: None,
        parts: &["aliases", "fnm", "node-versions"],
        prefixes: &["node-versions/*/installation"],
    },
    prefix(".local/share/mamba"),
    Manager {
        folder: ".local/share/mise",
        variable: Some("MISE_DATA_DIR"),
        parts: &["bin", "installs", "plugins", "shims"],
        prefixes: LANGUAGE_INSTALLS,
    },
    prefix(".npm-global"),
    Manager { folder: ".nvm/versions", variable: None, parts: &[""], prefixes: &["*/*"] },
    Manager {
        folder: ".pyenv",
        variable: Some("PYENV_ROOT"),
        parts: &["bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"],
        prefixes: &["versions/*"],
    },
    Manager {
        folder: ".rbenv",
        variable: Some("RBENV_ROOT"),
        parts: &["bin", "libexec", "plugins", "rbenv.d", "shims", "version", "versions"],
        prefixes: &["versions/*"],
    },
    Manager { folder: ".sdkman/candidates", variable: None, parts: &[""], prefixes: &[] },
    Manager {
        folder: ".volta",
        variable: Some("VOLTA_HOME"),
        parts: &["bin", "layout.v*", "tools"],
        prefixes: &["tools/image/node/*"],
    },
    prefix("anaconda3"),
    prefix("mambaforge"),
    prefix("micromamba"),
    prefix("miniconda3"),
    prefix("miniforge3"),
];

/// The folder of rustup. Its `settings.toml` names the default toolchain, and has no place for a login. rustup
/// starts no toolchain unless its working folders exist.
pub const RUSTUP: Manager = Manager {
    folder: ".rustup",
    variable: Some("RUSTUP_HOME"),
    parts: &["downloads", "settings.toml", "tmp", "toolchains", "update-hashes"],
    prefixes: &[],
};

/// What the links in `~/.local/bin` lead to.
pub const BEHIND_LINKS: &[Manager] = &[
    prefixes_in(".local/share/pipx/venvs"),
    prefixes_in(".local/share/uv/python"),
    prefixes_in(".local/share/uv/tools"),
];

/// Folders of single programs, below the home folder. One is shown only if it is on PATH.
pub const PROGRAM_FOLDERS: &[&str] =
    &[".bun/bin", ".cargo/bin", ".deno/bin", ".local/bin", "go/bin"];

/// All that is shown of an installation of Python, Node.js or Ruby, or of a conda environment.
pub const PREFIX_PARTS: &[&str] = &[
    "*-conda*-*",
    "*.framework",
    "bin",
    "compiler_compat",
    "condabin",
    "include",
    "lib",
    "lib32",
    "lib64",
    "lib*py*",
    "libexec",
    "pyvenv.cfg",
    "sbin",
    "share",
    "site-packages",
    "targets",
];

/// The folders in which an installation keeps further installations.
pub const COLLECTIONS: &[&str] =
    &["candidates", "envs", "installs", "libexec", "opt", "plugins", "toolchains", "versions"];

/// Large folders that hold no installation.
pub const BULK: &[&str] = &[
    "Caskroom",
    "Cellar",
    "Library",
    "bin",
    "doc*",
    "games",
    "include",
    "lib",
    "lib32",
    "lib64",
    "man",
    "node_modules",
    "share",
];

/// What is shown of `/etc`, and of an installation's own `etc`.
pub const ETC: &[&str] = &[
    "*env.d",
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "java*",
    "ld.so.cache",
    "localtime",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "openssl*/cert.pem",
    "openssl*/openssl.cnf",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "profile.d/conda.sh",
    "profile.d/mamba.sh",
    "protocols",
    "python3.*",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Java's logins for proxies and for remote management, below `/etc`.
pub const JAVA_LOGINS: &[&str] = &[
    "java*/management/*.password",
    "java*/net.properties",
    "java/*/*/conf/management/*.password",
    "java/*/*/conf/net.properties",
];

/// What is shown of an installation's `conf`: what Java, Maven and Groovy need in order to start.
pub const CONF: &[&str] = &[
    "*-starter.conf",
    "jaxp*",
    "logging*",
    "maven-system.properties",
    "maven.properties",
    "security",
    "sound.properties",
];

/// What is shown of an installation's `ssl`.
pub const SSL: &[&str] = &["cacert.pem", "cert.pem", "certs", "openssl.cnf"];

/// Settings and logins, wherever they are found.
pub const SETTINGS: &[&str] = &[
    ".*",
    "*.env",
    "auth.json",
    "condarc",
    "credentials",
    "credentials.*",
    "gradle.properties",
    "npmrc",
    "pip.conf",
    "settings.xml",
];

/// Further folders of settings, logs and data, at the top of an installation.
pub const TOP_SETTINGS_FOLDERS: &[&str] =
    &["conda-meta", "init.d", "log", "logs", "secrets", "var"];

/// Further files of settings, at the top of an installation. Elsewhere, a tool may need such files.
pub const TOP_SETTINGS_FILES: &[&str] = &[
    "*.cfg",
    "*.conf",
    "*.ini",
    "*.key",
    "*.properties",
    "*.toml",
    "*.yaml",
    "*.yml",
    "*credentials*",
    "*secret*",
    "*settings*",
    "*token*",
    "config",
    "config.json",
    "properties",
];

/// Exceptions to those three lists, which either a tool needs or its makers ship.
pub const NOT_SETTINGS: &[&str] = &[
    "*.js",
    "*.py",
    "*.rb",
    ".DS_Store",
    ".editorconfig",
    ".gitattributes",
    ".github",
    ".gitignore",
    ".mise.backend*",
    ".mise-installs*",
    ".travis.yml",
    "go.env",
    "source.properties",
];

/// Settings that lie among the libraries of an installation.
pub const AMONG_LIBRARIES: &[&str] = &[
    "Library/Taps/*/*/.git",
    "bin/post*activate",
    "bin/pre*activate",
    "conf.d",
    "lib/R/etc/*.site",
    "lib/jvm/*/conf/management/*.password",
    "lib/jvm/*/conf/net.properties",
    "lib/jvm/conf/management/*.password",
    "lib/jvm/conf/net.properties",
    "lib/node_modules/*/.git",
    "lib/node_modules/*/.npmrc",
    "lib/node_modules/@*/*/.git",
    "lib/node_modules/@*/*/.npmrc",
    "lib/node_modules/npm/npmrc",
    "lib/python*/distutils/distutils.cfg",
    "lib/python*/site-packages/*.dist-info/direct_url.json",
    "lib/ruby/gems/*/bundler/gems/*/.git",
    "lib/ruby/gems/*/cache/bundler",
    "packages/pkg/mod/cache/vcs",
    "share/jupyter/kernels",
    "share/npm/etc",
    "share/npm/npmrc",
];

/// Installations that lie in one of the [`BULK`] folders of another.
pub const NESTED: &[&str] =
    &["Cellar/gradle*/*/libexec", "Cellar/maven*/*/libexec", "share/*maven*", "share/gradle*"];

pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|name| {
        name.char_indices()
            .map(|(index, _)| index)
            .chain([name.len()])
            .any(|index| matches(rest, &name[index..]))
    })
}

pub fn is_among(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}
