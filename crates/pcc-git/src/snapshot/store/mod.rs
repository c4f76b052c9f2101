//! The private repository that holds snapshots and the checkpoints of ended runs.
//!
//! These have untracked files and the plaintext of those that a filter such as git-crypt encrypts.
//! The store lies in `pcc-snapshots`, which only its
//! owner can enter, so neither `git push --mirror`, `git log --all` nor a sandbox reaches them. It reads the objects
//! that the repository has, and writes only the others.

mod compact;
mod copy_back;
mod links;
mod shallow;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::command::{lines, with_fsync};
use crate::repo::{Repo, SNAPSHOT_STORE};

/// The snapshot store of one repository.
pub struct SnapshotStore {
    dir: PathBuf,
    /// The store as a repository of its own, which is what has its refs.
    bare_repo: Repo,
    /// The repository, with the store's objects besides its own.
    objects: Repo,
}

impl Repo {
    pub fn has_snapshot_store(&self) -> bool {
        self.common_dir.join(SNAPSHOT_STORE).join("HEAD").exists()
    }

    /// Opens the store, and creates it if there is none yet.
    pub fn snapshot_store(&self) -> Result<SnapshotStore> {
        let dir = self.common_dir.join(SNAPSHOT_STORE);
        if !self.has_snapshot_store() {
            self.create_snapshot_store(&dir).on_path("create", &dir)?;
        }
        // In a shallow clone, the store must know too where the history of its snapshots ends.
        let objects = self.with_snapshot_store_objects(self.remember_shallow_commits(&dir)?);
        let mut bare_repo = self.without_view();
        bare_repo.git_dir = dir.clone();
        bare_repo.checkout = None;
        Ok(SnapshotStore { dir, bare_repo, objects })
    }

    /// Returns the view in which the trees of snapshots are read and made.
    pub fn snapshot_objects(&self) -> Result<Self> {
        Ok(self.snapshot_store()?.objects)
    }

    /// Creates the store's folders and files. Several processes may do this at once.
    fn create_snapshot_store(&self, dir: &Path) -> std::io::Result<()> {
        for folder in ["refs", "objects/info", "objects/pack", links::FOLDER] {
            DirBuilder::new().recursive(true).mode(0o700).create(dir.join(folder))?;
        }
        let files = [
            ("config", format!("{}bare = true\n[gc]\nauto = 0\n", self.object_format_config())),
            ("objects/info/alternates", format!("../../objects\n../{}\n", links::FOLDER)),
            // This comes last, since it says that the store is there.
            ("HEAD", "ref: refs/heads/none\n".to_owned()),
        ];
        for (name, text) in files {
            let draft = tempfile::NamedTempFile::new_in(dir)?;
            fs::write(&draft, text)?;
            draft.as_file().sync_all()?;
            draft.persist(dir.join(name))?;
        }
        Ok(())
    }
}

impl SnapshotStore {
    /// Returns the view of the repository that has the store's objects too.
    pub fn objects(&self) -> &Repo {
        &self.objects
    }

    /// Returns the refs that are at or under a prefix, or that match a pattern.
    pub fn refs(&self, pattern: &str) -> Result<Vec<(String, Oid)>> {
        self.bare_repo.refs(pattern)
    }

    /// Returns for each ref that matches: its name, its commit, and that commit's message after the subject.
    pub fn ref_messages(&self, pattern: &str) -> Result<Vec<(String, Oid, String)>> {
        self.bare_repo.ref_messages(pattern)
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        self.bare_repo.resolve(revision)
    }

    pub fn delete_refs(&self, names: &[String]) -> Result<()> {
        self.bare_repo.delete_refs(names)
    }

    /// Points a ref at a commit, if it has the `expected` value or, without one, does not exist. Afterwards all that
    /// the commit reaches is on the disk, and safe from the repository's `git gc`.
    pub fn save(&self, reference: &str, commit: &Oid, expected: Option<&Oid>) -> Result<()> {
        self.save_since(reference, commit, expected, &[])
    }

    /// Does the same as [`Self::save`] with one git process fewer, for a caller that knows some commits which are on
    /// the repository's branches. Only what `commit` adds to those is checked.
    pub fn save_since(
        &self,
        reference: &str,
        commit: &Oid,
        expected: Option<&Oid>,
        on_branches: &[Oid],
    ) -> Result<()> {
        let _lock = self.lock()?;
        self.link_objects()?;
        self.objects.check_connectivity(commit, on_branches)?;
        let update = ["update-ref", reference, commit.as_str(), expected.map_or("", Oid::as_str)];
        self.bare_repo.git(&with_fsync(&update)).run()
    }

    /// Gives the store refs that the repository has had so far. Their objects stay where they are.
    pub fn adopt_refs(&self, refs: &[(String, Oid)]) -> Result<()> {
        let _lock = self.lock()?;
        self.set_refs(refs)
    }

    /// Copies commits from a view of the repository, which has the `known` ones itself, and gives them these refs.
    pub fn copy_from(&self, view: &Repo, refs: &[(String, Oid)], known: &[Oid]) -> Result<()> {
        let _lock = self.lock()?;
        let commits: Vec<_> = refs.iter().map(|(_, commit)| commit.clone()).collect();
        view.pack_into(self.objects.objects_dir(), &commits, known)?;
        self.set_refs(refs)
    }

    fn set_refs(&self, refs: &[(String, Oid)]) -> Result<()> {
        self.link_objects()?;
        let commands = lines(refs.iter().map(|(name, id)| format!("update {name} {id}")));
        self.bare_repo.git(&with_fsync(&["update-ref", "--stdin"])).input(commands).run()
    }

    /// Keeps new refs from being made while unreachable objects are deleted. It is held until the file is closed.
    fn lock(&self) -> Result<File> {
        pcc_core::process::assert_may_block();
        let path = self.dir.join("lock");
        let file = File::create(&path).on_path("create", &path)?;
        file.lock().on_path("lock", &path)?;
        Ok(file)
    }
}
