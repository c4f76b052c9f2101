//! Who wrote commits and what they said, and new commits that keep both.

use std::collections::HashSet;

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::refs::DURABLE;
use crate::{CommitInfo, Repo, path_from, range, split_once};

/// A commit, with its author and its message.
#[derive(Clone)]
pub struct AuthoredCommit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
    /// The author, as `Name <address>`.
    pub author: String,
    /// When it was first written, in seconds. A rebase or a cherry-pick keeps this.
    pub written_at: String,
    /// The whole message, with its trailers.
    pub message: String,
    /// The message's last paragraph, if git takes that for trailers.
    trailer_block: String,
    /// Each trailer on one line, such as `Signed-off-by: Name <address>`.
    pub trailers: Vec<String>,
}

impl AuthoredCommit {
    pub fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }

    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// The message without its trailers. A last paragraph that also has other text stays whole.
    pub fn text(&self) -> &str {
        let lines = self.trailer_block.lines().filter(|line| !line.starts_with([' ', '\t']));
        if lines.count() != self.trailers.len() {
            return &self.message;
        }
        self.message.strip_suffix(&self.trailer_block).unwrap_or(&self.message).trim_end()
    }
}

/// Which commits of a range are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    All,
    /// Only those that descend from a commit that the range leaves out.
    Descendants,
}

impl Repo {
    /// The commits of `tip` that none of `known` has, oldest first.
    pub fn authored(&self, tip: &Oid, known: &[Oid], among: Among) -> Result<Vec<AuthoredCommit>> {
        let mut options = vec!["--reverse", "--topo-order"];
        if among == Among::Descendants {
            options.push("--ancestry-path");
        }
        self.read_authored(&options, range([tip], known))
    }

    /// Just these commits, in this order.
    pub fn authored_among(&self, commits: &[CommitInfo]) -> Result<Vec<AuthoredCommit>> {
        self.authored_each(commits.iter().map(|it| &it.id))
    }

    /// The same by id. One that `git gc` has taken is left out.
    pub fn authored_each<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<Vec<AuthoredCommit>> {
        self.read_authored(&["--ignore-missing", "--no-walk=unsorted"], range(ids, &[]))
    }

    /// The commits of any of `tips` that none of `known` has. A tip that `git gc` has taken is left out.
    pub fn authored_in<'a>(
        &self,
        tips: impl IntoIterator<Item = &'a Oid>,
        known: &[Oid],
    ) -> Result<Vec<AuthoredCommit>> {
        let tips = Vec::from_iter(tips);
        if tips.is_empty() {
            return Ok(Vec::new());
        }
        self.read_authored(&["--ignore-missing"], range(tips, known))
    }

    fn read_authored(&self, options: &[&str], revisions: String) -> Result<Vec<AuthoredCommit>> {
        if revisions.is_empty() {
            return Ok(Vec::new());
        }
        let format = "--format=%H%x00%T%x00%P%x00%an <%ae>%x00%at%x00%B%x00%(trailers)%x00%(trailers:only,unfold)%x00";
        let list = ["rev-list", "--no-commit-header", "--encoding=UTF-8", format];
        let output = self.git(&[&list, options, &["--stdin"]].concat()).input(revisions).text()?;
        let fields: Vec<&str> = output.split('\0').map(str::trim).collect();
        let mut commits = Vec::new();
        for [id, tree, parents, author, written_at, message, trailer_block, trailers] in
            fields.as_chunks().0
        {
            commits.push(AuthoredCommit {
                id: Oid::parse(id)?,
                tree: Oid::parse(tree)?,
                parents: parents.split_whitespace().map(Oid::parse).collect::<Result<_>>()?,
                author: (*author).to_owned(),
                written_at: (*written_at).to_owned(),
                message: (*message).to_owned(),
                trailer_block: (*trailer_block).to_owned(),
                trailers: trailers.lines().map(str::to_owned).collect(),
            });
        }
        Ok(commits)
    }

    /// The message with each of these trailers that it lacks, in one block with those that it has.
    pub fn with_trailers(&self, message: &str, trailers: &[String]) -> Result<String> {
        let mut seen = HashSet::new();
        let flags =
            trailers.iter().filter(|it| seen.insert(*it)).map(|it| format!("--trailer={it}"));
        let args = ["interpret-trailers", "--no-divider", "--if-exists=addIfDifferent"];
        let git = self.git(&args).with(|git| git.args(flags));
        Ok(git.input(format!("{}\n", message.trim_end())).text()? + "\n")
    }

    /// A commit with another's author and date, signed if the user signs. Without `message`, it has
    /// the other's message too, byte for byte.
    pub fn copy_commit(
        &self,
        original: &Oid,
        tree: &Oid,
        parent: &Oid,
        message: Option<&str>,
    ) -> Result<Oid> {
        let raw = self.git(&["cat-file", "commit", original.as_str()]).run()?;
        let (header, old_message) =
            raw.split_at(memchr::memmem::find(&raw, b"\n\n").map_or(raw.len(), |at| at + 2));
        let field = |name: &[u8]| {
            header.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(name))
        };
        let (name, rest) = split_once(field(b"author ").unwrap_or_default(), b'<');
        let (email, date) = split_once(rest, b'>');
        let (message, encoding) = match message {
            Some(message) => (message.as_bytes(), None),
            None => (old_message, field(b"encoding ")),
        };
        let encoding = format!(
            "i18n.commitEncoding={}",
            String::from_utf8_lossy(encoding.unwrap_or(b"UTF-8"))
        );
        let commit = ["-c", &encoding, "commit-tree", self.signing_flag(), "-p", parent.as_str()];
        let git = self.git(&[&DURABLE[..], &commit].concat()).arg(tree.as_str());
        let git = git.with(|git| {
            git.env("GIT_AUTHOR_NAME", path_from(name.trim_ascii()))
                .env("GIT_AUTHOR_EMAIL", path_from(email))
                .env("GIT_AUTHOR_DATE", path_from(&[b"@", date.trim_ascii()].concat()))
                .in_foreground()
        });
        git.input(message).id()
    }
}
