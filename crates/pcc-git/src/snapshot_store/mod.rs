//! The private repository that holds snapshots and the checkpoints of ended runs.
//!
//! These have untracked files and the plaintext of encrypted ones. The store lies in `pcc-snapshots`, which only its
//! owner can enter, so neither `git push --mirror`, `git log --all` nor a sandbox reaches them. It reads the objects
//! that the repository has, and writes only the others.

mod compact;
mod links;
mod publish;
mod shallow;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::objects::ObjectDir;
use crate::refs::DURABLE;
use crate::{Repo, lines};

/// The store's place in the repository's common directory. It is not under `pcc/`, so that `undo` still works after
/// someone has deleted that folder to start afresh.
pub const FOLDER: &str = "pcc-snapshots";

pub struct SnapshotStore {
    dir: PathBuf,
    /// The store as a repository of its own, which is what has its refs.
    refs: Repo,
    /// The repository, with the store's objects besides its own.
    objects: Repo,
}

impl Repo {
    pub fn has_a_snapshot_store(&self) -> bool {
        self.common_dir.join(FOLDER).join("HEAD").exists()
    }

    /// Creates the store if there is none yet.
    pub fn snapshot_store(&self) -> Result<SnapshotStore> {
        let dir = self.common_dir.join(FOLDER);
        if !self.has_a_snapshot_store() {
            self.create_snapshot_store(&dir).on_path("create", &dir)?;
        }
        let objects = ObjectDir::Store(dir.join("objects"), self.remember_shallow_commits(&dir)?);
        Ok(SnapshotStore {
            refs: Self { git_dir: dir.clone(), checkout: None, ..self.with_own_objects() },
            objects: Self { objects: Some(objects.into()), ..self.clone() },
            dir,
        })
    }

    /// The view in which the trees of snapshots are read and made.
    pub fn snapshot_objects(&self) -> Result<Self> {
        Ok(self.snapshot_store()?.objects)
    }

    /// Several processes may do this at once.
    fn create_snapshot_store(&self, dir: &Path) -> std::io::Result<()> {
        for folder in ["refs", "objects/info", "objects/pack", links::FOLDER] {
            DirBuilder::new().recursive(true).mode(0o700).create(dir.join(folder))?;
        }
        let files = [
            ("config", format!("{}bare = true\n[gc]\nauto = 0\n", self.format_settings())),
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
    pub fn objects(&self) -> &Repo {
        &self.objects
    }

    /// The refs that are at or under a prefix, or that match a pattern.
    pub fn refs(&self, pattern: &str) -> Result<Vec<(String, Oid)>> {
        self.refs.refs(pattern)
    }

    /// For each ref that matches: its name, its commit, and that commit's message after the subject.
    pub fn ref_messages(&self, pattern: &str) -> Result<Vec<(String, Oid, String)>> {
        self.refs.ref_messages(pattern)
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        self.refs.resolve(revision)
    }

    pub fn delete_refs(&self, names: &[String]) -> Result<()> {
        self.refs.delete_refs(names)
    }

    /// Points a ref at a commit, if it has the `expected` value or, without one, does not exist. Afterwards all that
    /// the commit reaches is on the disk, and safe from the repository's `git gc`.
    pub fn save(&self, reference: &str, commit: &Oid, expected: Option<&Oid>) -> Result<()> {
        let _lock = self.lock()?;
        self.link_objects()?;
        self.objects.check_whole(commit)?;
        let update = ["update-ref", reference, commit.as_str(), expected.map_or("", Oid::as_str)];
        self.refs.git(&[&DURABLE[..], &update].concat()).run().map(drop)
    }

    /// Takes over refs whose objects the repository has.
    pub fn adopt(&self, refs: &[(String, Oid)]) -> Result<()> {
        let _lock = self.lock()?;
        self.set_refs(refs)
    }

    /// Copies commits from a view of the repository, which has the `known` ones itself, and gives them these refs.
    pub fn copy_from(&self, view: &Repo, refs: &[(String, Oid)], known: &[Oid]) -> Result<()> {
        let _lock = self.lock()?;
        let commits: Vec<_> = refs.iter().map(|(_, commit)| commit.clone()).collect();
        view.pack_into(&self.objects.objects_dir(), &commits, known)?;
        self.set_refs(refs)
    }

    fn set_refs(&self, refs: &[(String, Oid)]) -> Result<()> {
        self.link_objects()?;
        let commands = lines(refs.iter().map(|(name, id)| format!("update {name} {id}")));
        let update = self.refs.git(&[&DURABLE[..], &["update-ref", "--stdin"]].concat());
        update.input(commands).run().map(drop)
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
