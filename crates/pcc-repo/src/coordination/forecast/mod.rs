//! Merges every pair of sessions, and each with its target, in a scratch repository. It touches no worktree,
//! index or branch, and tells each session what is new.

mod breaks;
mod matrix;
mod notify;
mod order;
mod work;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use pcc_core::error::Result;
use pcc_core::process::{both, in_parallel};
use pcc_core::{SessionName, lossy_path};
use pcc_git::{Repo, TreeMerge, Unmerged};
use pcc_merge::Allowed;
use serde::Serialize;

use crate::merging::resolution::{self, Left, Side, Verdict};
use crate::oplog::checkpoints::WorkSoFar;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::merges::scan::MergeScan;
use crate::state::sessions::{Session, Sessions};
use work::{Changes, MergeSide};

pub use breaks::{Break, breaks_in_merge};
pub use matrix::PairStatus;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Conflict {
    /// Two sessions, or a session and its target.
    pub between: [String; 2],
    pub path: String,
    pub symbol: Option<String>,
    pub kind: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    /// Those that need someone's judgement.
    pub conflicts: Vec<Conflict>,
    /// Git's conflicts that the structural merge resolves.
    pub resolvable: Vec<Conflict>,
    pub breaks: Vec<Break>,
    /// The sessions that have work, in the order in which to land them.
    pub order: Vec<SessionName>,
    /// The branches that those are meant for.
    pub targets: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub compared: HashSet<[String; 2]>,
}

/// Is shown each merge, with the names of its two sides, while the repository that has its objects lasts.
pub type Look<'a> = &'a mut dyn FnMut(&Repo, [&str; 2], &TreeMerge);

/// With names, only the pairs that one of those sessions is in.
pub fn forecast(project: &Project, names: &[String]) -> Result<Report> {
    against(project, names, None, &mut |_, _, _| ())
}

/// Without a name, of the current session. With a target, only against that session or commit.
pub fn of_one(
    project: &Project,
    name: Option<&str>,
    target: Option<&str>,
    look: Look,
) -> Result<Report> {
    against(
        project,
        &[Sessions::load(project)?.find(project, name)?.name.to_string()],
        target,
        look,
    )
}

fn against(project: &Project, names: &[String], only: Option<&str>, look: Look) -> Result<Report> {
    let roster = Sessions::load(project)?;
    let wanted = names
        .iter()
        .map(|name| Ok(&roster.find(project, Some(name))?.name))
        .collect::<Result<Vec<_>>>()?;
    let is_wanted = |session: &Session| wanted.is_empty() || wanted.contains(&&session.name);
    let survey = MergeScan::take(project, &roster.all, None)?;
    let so_far = WorkSoFar::load(project, &LiveAgents::load(project), &roster.all)?;
    let scratch = so_far.project.repo.scratch()?;
    let mut report = Report::default();
    let unrecorded = survey.record(project, &roster).err();
    let works =
        work::gather(project, &roster.all, &survey, &so_far, &scratch, &mut report.warnings)?;
    let mut pairs = match only {
        Some(target) => {
            work::pairs_with(project, &scratch.repo, &roster, &works, is_wanted, target)?
        }
        None => work::pairs(&project.repo, &scratch.repo, &survey, &works, is_wanted)?,
    };
    // Only one attempt at a task will land.
    let tasks: HashMap<&str, _> =
        roster.all.iter().filter_map(|it| Some((it.name.as_str(), it.attempt_of()?))).collect();
    let task_of = |it: &MergeSide| tasks.get(&*it.name);
    pairs.retain(|[one, other]| {
        only.is_some() || task_of(one).is_none_or(|task| Some(task) != task_of(other))
    });
    let changes = work::changes(&scratch.repo, &pairs)?;
    let doubtful: Vec<&[MergeSide; 2]> =
        pairs.iter().filter(|pair| work::may_conflict(pair, &changes)).collect();
    let (merged, reader) = both(
        || merge_all(project, &scratch.repo, &doubtful, &mut report),
        || breaks::Reader::new(&project.state, &scratch.repo, &changes),
    );
    let merged = merged?;
    for (pair, merge) in doubtful.iter().zip(&merged) {
        look(&scratch.repo, pair.each_ref().map(|it| &*it.name), merge);
    }
    for found in pairs.iter().flat_map(|pair| reader.breaks(pair)) {
        let is_known = |it: &Conflict| {
            it.path == found.path && found.between.iter().all(|name| it.between.contains(name))
        };
        let is_said = found.kind == breaks::Kind::SameName
            && found.path == found.other_path
            && report.conflicts.iter().chain(&report.resolvable).any(is_known);
        if !is_said && !report.breaks.contains(&found) {
            report.breaks.push(found);
        }
    }
    report.conflicts.extend(faults(project, &scratch.repo, &doubtful, &merged, &changes)?);
    report.order = order::to_land_in(&survey, &works, &report);
    let with_targets = works
        .iter()
        .flat_map(|it| it.targets().map(|(name, ..)| [it.session.name.to_string(), name.clone()]));
    report.targets =
        Vec::from_iter(with_targets.clone().map(|[_, name]| name).collect::<BTreeSet<_>>());
    report.compared = pairs
        .iter()
        .map(|pair| pair.each_ref().map(|it| it.name.clone()))
        .chain(with_targets)
        .collect();
    // A conflict with what the trunk has committed is for the other side to mend.
    let is_concerned = |it: &&Session| {
        is_wanted(it)
            && only.is_none()
            && (!it.checkout.is_main()
                || works.iter().any(|work| {
                    work.session.name == it.name && (!work.is_the_trunk || work.commit != work.tip)
                }))
    };
    let untold = unrecorded
        .or_else(|| notify::tell(project, roster.all.iter().filter(is_concerned), &report).err());
    report
        .warnings
        .extend(untold.map(|error| format!("the sessions were not told: {}", error.sentence())));
    Ok(report)
}

fn merge_all(
    project: &Project,
    repo: &Repo,
    pairs: &[&[MergeSide; 2]],
    report: &mut Report,
) -> Result<Vec<TreeMerge>> {
    let commits: Vec<_> = pairs.iter().map(|[one, other]| (&one.span.1, &other.span.1)).collect();
    let home = project.repo.home_checkout();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let batches = Vec::from_iter(commits.chunks(commits.len().div_ceil(cores).max(10)));
    let merges = in_parallel(&batches, |batch| repo.merge_trees(home.as_deref(), batch))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let merges: Vec<TreeMerge> = merges.into_iter().flatten().collect();
    // The same three versions meet in many pairs, and again in each forecast.
    let files: Vec<_> = merges
        .iter()
        .flat_map(|merge| merge.unmerged.iter().map(move |file| (merge, file)))
        .collect();
    let key = |(merge, file): &(&TreeMerge, &Unmerged)| {
        format!("{file:?} {:?}", Vec::from_iter(resolution::other_kinds(merge, &file.path)))
    };
    let left = |(merge, file): &&(&TreeMerge, &Unmerged)| match resolution::judge(
        repo,
        merge,
        file,
        Allowed::Safe,
    )
    .ok()?
    {
        Verdict::Resolved(..) => Some(Vec::new()),
        Verdict::Left(all) => Some(all),
    };
    let mut verdicts = project
        .state
        .cached("resolutions", &files, key, |files| in_parallel(files, left))
        .into_iter();
    let mut seen = HashSet::new();
    let paths = Vec::from_iter(files.iter().map(|(_, file)| &*file.path).collect::<BTreeSet<_>>());
    let rules = resolution::merge_rules(project, &project.repo, home.as_deref(), &paths)?;
    let by_lines: HashSet<&Path> = paths
        .into_iter()
        .zip(rules)
        .filter(|(_, it)| it.is_line_merge_only)
        .map(|(path, _)| path)
        .collect();
    for ([one, other], merge) in pairs.iter().zip(&merges) {
        let conflict = |(path, symbol, kind): Left| Conflict {
            between: [one, other].map(|it| it.name.clone()),
            path,
            symbol,
            kind,
        };
        let mut add = |list: &mut Vec<Conflict>, left| {
            list.extend(Some(conflict(left)).filter(|it| seen.insert(it.clone())))
        };
        resolution::pathless(merge).for_each(|left| add(&mut report.conflicts, left));
        for file in &merge.unmerged {
            let whole = || (lossy_path(&file.path), None, "content".to_owned());
            // One that could not be judged stays the conflict that git found.
            match verdicts.next().flatten().unwrap_or_else(|| vec![whole()]) {
                all if all.is_empty() && by_lines.contains(&*file.path) => {
                    add(&mut report.conflicts, whole());
                }
                all if all.is_empty() => add(&mut report.resolvable, whole()),
                all => all.into_iter().for_each(|left| add(&mut report.conflicts, left)),
            }
        }
    }
    Ok(merges)
}

/// What is wrong with the files that git merges without a conflict.
fn faults(
    project: &Project,
    repo: &Repo,
    pairs: &[&[MergeSide; 2]],
    merges: &[TreeMerge],
    changes: &Changes,
) -> Result<Vec<Conflict>> {
    let mut files = Vec::new();
    for (pair, merge) in pairs.iter().zip(merges) {
        let sides = pair.each_ref().map(|MergeSide { span, .. }| Side {
            base: &span.0,
            tip: &span.1,
            changes: &changes[span],
        });
        for file in resolution::changed_by_both(repo, sides)? {
            if merge.unmerged.iter().all(|it| it.path != file.path) {
                files.push((pair, &merge.tree, file));
            }
        }
    }
    let found = project.state.cached(
        "faults",
        &files,
        |(_, _, file)| format!("{file:?}"),
        |files| in_parallel(files, |(_, tree, file)| Some(resolution::fault_in(repo, tree, file))),
    );
    let conflicts = files.iter().zip(found).filter_map(|((pair, ..), fault)| {
        let (path, symbol, kind) = fault.flatten()?;
        Some(Conflict { between: pair.each_ref().map(|it| it.name.clone()), path, symbol, kind })
    });
    Ok(conflicts.collect())
}

impl Report {
    /// The two sides of each conflict and each break.
    pub fn clashes(&self) -> impl Iterator<Item = &[String; 2]> {
        self.conflicts.iter().map(|it| &it.between).chain(self.breaks.iter().map(|it| &it.between))
    }
}

impl Conflict {
    pub fn place(&self) -> String {
        self.path.clone()
            + &self.symbol.as_ref().map(|name| format!("::{name}")).unwrap_or_default()
    }
}
