//! Reads and moves refs. A branch moves only if it still has the value that the caller saw.

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{Repo, lines};

/// Every deletion takes the lock on packed-refs, and many may come together.
const PATIENT: &str = "core.packedRefsTimeout=30000";

/// The only other copy is deleted next, so these must reach the disk.
pub(super) const DURABLE: [&str; 4] =
    ["-c", "core.fsync=committed,reference", "-c", "core.fsyncMethod=batch"];

/// `refs/heads/main` is `main`.
pub fn short_name(reference: &str) -> &str {
    ["refs/heads/", "refs/remotes/"]
        .iter()
        .find_map(|prefix| reference.strip_prefix(prefix))
        .unwrap_or(reference)
}

pub const REF_FORMAT: &str = "--format=%(objectname) %(refname)";

/// Reads `for-each-ref` in [`REF_FORMAT`].
pub fn parse_refs(output: &[u8]) -> Result<Vec<(String, Oid)>> {
    let text = String::from_utf8_lossy(output);
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.map(|(id, name)| Ok((name.to_owned(), Oid::parse(id)?))).collect()
}

impl Repo {
    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        let verify = |revision: &str| {
            let output = self
                .git(&["rev-parse", "--verify", "--quiet", "--end-of-options", revision])
                .process
                .output()?;
            output
                .success()
                .then(|| Oid::from_output(&output.stdout).ok())
                .flatten()
                .map(Ok)
                .transpose()
        };
        // A search such as ":/fix" would take the suffix as part of its pattern.
        if revision.starts_with(":/") {
            verify(revision)
        } else {
            verify(&format!("{revision}^{{commit}}"))
        }
    }

    /// The commit that the user means by a name. As for `git switch`, a branch comes before a tag of
    /// the same name.
    pub fn resolve_given(&self, name: &str) -> Result<Option<Oid>> {
        self.resolve(self.branch_named(name)?.as_deref().unwrap_or(name))
    }

    /// The full name of the branch that a revision names, local or remote-tracking.
    pub fn branch_named(&self, revision: &str) -> Result<Option<String>> {
        // Git gives no full name for one that a tag has too.
        let candidates =
            ["refs/heads/", "refs/remotes/"].map(|prefix| format!("{prefix}{revision}"));
        let list = self.git(&["for-each-ref", "--format=%(refname) %(symref)"]);
        let listing = list.with(|git| git.args(&candidates)).text()?;
        let mut listed = listing.lines().map(str::trim_end);
        if let Some(name) = listed.find(|name| candidates.iter().any(|it| it == name)) {
            return Ok(Some(name.to_owned()));
        }
        let args = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--symbolic-full-name",
            "--end-of-options",
            revision,
        ];
        let name = String::from_utf8(self.git(&args).process.output()?.stdout).unwrap_or_default();
        let name = name.trim_end();
        Ok((short_name(name) != name).then(|| name.to_owned()))
    }

    /// Both of those for `HEAD`, in one command.
    pub fn head(&self) -> Result<Option<(Oid, Option<String>)>> {
        let args = ["rev-parse", "HEAD^{commit}", "--symbolic-full-name", "HEAD", "--"];
        let output = self.git(&args).process.output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut lines = text.lines().filter(|_| output.success());
        let commit = lines.next().map(Oid::parse).transpose()?;
        Ok(commit.map(|commit| {
            (commit, lines.next().filter(|name| short_name(name) != *name).map(str::to_owned))
        }))
    }

    /// The full name of the branch that the main checkout is on, or that a bare repository's HEAD names.
    pub(super) fn main_head(&self) -> Option<String> {
        self.git_with(&self.common_dir, None, &["symbolic-ref", "--quiet", "HEAD"]).text().ok()
    }

    pub fn branch_tip(&self, branch: &str) -> Result<Option<Oid>> {
        let prefix = format!("refs/heads/{branch}");
        Ok(self.refs(&prefix)?.into_iter().find(|(name, _)| *name == prefix).map(|(_, tip)| tip))
    }

    /// Refs at or under a prefix, by full name.
    pub fn refs(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        let output = self.git(&["for-each-ref", REF_FORMAT, prefix]).run()?;
        parse_refs(&output)
    }

    /// Points refs of our own at commits that are already safe on the host.
    pub fn pin_refs(&self, refs: &[(String, Oid)]) -> Result<()> {
        let commands = refs.iter().map(|(name, id)| format!("update {name} {id}"));
        self.git(&["update-ref", "--stdin"]).input(lines(commands)).run().map(drop)
    }

    /// Points a ref of our own at imported work. Its earlier values stay in its reflog.
    pub fn keep(&self, reference: &str, id: &Oid) -> Result<()> {
        let args =
            ["update-ref", "--create-reflog", "-m", "git-pcc: import", reference, id.as_str()];
        self.git(&[&DURABLE[..], &args].concat()).run().map(drop)
    }

    /// `from` is `None` for a branch that must not exist yet.
    pub fn move_branch(
        &self,
        branch: &str,
        from: Option<&Oid>,
        to: &Oid,
        reason: &str,
    ) -> Result<()> {
        self.update_branch(&DURABLE, branch, from, to, reason)
    }

    /// For a branch that holds no work of its own yet, and so need not wait for the disk.
    pub fn create_branch(&self, branch: &str, at: &Oid, reason: &str) -> Result<()> {
        self.update_branch(&[], branch, None, at, reason)
    }

    fn update_branch(
        &self,
        settings: &[&str],
        branch: &str,
        from: Option<&Oid>,
        to: &Oid,
        reason: &str,
    ) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        self.git(&[settings, &update(&reference, from, to, reason)].concat()).run().map(drop)
    }

    pub fn delete_branch(&self, branch: &str, expected: &Oid) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        self.git(&["-c", PATIENT, "update-ref", "--no-deref", "-d", &reference, expected.as_str()])
            .run()
            .map(drop)
    }

    pub fn delete_refs(&self, names: &[String]) -> Result<()> {
        let commands = lines(names.iter().map(|name| format!("delete {name}")));
        self.git(&["-c", PATIENT, "update-ref", "--stdin"]).input(commands).run().map(drop)
    }

    /// The values that a ref has had, the newest first.
    pub fn reflog_values(&self, reference: &str) -> Result<Vec<Oid>> {
        let values = self.git(&["rev-list", "--walk-reflogs", reference, "--"]).text()?;
        values.lines().map(Oid::parse).collect()
    }

    /// For each ref that matches: its name, its commit, and that commit's message after the subject.
    pub(super) fn ref_messages(&self, pattern: &str) -> Result<Vec<(String, Oid, String)>> {
        let format = "--format=%(refname)%00%(objectname)%00%(body)%00";
        let text = self.git(&["for-each-ref", format, pattern]).text()?;
        let fields: Vec<&str> = text.split('\0').map(str::trim).collect();
        let (rows, _) = fields.as_chunks();
        rows.iter()
            .map(|[name, id, body]| Ok(((*name).into(), Oid::parse(id)?, (*body).into())))
            .collect()
    }
}

/// The arguments that move a ref only from that value, or make it only if it is absent.
pub(super) fn update<'a>(
    reference: &'a str,
    from: Option<&'a Oid>,
    to: &'a Oid,
    reason: &'a str,
) -> [&'a str; 8] {
    let from = from.map_or("", Oid::as_str);
    ["update-ref", "--no-deref", "--create-reflog", "-m", reason, reference, to.as_str(), from]
}
