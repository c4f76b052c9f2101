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
/// A script, and the binary formats of Linux, macOS and Windows.
const PROGRAM_STARTS: [&[u8]; 5] =
    [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ"];
const LIBRARIES: [&str; 5] = ["*.dll", "*.dylib", "*.jar", "*.so", "*.so.*"];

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
    /// False for a link to a folder.
    is_a_folder: bool,
}

fn entries(dir: &Path) -> Vec<Entry> {
    let listed = fs::read_dir(dir).into_iter().flatten().flatten();
    let entry = |it: fs::DirEntry| Entry {
        name: it.file_name().to_string_lossy().into_owned(),
        path: it.path(),
        is_a_folder: it.file_type().is_ok_and(|kind| kind.is_dir()),
    };
    listed.map(entry).collect()
}

/// The paths below `dir` that exist and fit one of the patterns.
pub fn expand(dir: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    let step = |found: Vec<PathBuf>, name: &str| {
        if !name.contains('*') {
            return found.iter().map(|it| it.join(name)).filter(|it| it.exists()).collect();
        }
        let all = found.iter().flat_map(|it| entries(it));
        all.filter(|it| names::matches(name, &it.name)).map(|it| it.path).collect()
    };
    let paths_of = |pattern: &&str| pattern.split_terminator('/').fold(vec![dir.to_owned()], step);
    patterns.iter().flat_map(paths_of).collect()
}

fn is_a_prefix(dir: &Path) -> bool {
    dir.join("conda-meta").is_dir() || dir.join("pyvenv.cfg").is_file()
}

fn has_programs(dir: &Path) -> bool {
    dir.join("bin").is_dir()
}

fn is_a_program_or_library(entry: &Entry) -> bool {
    let begins_as_a_program = || {
        let mut start = Vec::new();
        let read = File::open(&entry.path).and_then(|file| file.take(4).read_to_end(&mut start));
        read.is_ok() && PROGRAM_STARTS.iter().any(|it| start.starts_with(it))
    };
    is_among(&LIBRARIES, &entry.name)
        || entry.path.is_file() && is_executable(&entry.path) && begins_as_a_program()
}

impl Selection {
    pub fn new(private: Vec<PathBuf>) -> Self {
        Self { private, ..Self::default() }
    }

    pub fn add_manager(&mut self, root: &Path, manager: &Manager) {
        for prefix in expand(root, manager.prefixes) {
            // A link to another version stays a link.
            if prefix.is_dir() && (prefix == root || !prefix.is_symlink()) {
                self.add_prefix(&prefix);
            }
        }
        for part in expand(root, manager.parts) {
            self.search(&part, MAX_DEPTH);
            self.shown.push(part);
        }
    }

    /// A folder such as `/opt/TOOL`, whose layout is not known beforehand.
    pub fn add_installation(&mut self, root: &Path) {
        if is_a_prefix(root) {
            self.add_prefix(root);
        } else {
            self.search(root, MAX_DEPTH);
            self.shown.push(root.to_owned());
        }
    }

    /// A folder such as `/usr`, which also has tools in folders of their own.
    pub fn add_system(&mut self, root: &Path) {
        self.shown.push(root.to_owned());
        if self.searched.insert(root.to_owned()) {
            self.hide_among_libraries(root);
            for entry in entries(root) {
                if entry.name == "src" {
                    // People keep their own checkouts there.
                    self.hidden.extend(expand(&entry.path, &["*/.git"]));
                } else if !self.hide_if_settings(&entry, true) && entry.name != "local" {
                    self.search_below(&entry, MAX_DEPTH);
                }
            }
        }
    }

    /// A folder such as `~/.local/bin`, in which people also keep notes and files of variables.
    pub fn add_programs(&mut self, dir: &Path, search_path: &[PathBuf]) {
        self.shown.push(dir.to_owned());
        let all = entries(dir);
        // A link shows nothing by itself: it leads to what is shown elsewhere, or nowhere.
        let (links, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.path.is_symlink());
        let mut in_use = search_path.to_vec();
        in_use.extend(links.iter().filter_map(|link| link.path.canonicalize().ok()));
        for entry in others {
            let is_in_use = || {
                let real = entry.path.canonicalize();
                real.is_ok_and(|real| in_use.iter().any(|it| it.starts_with(&real)))
            };
            if entry.is_a_folder && is_in_use() {
                self.search(&entry.path, MAX_DEPTH);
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
            if !entry.path.canonicalize().is_ok_and(|it| it.starts_with(&real) && it != real) {
                continue;
            }
            if is_among(names::PREFIX_PARTS, &entry.name) {
                self.search_if_installation(&entry);
                self.shown.push(entry.path);
            } else if self.hide_if_settings(&entry, true) || !entry.is_a_folder {
                continue;
            } else if entry.name == "envs" {
                for environment in entries(&entry.path).iter().filter(|it| it.is_a_folder) {
                    self.add_prefix(&environment.path);
                }
            } else if entry.name == "opt" || has_programs(&entry.path) {
                // Conda puts Maven and Go in folders of their own.
                self.add_installation(&entry.path);
            }
        }
    }

    /// Some tools have their whole installation in `libexec`, as under Homebrew.
    fn search_if_installation(&mut self, entry: &Entry) {
        if entry.name == "libexec" && entry.is_a_folder && has_programs(&entry.path) {
            self.search(&entry.path, 1);
        }
    }

    /// Hides the settings in a folder that is shown, and in the installations below it.
    pub fn search(&mut self, dir: &Path, depth: usize) {
        if is_a_prefix(dir) {
            return self.add_prefix(dir);
        }
        let is_private = dir.canonicalize().is_ok_and(|real| self.private.contains(&real));
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        if is_private || is_among(&["bin", "shims"], &name) || !self.searched.insert(dir.to_owned())
        {
            return;
        }
        let is_an_installation = has_programs(dir);
        if is_an_installation {
            self.hide_among_libraries(dir);
        }
        for entry in entries(dir) {
            if self.hide_if_settings(&entry, is_an_installation || depth == MAX_DEPTH) || depth == 0
            {
                continue;
            }
            if !is_an_installation || entry.name.starts_with('.') {
                self.search_below(&entry, depth - 1);
            } else if entry.name == "libexec" {
                self.search_if_installation(&entry);
            } else if is_among(names::COLLECTIONS, &entry.name) {
                self.search_below(&entry, MAX_DEPTH - 1);
            }
        }
    }

    fn search_below(&mut self, entry: &Entry, depth: usize) {
        if entry.is_a_folder && !is_among(names::BULK, &entry.name) {
            self.search(&entry.path, depth);
        }
    }

    fn hide_among_libraries(&mut self, dir: &Path) {
        self.hidden.extend(expand(dir, names::AMONG_LIBRARIES));
        for nested in
            expand(dir, names::NESTED).iter().filter(|it| has_programs(it) && !it.is_symlink())
        {
            self.search(nested, 0);
        }
    }

    /// Returns whether the entry holds settings. `is_at_the_top` is true directly inside an installation.
    fn hide_if_settings(&mut self, entry: &Entry, is_at_the_top: bool) -> bool {
        let name = entry.name.as_str();
        let is_listed = |at_the_top| {
            is_among(names::SETTINGS, name) || is_at_the_top && is_among(at_the_top, name)
        };
        let needed: &[&str] = match name {
            _ if is_among(names::NOT_SETTINGS, name) => return false,
            _ if !entry.path.is_dir() => {
                if !is_listed(names::TOP_SETTINGS_FILES) || is_a_program_or_library(entry) {
                    return false;
                }
                &[]
            }
            // Such as `.venv`.
            _ if name.starts_with('.') && has_programs(&entry.path) => return false,
            "etc" => names::ETC,
            "conf" if is_at_the_top => names::CONF,
            "ssl" if is_at_the_top => names::SSL,
            _ if is_listed(names::TOP_SETTINGS_FOLDERS) => &[],
            _ => return false,
        };
        self.hidden.push(entry.path.clone());
        if entry.is_a_folder {
            self.shown.extend(expand(&entry.path, needed));
        }
        true
    }
}
