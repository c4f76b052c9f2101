//! Creates commits: git-pcc's own, the user's, and copies that keep another commit's author.
//!
//! An ordinary commit is written in this process. `git commit-tree` makes one that is to be signed, and one that is
//! unusual in any way, so that git repairs or refuses it as it always would.

use std::sync::Arc;

use gix_object::Kind;
use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::env_var;

use super::commit_text::Signature;
use crate::command::{GitCommand, path_from_bytes, split_once, with_fsync};
use crate::odb::{from_gix_id, lock, to_gix_id};
use crate::repo::{Identity, Repo};
use pcc_core::error::OrLog;

const OWN_NAME: &str = "git-pcc";
/// The address of the author and committer of git-pcc's own commits.
pub const GIT_PCC_ADDRESS: &str = "git-pcc@localhost";

/// The two roles, as git's environment variables spell them.
const AUTHOR: &str = "AUTHOR";
const COMMITTER: &str = "COMMITTER";

/// Whom a new commit names as its author and its committer.
#[derive(Clone, Copy, PartialEq)]
enum Authorship<'a> {
    /// Both are git-pcc. Such a commit is never signed.
    GitPcc,
    /// Both are the user.
    User,
    /// The user commits for the author of another commit, whose name, address and date these are.
    CopiedAuthor(&'a [u8]),
}

struct NewCommit<'a> {
    tree: &'a Oid,
    parents: &'a [&'a Oid],
    authorship: Authorship<'a>,
    message: &'a [u8],
    /// The encoding of the message, if that is not UTF-8.
    encoding: Option<&'a [u8]>,
}

impl Repo {
    /// Whether the user has asked for their commits to be signed.
    pub fn signs_commits(&self) -> bool {
        self.config.is_true("commit.gpgsign")
    }

    /// Returns the repository with signing turned off, for commits that are only looked at.
    pub fn without_signing(&self) -> Self {
        let mut repo = self.clone();
        repo.config = Arc::new(self.config.with_override("commit.gpgsign", "false"));
        repo
    }

    /// Creates a commit of git-pcc's own, which is never signed.
    pub fn commit_as_git_pcc(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let authorship = Authorship::GitPcc;
        let message = message.as_bytes();
        self.create_commit(&NewCommit { tree, parents, authorship, message, encoding: None })
    }

    /// Creates a commit by the user, which is signed if they sign.
    pub fn commit_as_user(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let authorship = Authorship::User;
        let message = message.as_bytes();
        self.create_commit(&NewCommit { tree, parents, authorship, message, encoding: None })
    }

    /// Creates a commit with another's author and author date, which is signed if the user signs. Without `message`,
    /// it has the other's message too, byte for byte.
    pub fn copy_commit(
        &self,
        original: &Oid,
        tree: &Oid,
        parent: &Oid,
        message: Option<&str>,
    ) -> Result<Oid> {
        let original = self.read_object(self.peel_to_commit(original)?)?.data;
        let header_length =
            memchr::memmem::find(&original, b"\n\n").map_or(original.len(), |end| end + 2);
        let (header, original_message) = original.split_at(header_length);
        let header_field = |name: &[u8]| {
            header.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(name))
        };

        self.create_commit(&NewCommit {
            tree,
            parents: &[parent],
            authorship: Authorship::CopiedAuthor(header_field(b"author ").unwrap_or_default()),
            message: message.map_or(original_message, str::as_bytes),
            encoding: if message.is_some() { None } else { header_field(b"encoding ") },
        })
    }

    fn create_commit(&self, commit: &NewCommit) -> Result<Oid> {
        match self.format_ordinary_commit(commit) {
            Some(content) => self.write_object(Kind::Commit, content.as_bytes()).map(from_gix_id),
            None => self.create_commit_with_git(commit),
        }
    }

    fn must_sign(&self, commit: &NewCommit) -> bool {
        commit.authorship != Authorship::GitPcc && self.signs_commits()
    }

    /// Returns the content of a commit, or `None` if git has to make it.
    fn format_ordinary_commit(&self, commit: &NewCommit) -> Option<String> {
        let message = str::from_utf8(commit.message).ok()?;
        let is_ordinary = !self.must_sign(commit)
            && commit.encoding.is_none()
            && !message.contains('\0')
            && self.is_stored_as(commit.tree, Kind::Tree)
            && commit.parents.iter().all(|parent| self.is_stored_as(parent, Kind::Commit));
        if !is_ordinary {
            return None;
        }

        let is_own = commit.authorship == Authorship::GitPcc;
        let now = jiff::Timestamp::now().as_second().to_string();
        let signature_of = |role| {
            let Identity { name_and_address, fixed_time, time_zone } =
                self.identity(role, is_own)?;
            let time = fixed_time.as_ref().unwrap_or(&now);
            Some(format!("{name_and_address} {time} {time_zone}"))
        };
        let author = match commit.authorship {
            Authorship::CopiedAuthor(line) => {
                let Signature { name_and_address, seconds, time_zone } = Signature::parse(line)?;
                format!("{name_and_address} {seconds} {time_zone}")
            }
            Authorship::GitPcc | Authorship::User => signature_of(AUTHOR)?,
        };
        let committer = signature_of(COMMITTER)?;

        let mut content = format!("tree {}\n", commit.tree);
        for (position, parent) in commit.parents.iter().enumerate() {
            // Git too names a parent only once.
            if !commit.parents[..position].contains(parent) {
                content.push_str(&format!("parent {parent}\n"));
            }
        }
        content.push_str(&format!("author {author}\ncommitter {committer}\n\n{message}"));
        Some(content)
    }

    fn is_stored_as(&self, id: &Oid, kind: Kind) -> bool {
        let is_of_that_kind =
            || self.object_database().read(to_gix_id(id)).is_some_and(|object| object.kind == kind);
        self.is_stored(id) && is_of_that_kind()
    }

    /// Returns the user's identity in a role, or git-pcc's. Git is asked once, since it knows all the settings and
    /// date formats. Returns `None` if git does not know who the user is.
    fn identity(&self, role: &'static str, is_own: bool) -> Option<Identity> {
        let has_fixed_date = env_var(&format!("GIT_{role}_DATE")).is_some();
        if is_own && !has_fixed_date {
            return Some(Identity {
                name_and_address: format!("{OWN_NAME} <{GIT_PCC_ADDRESS}>"),
                fixed_time: None,
                time_zone: "+0000".to_owned(),
            });
        }
        if let Some(identity) = lock(&self.config_cache.identities).get(&(role, is_own)) {
            return Some(identity.clone());
        }

        let mut git_var = self.git(&["var", &format!("GIT_{role}_IDENT")]);
        if is_own {
            git_var = with_own_identity(git_var);
        }
        let line = git_var.bytes().or_trace("git does not know who the user is")?;
        let signature = Signature::parse(line.trim_ascii_end())?;
        let identity = Identity {
            name_and_address: signature.name_and_address.to_owned(),
            fixed_time: if has_fixed_date { Some(signature.seconds.to_owned()) } else { None },
            time_zone: signature.time_zone.to_owned(),
        };
        lock(&self.config_cache.identities).insert((role, is_own), identity.clone());
        Some(identity)
    }

    fn create_commit_with_git(&self, commit: &NewCommit) -> Result<Oid> {
        let encoding = String::from_utf8_lossy(commit.encoding.unwrap_or(b"UTF-8"));
        let encoding = format!("i18n.commitEncoding={encoding}");
        let signing = if self.must_sign(commit) { "--gpg-sign" } else { "--no-gpg-sign" };
        let mut git =
            self.git(&with_fsync(&["-c", &encoding, "commit-tree", signing, commit.tree.as_str()]));
        for parent in commit.parents {
            git = git.args(["-p", parent.as_str()]);
        }

        // Signing may ask for a passphrase.
        let git = match commit.authorship {
            Authorship::GitPcc => with_own_identity(git),
            Authorship::User => git.in_foreground(),
            Authorship::CopiedAuthor(line) => with_author(git, line).in_foreground(),
        };
        git.input(commit.message).object_id()
    }
}

fn with_own_identity(mut git: GitCommand) -> GitCommand {
    for role in [AUTHOR, COMMITTER] {
        git = git.env(format!("GIT_{role}_NAME"), OWN_NAME);
        git = git.env(format!("GIT_{role}_EMAIL"), GIT_PCC_ADDRESS);
    }
    git
}

/// Gives a command the author from a line of the form `Name <address> 1700000000 +0100`.
fn with_author(git: GitCommand, line: &[u8]) -> GitCommand {
    let (name, rest) = split_once(line, b'<');
    let (address, date) = split_once(rest, b'>');
    git.env("GIT_AUTHOR_NAME", path_from_bytes(name.trim_ascii()))
        .env("GIT_AUTHOR_EMAIL", path_from_bytes(address))
        .env("GIT_AUTHOR_DATE", path_from_bytes(&[b"@", date.trim_ascii()].concat()))
}
