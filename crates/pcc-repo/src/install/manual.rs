//! The man page that `git pcc --help` opens. It is the user's, and stays while any repository that asked for it does.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::lossy_path;
use pcc_core::process::{find_program, search_path, variable};
use pcc_store::UserDir;
use rustix::fs::{Access, access};

use super::edit::Edit;
use super::{Direction, Planned};
use crate::project::Project;

const PAGE: &str = "man1/git-pcc.1";
const RECEIPT: [&[u8]; 1] = [b"man page"];

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Receipt {
    /// Where it was put, which PATH may no longer tell.
    page: String,
    /// The git directories for which it was installed; an empty one stands for `--global`.
    askers: Vec<String>,
}

fn receipt() -> Receipt {
    UserDir::find().ok().and_then(|user| user.receipt(&RECEIPT)).unwrap_or_default()
}

fn asker(project: Option<&Project>) -> String {
    project.map(|project| lossy_path(project.repo.common_dir())).unwrap_or_default()
}

fn other_askers(project: Option<&Project>) -> Vec<String> {
    let is_there = |it: &String| it.is_empty() || Path::new(it).exists();
    receipt().askers.into_iter().filter(|it| *it != asker(project) && is_there(it)).collect()
}

pub fn is_manual_wanted_elsewhere(project: Option<&Project>) -> bool {
    !other_askers(project).is_empty()
}

pub(super) fn record(project: Option<&Project>, page: &Path, direction: Direction) -> Result<()> {
    let user = UserDir::find()?;
    if direction == Direction::Uninstall {
        user.drop_receipt(&RECEIPT);
        return Ok(());
    }
    let askers = [other_askers(project), vec![asker(project)]].concat();
    user.save_receipt(&RECEIPT, &Receipt { page: lossy_path(page), askers })
}

/// Leaves the page to the others that asked for it.
pub(super) fn withdraw(project: Option<&Project>) -> Result<()> {
    UserDir::find()?.save_receipt(&RECEIPT, &Receipt { askers: other_askers(project), ..receipt() })
}

fn can_create(path: &Path) -> bool {
    let nearest = path.ancestors().find(|it| it.symlink_metadata().is_ok());
    nearest.is_some_and(|it| it.is_dir() && access(it, Access::WRITE_OK).is_ok())
}

/// The folders that `man` looks in and that could take the page, best first.
fn searched_folders(home: &Path) -> Vec<PathBuf> {
    let listed = variable("MANPATH").map(|it| Vec::from_iter(std::env::split_paths(&it)));
    // Only an empty entry lets `man` go on to look beside each folder of PATH.
    let follows_path = listed.as_ref().is_none_or(|all| all.iter().any(|it| it == Path::new("")));
    let own = find_program("git-pcc").and_then(|it| Some(it.parent()?.to_owned()));
    let local = Some(home.join(".local/bin")).filter(|it| search_path().contains(it));
    // Those under /usr belong to the system's packages.
    let is_usable = |bin: &PathBuf| {
        bin.ends_with("bin") && !["/bin", "/usr/bin"].iter().any(|it| bin == Path::new(it))
    };
    let beside = own.into_iter().chain(local).filter(|bin| follows_path && is_usable(bin));
    let in_home = listed.into_iter().flatten().filter(|it| it.starts_with(home));
    beside.map(|bin| bin.with_file_name("share/man")).chain(in_home).collect()
}

pub(super) fn plan(text: &str, direction: Direction) -> Result<Planned> {
    let home = std::env::home_dir().ok_or_else(Error::no_home)?;
    let searched: Vec<_> = searched_folders(&home).into_iter().map(|it| it.join(PAGE)).collect();
    let fallback = home.join(".local/share/man");
    let earlier = PathBuf::from(receipt().page);
    let usable = searched.iter().find(|page| page.parent().is_some_and(can_create));
    let location = match usable {
        _ if earlier.is_file() => earlier,
        Some(page) => page.clone(),
        None => fallback.join(PAGE),
    };
    let warning = (!searched.contains(&location)).then(|| {
        let folder = location.ancestors().nth(2).unwrap_or(&fallback).display();
        format!("man may not look in {folder}; for `git pcc --help`, add that to MANPATH")
    });
    let text = if direction == Direction::Install { text.as_bytes().to_vec() } else { Vec::new() };
    let edit = Edit::plan(&location, "man page", move |_| Ok(text.clone()))?;
    Ok(Planned { location, warning, edits: vec![Edit { owns_the_file: true, ..edit }] })
}
