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
    /// The suggestions that the merge driver would take.
    Automatic,
    /// The automatic ones, and the first likely one of each hunk that has no safe one.
    Likely,
    /// The suggestions that are right at least this often. A choice of policy is taken only at 0, which takes every
    /// first suggestion.
    AtLeast(f64),
}

/// The user's answer about one hunk.
pub enum Choice {
    /// Takes the suggestion that has this index.
    Take(usize),
    Skip,
    Quit,
}

/// Asks the user about a hunk.
pub type Chooser<'a> = &'a mut dyn FnMut(&super::Report, &File, &Hunk) -> Choice;

/// Decides which suggestion, if any, is taken for each hunk.
pub(super) struct Picker<'a> {
    pub take: Take,
    /// The ids of the suggestions that the user named, and that have not been found yet.
    pub ids: Vec<String>,
    pub chooser: Option<Chooser<'a>>,
}

/// What is to become of one file.
pub(super) struct Plan {
    before: UnmergedFile,
    text: Option<Vec<u8>>,
    actions: Vec<(PathBuf, PathAction)>,
    /// The file as it was found.
    pub found: File,
    /// Each hunk that was resolved, with the suggestion that was taken for it.
    pub picks: Vec<(Hunk, Suggestion)>,
    pub warning: Option<String>,
}

impl Take {
    /// Returns what the flags ask for. Naming suggestions by id takes only those, unless more is asked for.
    pub fn from_flags(ids: &[String], min_confidence: Option<f64>, continues: bool) -> Self {
        match min_confidence {
            Some(confidence) => Self::AtLeast(confidence),
            None if ids.is_empty() || continues => Self::Automatic,
            None => Self::Nothing,
        }
    }

    fn allows(self, suggestion: &Suggestion) -> bool {
        match self {
            Self::Nothing => false,
            Self::Automatic => suggestion.automatic,
            Self::Likely => suggestion.automatic || suggestion.tier == Some(Tier::Likely),
            Self::AtLeast(0.0) => true,
            Self::AtLeast(_) if suggestion.strategy == Strategy::AsEdited => suggestion.automatic,
            Self::AtLeast(min_confidence) => {
                suggestion.confidence >= min_confidence
                    && (suggestion.automatic
                        || suggestion.strategy.tier() != Some(Tier::Safe)
                            && !suggestion.strategy.is_policy())
            }
        }
    }
}

impl Picker<'_> {
    fn pick_without_asking(&mut self, hunk: &Hunk) -> Option<usize> {
        let named =
            hunk.suggestions.iter().position(|suggestion| self.ids.contains(&suggestion.id));
        self.ids.retain(|id| named.is_none_or(|index| hunk.suggestions[index].id != *id));
        named
            .or_else(|| hunk.suggestions.iter().position(|suggestion| self.take.allows(suggestion)))
    }

    fn ask(&mut self, heading: &super::Report, file: &File, hunk: &Hunk) -> Option<usize> {
        match self.chooser.as_mut()?(heading, file, hunk) {
            Choice::Take(index) => return Some(index),
            Choice::Skip => {}
            Choice::Quit => self.chooser = None,
        }
        None
    }

    /// A suggestion that only narrows a hunk leaves another, so this repeats until nothing is picked.
    pub fn plan(
        &mut self,
        stopped: &StoppedCheckout,
        heading: &super::Report,
        before: &UnmergedFile,
        found: File,
    ) -> Plan {
        let mut plan = Plan {
            before: before.clone(),
            text: None,
            actions: Vec::new(),
            found: found.clone(),
            picks: Vec::new(),
            warning: None,
        };
        let mut current = before.clone();
        let mut file = found;
        let mut asked = HashSet::new();
        loop {
            let mut picks: Vec<(&Hunk, usize)> = file
                .hunks
                .iter()
                .filter_map(|hunk| Some((hunk, self.pick_without_asking(hunk)?)))
                .collect();
            if picks.is_empty() {
                let fresh = file.hunks.iter().filter(|hunk| asked.insert(hunk.fingerprint.clone()));
                picks = fresh
                    .filter_map(|hunk| Some((hunk, self.ask(heading, &file, hunk)?)))
                    .collect();
            }
            let picks: Vec<_> = picks
                .into_iter()
                .map(|(hunk, index)| (hunk.clone(), hunk.suggestions[index].clone()))
                .collect();
            plan.picks.extend(picks.iter().cloned());
            for (hunk, suggestion) in picks.iter().rev() {
                asked.remove(&hunk.fingerprint);
                match (suggestion.effect.clone(), &mut current.text) {
                    (Effect::Splice(bytes, new), Some(text)) => {
                        text.splice(bytes, new);
                    }
                    (Effect::Splice(..), None) => {}
                    (Effect::Regenerate(text, command), _) => {
                        let warning = Some(format!(
                            "{} is not staged: run `{command}`, then `git add` it",
                            file.path
                        ));
                        return Plan { text: Some(text), warning, ..plan };
                    }
                    (Effect::Files(actions), _) => return Plan { actions, ..plan },
                }
            }
            if picks.is_empty() {
                return plan;
            }
            plan.text = current.text.clone();
            if !current.has_markers() {
                match current.conflicted().and_then(|file| file.verify_resolution().err()) {
                    Some(fault) => {
                        plan.warning = Some(format!(
                            "{} is not staged, because {}; correct it, then `git add` it",
                            file.path,
                            fault.reason()
                        ))
                    }
                    None => plan.actions = vec![(current.entry.path, PathAction::StageAsIs)],
                }
                return plan;
            }
            file = stopped.explain(&current);
            file.hunks.retain(|hunk| hunk.line.is_some());
        }
    }
}

impl Plan {
    /// Returns the paths that the plan writes or stages.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let is_only_written = self.text.is_some() && self.actions.is_empty();
        let written = if is_only_written { Some(&*self.before.entry.path) } else { None };
        written.into_iter().chain(self.staged())
    }

    pub fn staged(&self) -> impl Iterator<Item = &Path> {
        self.actions.iter().map(|(path, _)| &**path)
    }

    /// Fails if the file has changed. The user may have been at the chooser for long, with an editor open.
    pub fn check_unchanged(&self, stopped: &StoppedCheckout) -> Result<()> {
        if files::read_regular_file(&stopped.checkout.path, &self.before.entry.path)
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
        self.actions.iter().try_for_each(|(path, action)| match action {
            PathAction::StageAsIs => repo.stage(checkout, &[path]),
            PathAction::StageVersion(entry) => repo.stage_version(checkout, entry),
            PathAction::Delete => repo.stage_removal(checkout, path),
        })
    }
}
