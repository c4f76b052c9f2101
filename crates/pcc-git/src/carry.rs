//! Git's own rebase, for one that must stop, and the uncommitted work that is set aside around it.

use std::fs;

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};

use crate::stopped::said;
use crate::{Checkout, Repo, lines, path_list};

/// Where git keeps the work that it puts back when a rebase ends or is aborted.
const AUTOSTASH: &str = "rebase-merge/autostash";
/// Says that we put it there, and so put it back ourselves: git would fall back on the shared stash.
const OURS: &str = "rebase-merge/pcc-carries";

/// The work that was last put back with conflicts, and the commit onto which.
const CARRIED: &str = "pcc-carried";

/// The work, for as long as it is neither in the files nor in git's keeping.
const IN_HAND: &str = "pcc-carrying";

/// How far a rebase had come that was cut off.
pub struct InterruptedRebase {
    /// HEAD, and the new base if that is known.
    pub commits: Vec<Oid>,
    /// It had ended, and someone has moved HEAD since.
    pub has_gone_on: bool,
}

impl Repo {
    /// Starts git's own rebase, with uncommitted work set aside. The caller has saved that work. Returns what git
    /// said, if it stopped.
    pub fn start_rebase(
        &self,
        checkout: &Checkout,
        onto: &Oid,
        upstream: &Oid,
    ) -> Result<Option<String>> {
        // A stash cannot hold an intent to add.
        let intended = ["diff-files", "--name-only", "-z", "--diff-filter=A"];
        let intended = self.git_of(checkout, &intended).run()?;
        self.git_of(checkout, &["update-index", "--add", "-z", "--stdin"]).input(intended).run()?;
        let work = Oid::from_output(&self.git_of(checkout, &["stash", "create"]).run()?).ok();
        if let Some(work) = &work {
            take_in_hand(checkout, work)?;
            self.git_of(checkout, &["reset", "--hard", "--quiet"]).run()?;
        }
        let plain = [
            "rebase",
            "--merge",
            "--no-verify",
            "--no-autostash",
            "--no-autosquash",
            "--no-update-refs",
            "--no-rebase-merges",
            "--no-fork-point",
            // Git would drop a commit whose patch equals one that changed another place.
            "--reapply-cherry-picks",
        ];
        let git = self.porcelain(
            checkout,
            &[&plain[..], &["--onto", onto.as_str(), upstream.as_str()]].concat(),
        );
        let output = git.process.env("GIT_EDITOR", ":").output();
        work.iter().try_for_each(|work| self.carry(checkout, work))?;
        output.map(|output| (!output.success()).then(|| said(&output)))
    }

    /// The uncommitted work that waits for a rebase to end. Git does not keep it from `git gc`.
    pub fn autostash(&self, checkout: &Checkout) -> Option<Oid> {
        Oid::from_output(&fs::read(checkout.git_dir.join(AUTOSTASH)).ok()?).ok()
    }

    /// Runs a step that may end a rebase, so that uncommitted work which we set aside never gets into the stash.
    pub(super) fn carrying<T>(&self, checkout: &Checkout, step: impl FnOnce() -> T) -> Result<T> {
        let file = checkout.git_dir.join(AUTOSTASH);
        let work =
            if checkout.git_dir.join(OURS).exists() { self.autostash(checkout) } else { None };
        if let Some(work) = &work {
            take_in_hand(checkout, work)?;
            fs::remove_file(&file).on_path("remove", &file)?;
        }
        let result = step();
        work.iter().try_for_each(|work| self.carry(checkout, work)).map(|()| result)
    }

    /// After a kill. `None` if git had reached a stop or its end, and the work is now where it should be.
    pub fn recover_autostash(&self, checkout: &Checkout) -> Result<Option<InterruptedRebase>> {
        let file = |name| checkout.git_dir.join(name);
        let id_in = |name| Oid::from_output(&fs::read(file(name)).ok()?).ok();
        let work = id_in(IN_HAND);
        let is_under_way = file("rebase-merge").exists();
        if file("rebase-merge/stopped-sha").exists() {
            return work.iter().try_for_each(|work| self.carry(checkout, work)).map(|()| None);
        } else if work.is_none() && !is_under_way {
            return Ok(None);
        }
        let last_move = self.git_of(checkout, &["log", "-g", "-1", "--format=%gs", "HEAD", "--"]);
        let is_git_s = last_move.text().is_ok_and(|it| it.starts_with("rebase"));
        let is_unmoved =
            work.and_then(|it| self.named_in(checkout, &format!("{it}^"))) == checkout.head;
        Ok(Some(InterruptedRebase {
            commits: checkout.head.iter().cloned().chain(id_in("rebase-merge/onto")).collect(),
            has_gone_on: !(is_under_way || is_git_s || is_unmoved),
        }))
    }

    pub fn forget_autostash(&self, checkout: &Checkout) {
        let _ = fs::remove_file(checkout.git_dir.join(IN_HAND));
    }

    fn carry(&self, checkout: &Checkout, work: &Oid) -> Result<()> {
        let result = self.put_down(checkout, work);
        self.forget_autostash(checkout);
        result
    }

    fn put_down(&self, checkout: &Checkout, work: &Oid) -> Result<()> {
        if checkout.git_dir.join("rebase-merge").exists() {
            let write = |name| fs::write(checkout.git_dir.join(name), format!("{work}\n"));
            return write(AUTOSTASH)
                .and_then(|()| write(OURS))
                .on_path("write to", &checkout.git_dir);
        }
        let apply = |options: &[&str]| {
            self.git_of(checkout, &[&["stash", "apply"], options, &[work.as_str()]].concat()).run()
        };
        let has_conflicts = || self.unmerged(checkout).is_ok_and(|files| !files.is_empty());
        let applied = apply(&["--index"])
            .or_else(|error| if has_conflicts() { Err(error) } else { apply(&[]) });
        match applied {
            Err(error) if !has_conflicts() => {
                return Err(error
                    .during("your uncommitted work is not back")
                    .hint(format!("correct that, and run `git stash apply {work}`")));
            }
            Err(_) => {
                let head = self.named_in(checkout, "HEAD");
                fs::write(checkout.git_dir.join(CARRIED), lines(head.iter().chain([work])))
                    .on_path("write to", &checkout.git_dir)?;
            }
            Ok(_) => {}
        }
        self.stage_again(checkout, work)
    }

    /// `git stash apply` forgets what was staged once any file conflicts. This mends the files that the rebase
    /// has not changed.
    fn stage_again(&self, checkout: &Checkout, work: &Oid) -> Result<()> {
        let named = |name: &str| {
            self.named_in(checkout, name).ok_or_else(|| {
                Error::environment(format!("{name} is gone"))
                    .hint("`git pcc log` lists the saved work, which `git pcc undo ID` brings back")
            })
        };
        let base = named(&format!("{work}^1"))?;
        let index = named(&format!("{work}^2"))?;
        let paths = |from: &Oid, to: &Oid| self.paths_that_differ(from, to);
        let mut moved = paths(&base, &named("HEAD")?)?;
        moved.extend(self.unmerged(checkout)?.into_iter().map(|it| it.path));
        let staged: Vec<_> = paths(&base, &index)?.difference(&moved).cloned().collect();
        if !staged.is_empty() {
            let reset = [
                "reset",
                "--quiet",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
                index.as_str(),
            ];
            self.git_of(checkout, &reset).input(path_list(&staged)).run()?;
        }
        Ok(())
    }

    /// The uncommitted work that came back with conflicts, unless HEAD has moved since.
    pub(super) fn carried(&self, checkout: &Checkout) -> Option<Oid> {
        let text = fs::read_to_string(checkout.git_dir.join(CARRIED)).ok()?;
        let (head, work) = text.split_once('\n')?;
        Oid::parse(work.trim())
            .ok()
            .filter(|_| self.named_in(checkout, "HEAD").is_some_and(|it| it.as_str() == head))
    }
}

fn take_in_hand(checkout: &Checkout, work: &Oid) -> Result<()> {
    fs::write(checkout.git_dir.join(IN_HAND), lines([work])).on_path("write to", &checkout.git_dir)
}
