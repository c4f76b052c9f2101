//! Plans the man page that `git pcc --help` opens. All of the user's repositories share one page, which stays
//! installed while any repository that requested it exists.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::lossy_path;
use pcc_core::process::{env_var, find_program, search_path};
use pcc_store::UserDir;
use rustix::fs::{Access, access};

use super::edit::Edit;
use super::{Direction, PartPlan};
use crate::project::Project;

const PAGE: &str = "man1/git-pcc.1";
const RECEIPT_KEY: [&[u8]; 1] = [b"man page"];

/// The record of the installed page.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Receipt {
    /// The page's path. It cannot be worked out again, since `PATH` may have changed.
    page: String,
    /// The git directories of the repositories that requested the page. An empty string stands for `--global`.
    #[serde(rename = "askers")]
    requesters: Vec<String>,
}

fn load_receipt() -> Receipt {
    UserDir::find().ok().and_then(|user| user.receipt(&RECEIPT_KEY)).unwrap_or_default()
}

fn requester(project: Option<&Project>) -> String {
    project.map(|project| lossy_path(project.repo.common_dir())).unwrap_or_default()
}

/// Returns the requesters, other than this one, that still exist.
fn other_requesters(project: Option<&Project>) -> Vec<String> {
    let this = requester(project);
    let mut requesters = load_receipt().requesters;
    requesters.retain(|other| *other != this && (other.is_empty() || Path::new(other).exists()));
    requesters
}

/// Whether another repository, or `--global`, has requested the man page.
pub fn is_man_page_needed_elsewhere(project: Option<&Project>) -> bool {
    !other_requesters(project).is_empty()
}

/// Records that the page was installed for this requester, or that it was uninstalled for all.
pub(super) fn record(project: Option<&Project>, page: &Path, direction: Direction) -> Result<()> {
    let user = UserDir::find()?;
    if direction == Direction::Uninstall {
        user.delete_receipt(&RECEIPT_KEY);
        return Ok(());
    }
    let mut requesters = other_requesters(project);
    requesters.push(requester(project));
    user.save_receipt(&RECEIPT_KEY, &Receipt { page: lossy_path(page), requesters })
}

/// Removes this requester from the receipt, and leaves the page installed for the others.
pub(super) fn remove_requester(project: Option<&Project>) -> Result<()> {
    let receipt = Receipt { requesters: other_requesters(project), ..load_receipt() };
    UserDir::find()?.save_receipt(&RECEIPT_KEY, &receipt)
}

/// Whether the nearest existing ancestor of a path is a folder that we may write to.
fn can_create(path: &Path) -> bool {
    let nearest = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
    nearest.is_some_and(|ancestor| ancestor.is_dir() && access(ancestor, Access::WRITE_OK).is_ok())
}

/// Returns the folders that `man` searches and that could take the page, best first.
fn searched_folders(home: &Path) -> Vec<PathBuf> {
    let manpath: Option<Vec<PathBuf>> =
        env_var("MANPATH").map(|value| std::env::split_paths(&value).collect());
    let mut folders = Vec::new();

    // `man` looks beside each folder of PATH, unless MANPATH is set and has no empty entry.
    if manpath.as_ref().is_none_or(|entries| entries.contains(&PathBuf::new())) {
        let mut bin_folders = Vec::new();
        if let Some(program) = find_program("git-pcc") {
            bin_folders.extend(program.parent().map(Path::to_owned));
        }
        let local_bin = home.join(".local/bin");
        if search_path().contains(&local_bin) {
            bin_folders.push(local_bin);
        }
        for bin in bin_folders {
            let belongs_to_system = bin == Path::new("/bin") || bin == Path::new("/usr/bin");
            if bin.ends_with("bin") && !belongs_to_system {
                folders.push(bin.with_file_name("share/man"));
            }
        }
    }
    folders.extend(manpath.into_iter().flatten().filter(|folder| folder.starts_with(home)));
    folders
}

pub(super) fn plan(text: &str, direction: Direction) -> Result<PartPlan> {
    let home = std::env::home_dir().ok_or_else(Error::no_home)?;
    let searched: Vec<_> = searched_folders(&home).iter().map(|folder| folder.join(PAGE)).collect();
    let fallback = home.join(".local/share/man");
    let installed = PathBuf::from(load_receipt().page);
    let location = if installed.is_file() {
        installed
    } else {
        let writable = searched.iter().find(|page| page.parent().is_some_and(can_create));
        writable.cloned().unwrap_or_else(|| fallback.join(PAGE))
    };

    let mut warning = None;
    if !searched.contains(&location) {
        let folder = location.ancestors().nth(2).unwrap_or(&fallback).display();
        warning = Some(format!(
            "man may not look in {folder}; for `git pcc --help`, add that to MANPATH"
        ));
    }

    let text = if direction == Direction::Install { text.as_bytes().to_vec() } else { Vec::new() };
    let edit = Edit::plan(&location, "man page", move |_| Ok(text.clone()))?;
    Ok(PartPlan { location, warning, edits: vec![Edit { owns_file: true, ..edit }] })
}
