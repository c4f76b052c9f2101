//! Picks suggestions for a file in memory, and then carries them out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::files;
use pcc_merge::{Strategy, Tier};

use super::inspect::{StoppedCheckout, UnmergedFile};
use super::report::{Effect, File, Hunk, PathAction, Suggestion};

/// Which suggestions are taken without asking.
#[derive(Clone, Copy, PartialEq)]
pub enum Take {
    Nothing,
    /// Those that the merge driver would.
    Automatic,
    /// Those, and the first likely one of each hunk that has no safe one.
    Likely,
    /// Those that are right at least this often. Choices of policy only at 0, which takes every first suggestion.
    AtLeast(f64),
}

pub enum Choice {
    /// By its place among the hunk's suggestions.
    Take(usize),
    Skip,
    Quit,
}

/// Asks the user about a hunk.
pub type Chooser<'a> = &'a mut dyn FnMut(&super::Report, &File, &Hunk) -> Choice;

pub(super) struct Picker<'a> {
    pub take: Take,
    /// Those that have not been found yet.
    pub ids: Vec<String>,
    pub chooser: Option<Chooser<'a>>,
}

/// What is to become of one file.
pub(super) struct Plan {
    before: UnmergedFile,
    text: Option<Vec<u8>>,
    fates: Vec<(PathBuf, PathAction)>,
    /// As it was found, with each hunk that was settled and the suggestion for it.
    pub found: File,
    pub picks: Vec<(Hunk, Suggestion)>,
    pub warning: Option<String>,
}

impl Take {
    /// Naming suggestions takes only those, unless more is asked for.
    pub fn beside(ids: &[String], least: Option<f64>, go_on: bool) -> Self {
        least.map_or(
            if ids.is_empty() || go_on { Self::Automatic } else { Self::Nothing },
            Self::AtLeast,
        )
    }

    fn allows(self, it: &Suggestion) -> bool {
        match self {
            Self::Nothing => false,
            Self::Automatic => it.automatic,
            Self::Likely => it.automatic || it.tier == Some(Tier::Likely),
            Self::AtLeast(0.0) => true,
            Self::AtLeast(_) if it.strategy == Strategy::AsEdited => it.automatic,
            Self::AtLeast(least) => {
                it.confidence >= least
                    && (it.automatic
                        || it.strategy.tier() != Some(Tier::Safe) && !it.strategy.is_policy())
            }
        }
    }
}

impl Picker<'_> {
    fn unasked(&mut self, hunk: &Hunk) -> Option<usize> {
        let named = hunk.suggestions.iter().position(|it| self.ids.contains(&it.id));
        self.ids.retain(|id| named.is_none_or(|at| hunk.suggestions[at].id != *id));
        named.or_else(|| hunk.suggestions.iter().position(|it| self.take.allows(it)))
    }

    fn ask(&mut self, heading: &super::Report, file: &File, hunk: &Hunk) -> Option<usize> {
        match self.chooser.as_mut()?(heading, file, hunk) {
            Choice::Take(at) => return Some(at),
            Choice::Skip => {}
            Choice::Quit => self.chooser = None,
        }
        None
    }

    /// A suggestion that only narrows a hunk leaves another, so this goes round until nothing is picked.
    pub fn plan(
        &mut self,
        scene: &StoppedCheckout,
        heading: &super::Report,
        before: &UnmergedFile,
        found: File,
    ) -> Plan {
        let mut plan = Plan {
            before: before.clone(),
            text: None,
            fates: Vec::new(),
            found: found.clone(),
            picks: Vec::new(),
            warning: None,
        };
        let mut now = before.clone();
        let mut file = found;
        let mut asked = HashSet::new();
        loop {
            let mut picks: Vec<(&Hunk, usize)> =
                file.hunks.iter().filter_map(|hunk| Some((hunk, self.unasked(hunk)?))).collect();
            if picks.is_empty() {
                let fresh = file.hunks.iter().filter(|hunk| asked.insert(hunk.fingerprint.clone()));
                picks = fresh
                    .filter_map(|hunk| Some((hunk, self.ask(heading, &file, hunk)?)))
                    .collect();
            }
            let picks: Vec<_> = picks
                .into_iter()
                .map(|(hunk, at)| (hunk.clone(), hunk.suggestions[at].clone()))
                .collect();
            plan.picks.extend(picks.iter().cloned());
            for (hunk, suggestion) in picks.iter().rev() {
                asked.remove(&hunk.fingerprint);
                match (suggestion.effect.clone(), &mut now.text) {
                    (Effect::Splice(bytes, new), Some(text)) => drop(text.splice(bytes, new)),
                    (Effect::Splice(..), None) => {}
                    (Effect::Regenerate(text, command), _) => {
                        let warning = Some(format!(
                            "{} is not staged: run `{command}`, then `git add` it",
                            file.path
                        ));
                        return Plan { text: Some(text), warning, ..plan };
                    }
                    (Effect::Files(fates), _) => return Plan { fates, ..plan },
                }
            }
            if picks.is_empty() {
                return plan;
            }
            plan.text = now.text.clone();
            if !now.has_markers() {
                match now.conflicted().and_then(|it| it.verify_resolution().err()) {
                    Some(fault) => {
                        plan.warning = Some(format!(
                            "{} is not staged, because {}; correct it, then `git add` it",
                            file.path,
                            fault.reason()
                        ))
                    }
                    None => plan.fates = vec![(now.entry.path, PathAction::StageAsIs)],
                }
                return plan;
            }
            file = scene.explain(&now);
            file.hunks.retain(|hunk| hunk.line.is_some());
        }
    }
}

impl Plan {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let written =
            self.text.iter().filter(|_| self.fates.is_empty()).map(|_| &*self.before.entry.path);
        written.chain(self.staged())
    }

    pub fn staged(&self) -> impl Iterator<Item = &Path> {
        self.fates.iter().map(|(path, _)| &**path)
    }

    /// The user may have been at the chooser for long, with an editor open.
    pub fn check_unchanged(&self, scene: &StoppedCheckout) -> Result<()> {
        if files::read_regular_file(&scene.checkout.path, &self.before.entry.path)
            == self.before.text
        {
            return Ok(());
        }
        Err(Error::environment(format!("{} has changed since it was read", self.found.path))
            .hint("nothing was written; run this again"))
    }

    pub fn carry_out(
        &self,
        StoppedCheckout { repo, checkout, .. }: &StoppedCheckout,
    ) -> Result<()> {
        if let Some(text) = &self.text {
            files::replace(&checkout.path.join(&self.before.entry.path), text, 0o644)?;
        }
        self.fates.iter().try_for_each(|(path, fate)| match fate {
            PathAction::StageAsIs => repo.stage(checkout, &[path]),
            PathAction::StageVersion(entry) => repo.stage_version(checkout, entry),
            PathAction::Delete => repo.stage_removal(checkout, path),
        })
    }
}
