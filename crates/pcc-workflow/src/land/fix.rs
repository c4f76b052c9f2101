//! `land --fix`: sends a session that conflicts or fails its check back to its agent, with instructions.

use pcc_core::RunReport;
use pcc_core::error::Result;
use pcc_repo::integration::rebase::Conflict;
use pcc_repo::notifications;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::{own_check, runs};
use pcc_store::{OwnCheck, Store};

use super::queue::Queue;
use super::{Item, Outcome};

/// How many bytes from the end of a check's output a message to a local agent quotes.
const MAX_OUTPUT_IN_MESSAGE: usize = 1200;
/// How many conflicts or breaks an instruction names.
const MAX_LISTED: usize = 50;
const PCC_REBASE: &str = "git pcc rebase";

/// A session that an agent in a sandbox is to fix.
pub struct FixRequest {
    /// The session's position in the report.
    pub index: usize,
    pub prompt: String,
    /// The session's runs, oldest first.
    pub runs: Vec<RunReport>,
    pub own_check: OwnCheck,
}

impl Queue<'_> {
    /// Sends a message to each failed session that has a living agent, and returns requests for the others.
    pub fn send_back(&mut self) -> Result<Vec<FixRequest>> {
        let project = self.project;
        let sessions = Sessions::load(project)?;
        let agents = LiveAgents::load(project);
        let mut requests = Vec::new();
        for index in 0..self.report.sessions.len() {
            let item = &self.report.sessions[index];
            let Some(session) = sessions.named(&item.name) else { continue };
            if !item.is_fixable() || self.winner_over(session).is_some() {
                continue;
            }

            if agents.live_heartbeats(session).next().is_some() || session.own_branch().is_none() {
                self.tell_agent(session, item)?;
            } else {
                let target = item.target.as_deref().unwrap_or_default();
                let rebase = format!("git rebase --reapply-cherry-picks {target}");
                requests.push(FixRequest {
                    index,
                    prompt: instruction(item, &rebase) + check_output(item),
                    runs: runs::of_session(project, session)?,
                    own_check: own_check::load(project, session)?,
                });
                // A sandbox has no structural merge, so the session gets what that can resolve first.
                self.rebase_idle(vec![session.name.clone()])?;
            }
            self.report.sessions[index].sent_back = true;
        }
        Ok(requests)
    }

    fn tell_agent(&self, session: &Session, item: &Item) -> Result<()> {
        let output = check_output(item);
        let start = output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_IN_MESSAGE));
        let text = (instruction(item, PCC_REBASE) + &output[start..]).replace('\n', " ");
        let store = Store::open(&self.project.state)?;
        let key = uuid::Uuid::new_v4().to_string();
        notifications::post(
            &store,
            session,
            &key,
            notifications::NotificationKind::Rebase,
            None,
            &text,
        )
    }
}

fn check_output(item: &Item) -> &str {
    item.check.as_ref().map_or("", |check| &check.output)
}

/// Tells an agent why its branch did not land, and what to do. `rebase` is the command by which it can rebase.
fn instruction(item: &Item, rebase: &str) -> String {
    let (command, last_step) = match &item.merge_command {
        Some(merge) => (merge.as_str(), "commit"),
        None => (rebase, "finish the rebase"),
    };
    let target = item.target.as_deref().unwrap_or_default();
    if item.outcome == Outcome::CheckFailed
        && let Some(check) = &item.check
    {
        return format!(
            "This branch could not land: together with {target}, it fails the check `{}`. Run `{command}` unless the branch has {target} already, \
             make the check pass without undoing what {target} changed, and commit. The end of the check's output:\n\n",
            check.command
        );
    }
    if !item.breaks.is_empty() {
        let breaks: Vec<_> =
            item.breaks.iter().take(MAX_LISTED).map(|found| found.describe(None)).collect();
        return format!(
            "This branch could not land, because it would not work together with {target}: {}. Run `{command}`, \
             resolve any conflicts so that the changes of both sides are kept, make the code fit, and commit.",
            breaks.join(". ")
        );
    }

    let conflicts = item.conflicts.iter().take(MAX_LISTED);
    let explanations = conflicts.clone().filter_map(Conflict::explanation);
    let details: String =
        explanations.map(|explanation| format!(" Note that {explanation}.")).collect();
    if item.conflicts.iter().any(Conflict::is_bad_clean_merge) {
        // git-pcc's own rebase refuses such a merge.
        let plain_rebase = format!("git rebase {target}");
        let command = if command == PCC_REBASE { &plain_rebase } else { command };
        return format!(
            "This branch could not land, although git sees no conflict with {target}.{details} Run `{command}`, \
             correct that so that the changes of both sides are kept, and commit."
        );
    }
    let places: Vec<_> = conflicts.map(place_of).collect();
    format!(
        "This branch could not land: it conflicts with {target} in {}. Run `{command}`, \
         resolve the conflicts so that the changes of both sides are kept, and {last_step}.{details}",
        places.join(", ")
    )
}

fn place_of(conflict: &Conflict) -> String {
    match &conflict.symbol {
        Some(symbol) => format!("{}::{symbol}", conflict.path),
        None => conflict.path.clone(),
    }
}
