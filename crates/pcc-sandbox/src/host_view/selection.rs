//! Chooses the files of each toolchain that a sandbox may read: programs and libraries, and no settings.
//!
//! Where the layout of an installation is known, only the listed parts are shown. Any other has to be shown
//! whole in order to work, and there the usual places of settings are hidden.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use pcc_core::process::is_executable;

use super::names::{self, Manager, is_among};

/// How far below a folder an installation is looked for, as in `installs/TOOL/VERSION/FOLDER`.
const MAX_DEPTH: usize = 4;
/// The first bytes of a script, and of the binary formats of Linux, macOS and Windows.
const PROGRAM_STARTS: [&[u8]; 5] =
    [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ"];
const LIBRARIES: [&str; 5] = ["*.dll", "*.dylib", "*.jar", "*.so", "*.so.*"];

/// The host paths that have been chosen so far to be shown or hidden.
#[derive(Default)]
pub struct Selection {
    pub shown: Vec<PathBuf>,
    /// Files and folders to hide wherever they would be seen. A folder may have shown parts.
    pub hidden: Vec<PathBuf>,
    /// Files that a tool looks for, and whose contents it can do without.
    pub emptied: Vec<PathBuf>,
    /// The home folder and the repository, by their real paths. No installation is looked for in them.
    private: Vec<PathBuf>,
    searched: HashSet<PathBuf>,
}

struct Entry {
    name: String,
    path: PathBuf,
    /// Whether it is a real folder. This is false for a link to one.
    is_folder: bool,
}

fn entries(dir: &Path) -> Vec<Entry> {
    let listed = fs::read_dir(dir).into_iter().flatten().flatten();
    let entry = |entry: fs::DirEntry| Entry {
        name: entry.file_name().to_string_lossy().into_owned(),
        path: entry.path(),
        is_folder: entry.file_type().is_ok_and(|kind| kind.is_dir()),
    };
    listed.map(entry).collect()
}

/// Returns the paths below `dir` that exist and match one of the patterns.
pub fn expand(dir: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    let mut matches = Vec::new();
    for pattern in patterns {
        let mut paths = vec![dir.to_owned()];
        for component in pattern.split_terminator('/') {
            paths = paths.iter().flat_map(|path| matching_children(path, component)).collect();
        }
        matches.extend(paths);
    }
    matches
}

fn matching_children(dir: &Path, pattern: &str) -> Vec<PathBuf> {
    if !pattern.contains('*') {
        let child = dir.join(pattern);
        return if child.exists() { vec![child] } else { Vec::new() };
    }
    let matching = entries(dir).into_iter().filter(|entry| names::matches(pattern, &entry.name));
    matching.map(|entry| entry.path).collect()
}

/// Returns whether a folder is a conda environment or a Python virtual environment.
fn is_python_environment(dir: &Path) -> bool {
    dir.join("conda-meta").is_dir() || dir.join("pyvenv.cfg").is_file()
}

fn has_bin_folder(dir: &Path) -> bool {
    dir.join("bin").is_dir()
}

fn is_a_program_or_library(entry: &Entry) -> bool {
    let begins_as_a_program = || {
        let mut start = Vec::new();
        let read = File::open(&entry.path).and_then(|file| file.take(4).read_to_end(&mut start));
        read.is_ok() && PROGRAM_STARTS.iter().any(|magic| start.starts_with(magic))
    };
    is_among(&LIBRARIES, &entry.name)
        || entry.path.is_file() && is_executable(&entry.path) && begins_as_a_program()
}

impl Selection {
    pub fn new(private: Vec<PathBuf>) -> Self {
        Self { private, ..Self::default() }
    }

    /// Shows the toolchains of a version manager whose folder is `root`.
    pub fn add_manager(&mut self, root: &Path, manager: &Manager) {
        for prefix in expand(root, manager.prefixes) {
            // A link to another version stays a link.
            if prefix.is_dir() && (prefix == root || !prefix.is_symlink()) {
                self.add_prefix(&prefix);
            }
        }
        for part in expand(root, manager.parts) {
            self.hide_settings_in(&part, MAX_DEPTH);
            self.shown.push(part);
        }
    }

    /// Shows a folder such as `/opt/TOOL`, whose layout is not known beforehand.
    pub fn add_installation(&mut self, root: &Path) {
        if is_python_environment(root) {
            self.add_prefix(root);
        } else {
            self.hide_settings_in(root, MAX_DEPTH);
            self.shown.push(root.to_owned());
        }
    }

    /// Shows a folder such as `/usr`, which also has tools in folders of their own.
    pub fn add_system(&mut self, root: &Path) {
        self.shown.push(root.to_owned());
        if self.searched.insert(root.to_owned()) {
            self.hide_among_libraries(root);
            for entry in entries(root) {
                if entry.name == "src" {
                    // People keep their own checkouts there.
                    self.hidden.extend(expand(&entry.path, &["*/.git"]));
                } else if !self.hide_if_settings(&entry, true) && entry.name != "local" {
                    self.hide_settings_below(&entry, MAX_DEPTH);
                }
            }
        }
    }

    /// Shows only the programs in a folder such as `~/.local/bin`, in which people also keep notes and files of
    /// variables.
    pub fn add_programs(&mut self, dir: &Path, search_path: &[PathBuf]) {
        self.shown.push(dir.to_owned());
        let all = entries(dir);
        // A link shows nothing by itself: it leads to what is shown elsewhere, or nowhere.
        let (links, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|entry| entry.path.is_symlink());
        let mut in_use = search_path.to_vec();
        in_use.extend(links.iter().filter_map(|link| link.path.canonicalize().ok()));
        for entry in others {
            let is_in_use = || {
                let real = entry.path.canonicalize();
                real.is_ok_and(|real| in_use.iter().any(|used| used.starts_with(&real)))
            };
            if entry.is_folder && is_in_use() {
                self.hide_settings_in(&entry.path, MAX_DEPTH);
            } else if !is_a_program_or_library(&entry) {
                self.hidden.push(entry.path);
            }
        }
    }

    /// Shows only the programs and libraries of an installation with the usual Unix layout.
    fn add_prefix(&mut self, dir: &Path) {
        let Ok(real) = dir.canonicalize() else { return };
        if self.private.contains(&real) || !self.searched.insert(dir.to_owned()) {
            return;
        }
        self.hidden.push(dir.to_owned());
        // Conda knows an environment by this file, whose command lines may hold a channel's token.
        self.emptied.extend(expand(dir, &["conda-meta/history"]));
        self.hide_among_libraries(dir);
        for entry in entries(dir) {
            // A mount follows a link, which must not lead out to the user's own files.
            if !entry
                .path
                .canonicalize()
                .is_ok_and(|target| target.starts_with(&real) && target != real)
            {
                continue;
            }
            if is_among(names::PREFIX_PARTS, &entry.name) {
                self.hide_settings_in_libexec(&entry);
                self.shown.push(entry.path);
            } else if self.hide_if_settings(&entry, true) || !entry.is_folder {
                continue;
            } else if entry.name == "envs" {
                for environment in entries(&entry.path).iter().filter(|child| child.is_folder) {
                    self.add_prefix(&environment.path);
                }
            } else if entry.name == "opt" || has_bin_folder(&entry.path) {
                // Conda puts Maven and Go in folders of their own.
                self.add_installation(&entry.path);
            }
        }
    }

    /// Hides the settings in `libexec` if a tool has its whole installation there, as under Homebrew.
    fn hide_settings_in_libexec(&mut self, entry: &Entry) {
        if entry.name == "libexec" && entry.is_folder && has_bin_folder(&entry.path) {
            self.hide_settings_in(&entry.path, 1);
        }
    }

    /// Hides the settings in a folder that is shown, and in the installations below it.
    pub fn hide_settings_in(&mut self, dir: &Path, depth: usize) {
        if is_python_environment(dir) {
            return self.add_prefix(dir);
        }
        let is_private = dir.canonicalize().is_ok_and(|real| self.private.contains(&real));
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        if is_private || is_among(&["bin", "shims"], &name) || !self.searched.insert(dir.to_owned())
        {
            return;
        }
        let is_an_installation = has_bin_folder(dir);
        if is_an_installation {
            self.hide_among_libraries(dir);
        }
        for entry in entries(dir) {
            if self.hide_if_settings(&entry, is_an_installation || depth == MAX_DEPTH) || depth == 0
            {
                continue;
            }
            if !is_an_installation || entry.name.starts_with('.') {
                self.hide_settings_below(&entry, depth - 1);
            } else if entry.name == "libexec" {
                self.hide_settings_in_libexec(&entry);
            } else if is_among(names::COLLECTIONS, &entry.name) {
                self.hide_settings_below(&entry, MAX_DEPTH - 1);
            }
        }
    }

    fn hide_settings_below(&mut self, entry: &Entry, depth: usize) {
        if entry.is_folder && !is_among(names::BULK, &entry.name) {
            self.hide_settings_in(&entry.path, depth);
        }
    }

    fn hide_among_libraries(&mut self, dir: &Path) {
        self.hidden.extend(expand(dir, names::AMONG_LIBRARIES));
        for nested in expand(dir, names::NESTED)
            .iter()
            .filter(|path| has_bin_folder(path) && !path.is_symlink())
        {
            self.hide_settings_in(nested, 0);
        }
    }

    /// Hides an entry if it holds settings, and returns whether it does. `is_at_the_top` is true directly inside an
    /// installation.
    fn hide_if_settings(&mut self, entry: &Entry, is_at_the_top: bool) -> bool {
        let name = entry.name.as_str();
        let is_listed = |at_the_top| {
            is_among(names::SETTINGS, name) || is_at_the_top && is_among(at_the_top, name)
        };
        // These are the parts of a folder of settings that stay visible, because its tool needs them.
        let needed: &[&str] = match name {
            _ if is_among(names::NOT_SETTINGS, name) => return false,
            _ if !entry.path.is_dir() => {
                if !is_listed(names::TOP_SETTINGS_FILES) || is_a_program_or_library(entry) {
                    return false;
                }
                &[]
            }
            // A hidden folder with programs, such as `.venv`, is an installation.
            _ if name.starts_with('.') && has_bin_folder(&entry.path) => return false,
            "etc" => names::ETC,
            "conf" if is_at_the_top => names::CONF,
            "ssl" if is_at_the_top => names::SSL,
            _ if is_listed(names::TOP_SETTINGS_FOLDERS) => &[],
            _ => return false,
        };
        self.hidden.push(entry.path.clone());
        if entry.is_folder {
            self.shown.extend(expand(&entry.path, needed));
        }
        true
    }
}
