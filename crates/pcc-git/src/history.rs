//! Questions about commits and the changes between them.

use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::terminal::excerpt;
use pcc_core::{Commit, DiffStat, Oid};

use crate::{FileChange, Repo, lines, path_from, records};

/// About 200,000 changed paths. A few nested trees can name billions.
const MAX_LISTING: u64 = 32 << 20;

pub struct Change {
    pub path: PathBuf,
    /// 0 where the path is added.
    pub old_mode: u32,
    /// 0 where the path is deleted.
    pub new_mode: u32,
    pub old_id: Oid,
    pub new_id: Oid,
}

impl Change {
    /// Whether it is of neither a link nor a submodule.
    pub fn is_of_files(&self) -> bool {
        [self.old_mode, self.new_mode]
            .iter()
            .all(|mode| ![crate::SYMLINK, crate::GITLINK].contains(mode))
    }

    /// Reads `--raw -z`, leaving out folders. Each commit id between the records begins another list.
    pub(super) fn parse_lists(output: &[u8]) -> Result<Vec<Vec<Self>>> {
        const TREE: u32 = 0o40000;
        let mut fields = records(output);
        let mut lists = vec![Vec::new()];
        while let Some(header) = fields.next().map(String::from_utf8_lossy) {
            let Some(header) = header.strip_prefix(':') else {
                lists.push(Vec::new());
                continue;
            };
            let ([old_mode, new_mode, old_id, new_id, _], Some(path)) =
                (&header.split(' ').collect::<Vec<_>>()[..], fields.next())
            else {
                return Err(crate::unexpected(format!("git diff-tree printed {header:?}")));
            };
            let [old_mode, new_mode] =
                [old_mode, new_mode].map(|mode| u32::from_str_radix(mode, 8).unwrap_or(0));
            if let Some(list) = lists.last_mut().filter(|_| old_mode != TREE && new_mode != TREE) {
                list.push(Self {
                    path: path_from(path),
                    old_mode,
                    new_mode,
                    old_id: Oid::parse(old_id)?,
                    new_id: Oid::parse(new_id)?,
                });
            }
        }
        Ok(lists)
    }
}

impl Repo {
    pub fn is_ancestor(&self, ancestor: &Oid, descendant: &Oid) -> Result<bool> {
        if ancestor == descendant {
            return Ok(true);
        }
        Ok(self
            .git(&["merge-base", "--is-ancestor", ancestor.as_str(), descendant.as_str()])
            .ask()?
            .is_some())
    }

    /// How many commits `tip` has that none of `known` has.
    pub fn count_commits(&self, tip: &Oid, known: &[Oid]) -> Result<usize> {
        let output =
            self.git(&["rev-list", "--count", "--stdin"]).input(range([tip], known)).run()?;
        String::from_utf8_lossy(&output)
            .trim()
            .parse()
            .map_err(|_| crate::unexpected("git rev-list gave no count"))
    }

    /// The newest of those commits, oldest first.
    pub fn commits(&self, tip: &Oid, known: &[Oid], most: usize) -> Result<Vec<Commit>> {
        let format = "--format=%H %<(200,trunc)%s";
        let args =
            ["rev-list", "--reverse", "--no-commit-header", "--encoding=UTF-8", format, "--stdin"];
        let output =
            self.git(&args).arg(format!("--max-count={most}")).input(range([tip], known)).run()?;
        let text = String::from_utf8_lossy(&output);
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        pairs
            .map(|(id, subject)| Ok(Commit { id: Oid::parse(id)?, subject: excerpt(subject, 200) }))
            .collect()
    }

    /// The whole messages of the newest of those commits that changed any of the paths.
    pub fn messages(
        &self,
        tip: &Oid,
        known: &[Oid],
        paths: &[&Path],
        most: usize,
    ) -> Result<Vec<String>> {
        let list = self.git(&[
            "rev-list",
            "--no-commit-header",
            "--encoding=UTF-8",
            "--format=%B%x00",
            "--stdin",
            &format!("--max-count={most}"),
            "--",
        ]);
        let text = list.with(|git| git.args(paths)).input(range([tip], known)).text()?;
        Ok(text.split('\0').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect())
    }

    pub(super) fn diff_tree(&self, options: &[&str], from: &Oid, to: &Oid) -> Result<Vec<u8>> {
        let common =
            ["diff-tree", "-r", "-z", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];
        let args = [&common, options, &[from.as_str(), to.as_str()]].concat();
        self.git(&args).with(|git| git.max_output(MAX_LISTING)).run()
    }

    /// Every changed file, link and submodule.
    pub fn changes(&self, from: &Oid, to: &Oid) -> Result<Vec<Change>> {
        // With trees listed, a maze of empty folders reaches the limit too.
        Ok(Change::parse_lists(&self.diff_tree(&["-t", "--raw", "--no-renames"], from, to)?)?
            .remove(0))
    }

    /// The same for many pairs of commits, in one go.
    pub fn changes_of_all(&self, pairs: &[(&Oid, &Oid)]) -> Result<Vec<Vec<Change>>> {
        let args = [
            "diff-tree",
            "--stdin",
            "--always",
            "-r",
            "-t",
            "-z",
            "--raw",
            "--no-renames",
            "--ignore-submodules=none",
        ];
        let list = || {
            self.git(&args)
                .input(lines(pairs.iter().map(|(from, to)| format!("{to} {from}"))))
                .with(|git| git.max_output(8 * MAX_LISTING))
                .run()
        };
        let lists =
            if pairs.is_empty() { Vec::new() } else { Change::parse_lists(&list()?)?.split_off(1) };
        Some(lists)
            .filter(|lists| lists.len() == pairs.len())
            .ok_or_else(|| crate::unexpected("git diff-tree left out a commit"))
    }

    pub fn diffstat(&self, from: &Oid, to: &Oid) -> Result<DiffStat> {
        let files = FileChange::parse_list(&self.diff_tree(&["--numstat", "-M"], from, to)?);
        Ok(FileChange::total(&files))
    }

    pub fn total_size<'a>(&self, objects: impl IntoIterator<Item = &'a Oid>) -> Result<u64> {
        Ok(sum_lines(
            &self.git(&["cat-file", "--batch-check=%(objectsize)"]).input(lines(objects)).run()?,
        ))
    }
}

/// Revisions as `--stdin` takes them.
pub fn range<'a>(tips: impl IntoIterator<Item = &'a Oid>, known: &[Oid]) -> String {
    lines(tips) + &lines(known.iter().map(|id| format!("^{id}")))
}

pub(super) fn sum_lines(output: &[u8]) -> u64 {
    String::from_utf8_lossy(output)
        .lines()
        .filter_map(|line| line.parse().ok())
        .fold(0, u64::saturating_add)
}
