//! Compares the predictions with `git merge-tree`.

use pcc_core::Oid;
use pcc_core::process::Process;

use super::*;
use crate::merging::text::clean_line_merge;

const PATH: &str = "CHANGELOG.md";

struct Fixture {
    dir: tempfile::TempDir,
    repo: Repo,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let init = Process::new("git").args(["init", "--quiet", "--template="]).arg(dir.path());
        assert!(init.output().unwrap().success());
        let repo = Repo::open(&dir.path().join(".git")).unwrap().scratch().unwrap().repo;
        Self { dir, repo }
    }

    /// Commits a file that has one line for each character of `letters`.
    fn commit(&self, letters: &str, parents: &[&Oid]) -> Oid {
        let text: String = letters.chars().flat_map(|letter| [letter, '\n']).collect();
        let id = self.repo.write_blob(text.into_bytes()).unwrap();
        let entry = TreeEntry { mode: 0o100644, id, path: PATH.into() };
        let tree = self.repo.tree_with_entries(&self.repo.empty_tree().unwrap(), &[entry]).unwrap();
        self.repo.commit_as_git_pcc(&tree, parents, "Test\n").unwrap()
    }

    /// Makes a commit of each version, and returns it with its change to the base.
    fn sides(&self, base: &str, versions: &[String]) -> Vec<(Oid, Change)> {
        let base = self.commit(base, &[]);
        let side = |version: &String| {
            let commit = self.commit(version, &[&base]);
            let change = self.repo.changes(&base, &commit).unwrap().remove(0);
            (commit, change)
        };
        versions.iter().map(side).collect()
    }

    fn insertions<'a>(&self, sides: &'a [(Oid, Change)]) -> Insertions<'a> {
        let changes = sides.iter().map(|(_, change)| change);
        Insertions::find(&self.repo, Some(self.dir.path()), changes).unwrap()
    }
}

#[test]
fn every_prediction_is_what_git_does() {
    let fixture = Fixture::new();
    let repo = &fixture.repo;
    let mut conflicted = 0;
    let mut clean = 0;
    for base in ["", "a_b_c", "a___b", "____", "_a_", "ab_ab_c"] {
        let mut versions = Vec::new();
        for position in 0..=base.len() {
            for block in ["x", "y", "_", "x_", "_y", "_x__", "ab"] {
                versions.push(format!("{}{block}{}", &base[..position], &base[position..]));
            }
        }
        let sides = fixture.sides(base, &versions);
        let insertions = fixture.insertions(&sides);

        let mut commits = Vec::new();
        let mut predictions = Vec::new();
        for (index, (ours, our_change)) in sides.iter().enumerate() {
            for (theirs, their_change) in &sides[index + 1..] {
                if let Some(unmerged) = insertions.predict_conflicts(&[[our_change, their_change]])
                {
                    commits.push((ours, theirs));
                    predictions.push((
                        unmerged,
                        [&our_change.old_id, &our_change.new_id, &their_change.new_id],
                    ));
                }
            }
        }

        for (merge, (unmerged, ids)) in
            repo.merge_trees(None, &commits).unwrap().iter().zip(predictions)
        {
            let texts = ids.map(|id| repo.read_blob(id).unwrap());
            assert_eq!(format!("{unmerged:?}"), format!("{:?}", merge.unmerged), "{texts:?}");
            if merge.is_clean {
                let by_lines = clean_line_merge(texts.each_ref().map(Vec::as_slice));
                assert_eq!(by_lines, repo.file_at(&merge.tree, PATH.as_ref()), "{texts:?}");
                clean += 1;
            } else {
                conflicted += 1;
            }
        }
    }
    assert!(conflicted > 100 && clean > 100, "{conflicted} conflicted and {clean} clean");
}

#[test]
fn a_file_with_a_merge_driver_is_left_to_git() {
    let fixture = Fixture::new();
    let sides = fixture.sides("ab", &["axb".to_owned(), "ayb".to_owned()]);
    let predict = || fixture.insertions(&sides).predict_conflicts(&[[&sides[0].1, &sides[1].1]]);
    assert_eq!(predict().unwrap().len(), 1);

    for attribute in ["merge=union", "binary"] {
        std::fs::write(fixture.dir.path().join(".gitattributes"), format!("{PATH} {attribute}\n"))
            .unwrap();
        assert!(predict().is_none(), "{attribute}");
    }
}

#[test]
fn only_a_single_insertion_has_a_position() {
    let position = |old: &str, new: &str| insertion_position(old.as_bytes(), new.as_bytes());
    assert_eq!(position("a\n\nb\n", "a\n\nx\nb\n"), Some(2));
    assert_eq!(position("a\nb\n", "x\na\nb\ny\n"), None);
    assert_eq!(position("a\nb\n", "a\nx\n"), None);
    assert_eq!(position("a\nb\n", "a\n"), None);
    assert_eq!(position("a", "a\nx"), None);
    assert_eq!(position("\0\n", "\0\nx\n"), None);
}
