//! Checks everything that can refuse a run, and decides how it will run, before anything is created.

mod egress;
mod manifest;
mod own_check;
pub mod preflight;
pub(crate) mod program;

use std::sync::Arc;
use std::time::Duration;

use pcc_agent::carry::{self, CarriedFile};
use pcc_agent::credential::{Credential, ModelAccess, SUBSCRIPTION_VARIABLE};
use pcc_agent::{Agent, claude};
use pcc_core::config::{self, SettingSource};
use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::redact::Redactor;
use pcc_core::units::{self, count_noun, format_dollars};
use pcc_core::{Identity, Oid, ProviderChoice, ProviderKind, RefName, RunId, SessionName};
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::session::plan::{self, Naming, SessionPlan};
use pcc_repo::session::start;
use pcc_repo::state::sessions::Sessions;
use pcc_repo::state::{runs, tracked_branch};
use pcc_repo::views::stats;
use pcc_sandbox::catalogue::Location;
use pcc_sandbox::selection::{self, RunRequirements, Selected};
use pcc_sandbox::{Egress, Provider};

use crate::budget::{Account, BudgetTracker, RemainingBudget, Spender};
use crate::conversation::{self, SavedConversation};
use crate::environment;
use crate::events::EventSink;
use crate::gateway::{Gateway, GatewayConfig, GrantedAccess, MergeService};
use crate::request::{Request, ResolvedOptions, Task};
use crate::run::{max_import_bytes, repo_scope};

pub use own_check::check_list;
pub(crate) use own_check::record_own_check;

/// The default timeout of an attended run, since a person's working day is longer than an unattended task.
const ATTENDED_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A request that nothing has refused, with every decision about it made.
pub struct Prepared {
    pub request: Request,
    pub plan: Arc<SessionPlan>,
    /// The warnings to show if the run starts.
    pub warnings: Vec<String>,
    /// Redacts every secret that enters the sandbox.
    pub redactor: Redactor,
    pub(crate) resolved: ResolvedOptions,
    pub(crate) resumed: Option<SavedConversation>,
    pub(crate) gateway: Arc<Gateway>,
    /// Why the run has this provider, unless the user named it.
    pub(crate) provider_reason: Option<String>,
    /// Whether another provider can be tried if this one creates no sandbox.
    pub(crate) has_a_fallback: bool,
    /// The user's own agent files that are copied into the sandbox.
    pub(crate) carried: Vec<CarriedFile>,
    egress: Egress,
    /// What was left of the tightest budget when the run was prepared.
    remaining_budget: Option<RemainingBudget>,
    id: RunId,
    identity: Identity,
    contents: preflight::Contents,
    upstream: Option<(RefName, Oid)>,
}

/// The providers that a run has tried in vain, each with its error.
pub type FailedProviders = Vec<(ProviderKind, Error)>;

/// Prepares a request for the best provider that works and is not among the `failed` ones.
pub async fn prepare(
    project: &Arc<Project>,
    mut request: Request,
    failed: &mut FailedProviders,
    events: &EventSink,
) -> Result<(Prepared, Box<dyn Provider>)> {
    // The secrets are read first, so that none that is in a prompt gets into the session's name.
    let given = request.group.granted_access(&request.options.grants, &project.settings)?;
    let plan = Arc::new(plan_session(project, &request, &secrets::redactor_of(&given.secrets))?);
    let resumed = conversation_to_resume(project, &request, &plan)?;
    if let Some(conversation) = &resumed {
        request.options = std::mem::take(&mut request.options).over(conversation.options.clone());
    }
    let resolved = resolve_options(project, &mut request, resumed.is_some())?;
    // A bad value must be refused now, not when the work comes back.
    max_import_bytes(project)?;

    let id = RunId::random();
    // A resumed conversation may have added grants of its own.
    let granted = request.group.granted_access(&request.options.grants, &project.settings)?;
    let budget = budget_tracker(project, &id, &request, events)?;
    let access = request.model_access(project, &resolved, events).await?;
    let remaining_budget = budget.remaining().await?;
    let budget_refusal = remaining_budget.as_ref().and_then(RemainingBudget::refusal);
    if let Some(refusal) = &budget_refusal
        && (request.task.is_agent() || access.is_some())
    {
        return Err(refusal.clone());
    }

    let egress = if request.walks_away {
        egress::for_walk_away_run(&resolved, access.as_ref(), &granted)?
    } else {
        Egress::default()
    };
    let redactor = redactor_for(&granted, access.as_ref(), &egress);
    events.redact_with(redactor.clone());
    let requirements = RunRequirements {
        expected_duration: expected_duration(project, &request, &resolved),
        uses_model_api: access.is_some(),
    };
    let is_claude = request.task.is_agent() && resolved.agent == Agent::Claude;
    let carried = if is_claude { files_to_carry(project, &request)? } else { Vec::new() };
    let gateway = Gateway::new(GatewayConfig {
        policy: resolved.policy.clone(),
        setup_rules: resolved.setup_rules.clone(),
        service_names: resolved.sandbox.service_names().into_iter().map(str::to_owned).collect(),
        access,
        serves_agent_rpc: request.tools.is_some() && is_claude && !request.walks_away,
        merges: merge_service(project, &request, &plan)?,
        granted,
        budget,
        events: events.clone(),
    })?;
    let author = preflight::author(
        &project.repo,
        request.options.git_user.clone(),
        request.options.git_email.clone(),
    )?;

    let (
        contents,
        uncommitted_warning,
        Selected { provider, reason, has_fallback: has_a_fallback },
    ) = tokio::try_join!(
        inspect_commits(project, &plan, &request, &resolved),
        uncommitted_changes_warning(project, &plan),
        select_provider(project, &plan, &request, &resolved, requirements, failed, events)
    )?;
    // A vendor's sandbox costs money even without a model.
    if let Some(refusal) = budget_refusal
        && provider.capabilities().location == Location::Vendor
    {
        return Err(refusal);
    }

    let upstream = preflight::upstream(project, &plan)?;
    let mut warnings = Vec::new();
    warnings.extend(uncommitted_warning);
    warnings.extend(preflight::unmerged_work_warning(project, &plan));
    if author.is_placeholder {
        warnings.push(
            "git has no user.name or user.email, so commits will have a placeholder author; see --git-user and --git-email"
                .to_owned(),
        );
    }

    let prepared = Prepared {
        request,
        plan,
        warnings,
        redactor,
        resolved,
        resumed,
        gateway,
        provider_reason: reason,
        has_a_fallback,
        carried,
        egress,
        remaining_budget,
        id,
        identity: author.identity,
        contents,
        upstream,
    };
    Ok((prepared, provider))
}

/// Decides which session the run belongs to, and which commit it starts from.
fn plan_session(project: &Project, request: &Request, redactor: &Redactor) -> Result<SessionPlan> {
    let naming = match (&request.name, &request.placement) {
        (Some(name), _) => Naming::Exact(name.clone()),
        (None, Some(placement)) => Naming::Suggested(placement.name.clone()),
        (None, None) => Naming::Suggested(SessionName::from_text(&request.task.title(redactor))),
    };
    let mut plan = plan::plan(project, naming, request.base.as_deref())?;
    if let Some(placement) = &request.placement {
        plan.attempt_of = placement.attempt_of.clone();
        plan.target = match &placement.target {
            Some(target) => project.repo.resolve(target)?.map(|tip| (target.clone(), tip)),
            None => None,
        };
    } else if plan.target.is_none()
        && let Some(name) = plan.continued()
    {
        plan.target = present_target(project, name)?;
    }

    if let Some(repair) = &request.repair {
        let has_work_to_repair = !plan.is_new && !request.walks_away;
        match &mut plan.target {
            Some((_, tip)) if has_work_to_repair => *tip = repair.onto.clone(),
            _ => {
                return Err(Error::usage("only a session with a target can be repaired")
                    .hint("rebase it in its worktree, with `git pcc rebase --onto BRANCH`"));
            }
        }
    }
    Ok(plan)
}

/// Returns the target of a session whose recorded one has been renamed or deleted.
fn present_target(project: &Project, name: &SessionName) -> Result<Option<(RefName, Oid)>> {
    let sessions = Sessions::load(project)?;
    let Some(session) = sessions.on_branch(&name.branch()) else { return Ok(None) };
    let branches = project.repo.branches()?;
    let target = tracked_branch::target(project, &branches, session);
    Ok(target.and_then(|target| Some((target.clone(), branches.tip(&target)?.clone()))))
}

/// Returns what answers the run's merge driver, unless the run needs none or has no host to ask.
fn merge_service(
    project: &Arc<Project>,
    request: &Request,
    plan: &SessionPlan,
) -> Result<Option<Arc<MergeService>>> {
    let resolved_files =
        request.repair.as_ref().map(|repair| repair.resolved_files.clone()).unwrap_or_default();
    let is_structural = project.settings.value(None, config::MERGE_STRUCTURAL)?;
    let has_a_use = is_structural || !resolved_files.is_empty();
    if !has_a_use || !request.keeps_its_work() || request.walks_away {
        return Ok(None);
    }
    let mut commits = vec![plan.start.clone()];
    commits.extend(plan.target.clone().map(|(_, tip)| tip));
    Ok(Some(MergeService::new(project.clone(), commits, resolved_files)))
}

fn conversation_to_resume(
    project: &Project,
    request: &Request,
    plan: &SessionPlan,
) -> Result<Option<SavedConversation>> {
    let Some(name) = plan.exact_name() else { return Ok(None) };
    match request.task {
        Task::Interactive(_) => {
            let dir = if plan.is_new {
                start::sandbox_conversation_of_removed_session(project, name)
            } else {
                Some(project.state.conversation_dir(name))
            };
            Ok(dir.and_then(|dir| conversation::load_from(&dir)))
        }
        Task::Agent { resume: true, .. } if plan.is_new => {
            Err(Error::usage(format!("there is no session named {name}"))
                .hint("see `git pcc sandbox list`"))
        }
        Task::Agent { resume: true, .. } => {
            runs::refuse_if_busy(project, name)?;
            conversation::load(project, name).map(Some)
        }
        _ => Ok(None),
    }
}

/// Resolves the request's options against the settings and the template.
fn resolve_options(
    project: &Project,
    request: &mut Request,
    resumes: bool,
) -> Result<ResolvedOptions> {
    let settings = &project.settings;
    // Only Claude Code has a terminal and a conversation here, and a command needs no agent.
    if resumes || !matches!(request.task, Task::Agent { .. }) {
        let claude = Agent::Claude.name();
        if resumes
            && let Some(other) = &request.options.agent
            && other != claude
        {
            return Err(Error::usage(format!("{other} cannot resume Claude Code's conversation"))
                .hint("use `git pcc sandbox --name NAME` for a new one"));
        }
        request.options.agent = Some(claude.to_owned());
    }

    let mut resolved = request.options.resolve(settings)?;
    if request.task.is_check() {
        environment::require_approval(project, request.options.template.clone())?;
    }
    if let Some(template) = environment::choose(project, request.options.template.clone())? {
        request.options.apply_template(template, project, &mut resolved)?;
    }
    let has_default_timeout = request.options.timeout.is_none()
        && settings.lookup(config::SANDBOX_TIMEOUT).0 == SettingSource::Default;
    if has_default_timeout && matches!(request.task, Task::Interactive(_)) {
        resolved.timeout = ATTENDED_TIMEOUT;
    }
    resolved.sandbox.remote.walks_away = request.walks_away;
    Ok(resolved)
}

fn budget_tracker(
    project: &Project,
    id: &RunId,
    request: &Request,
    events: &EventSink,
) -> Result<Arc<BudgetTracker>> {
    let run = Spender { id: id.clone(), limit_from_flag: request.options.run_budget };
    let batch = Spender { id: request.batch_id(), limit_from_flag: request.options.budget };
    BudgetTracker::new(Account::new(&project.settings, run, batch)?, request.group.ledger(), events)
}

/// Returns the refusal if a budget that the request shares with other runs is used up.
pub async fn shared_budget_refusal(
    project: &Project,
    request: &Request,
    events: &EventSink,
) -> Result<Option<Error>> {
    let budget = budget_tracker(project, &RunId::random(), request, events)?;
    Ok(budget.remaining().await?.and_then(|remaining| remaining.refusal()))
}

/// Covers the user's secrets, a subscription's token, and the keys that a walk-away run's provider holds.
fn redactor_for(
    granted: &GrantedAccess,
    access: Option<&ModelAccess>,
    egress: &Egress,
) -> Redactor {
    let mut all = granted.secrets.clone();
    if let Some(ModelAccess { credential: Credential::Subscription(token), .. }) = access {
        all.push((SUBSCRIPTION_VARIABLE.to_owned(), token.clone()));
    }
    all.extend(egress.keys.iter().map(|key| (key.variable.to_owned(), key.value.clone())));
    secrets::redactor_of(&all)
}

fn files_to_carry(project: &Project, request: &Request) -> Result<Vec<CarriedFile>> {
    match &request.options.carry {
        Some(lists) => carry::collect_files(lists),
        None => carry::collect_files(&project.settings.lookup(config::AGENT_CARRY).1),
    }
}

/// Refuses commits that a sandbox would get wrong, and finds what else it needs.
async fn inspect_commits(
    project: &Arc<Project>,
    plan: &Arc<SessionPlan>,
    request: &Request,
    resolved: &ResolvedOptions,
) -> Result<preflight::Contents> {
    let repair = request.repair.clone();
    let project = project.clone();
    let plan = plan.clone();
    let skip_filters = resolved.skip_filters;
    blocking(move || {
        let mut commits = vec![plan.start.clone()];
        commits.extend(plan.target.clone().map(|(_, tip)| tip));
        // The main checkout comes first, since its submodules' repositories outlive every other worktree.
        let mut checkouts = vec![&*plan.main_checkout];
        checkouts.extend(project.repo.checkout());
        let moved_links = match &repair {
            Some(repair) => preflight::links_moved_by_repair(&project.repo, &plan.start, repair)?,
            None => Vec::new(),
        };
        preflight::inspect(&project, &commits, &checkouts, &moved_links, skip_filters)
    })
    .await
}

async fn uncommitted_changes_warning(
    project: &Arc<Project>,
    plan: &Arc<SessionPlan>,
) -> Result<Option<String>> {
    let project = project.clone();
    let plan = plan.clone();
    blocking(move || Ok(preflight::uncommitted_changes_warning(&project, &plan))).await
}

/// Estimates how long the run will take, which decides whether a remote provider is preferred.
fn expected_duration(
    project: &Project,
    request: &Request,
    resolved: &ResolvedOptions,
) -> Option<Duration> {
    let default_timeout =
        config::SANDBOX_TIMEOUT.default.and_then(|text| units::parse_duration(text).ok());
    match request.task {
        // Someone at a terminal is best served from nearby, however long they stay.
        Task::Interactive(_) => None,
        // A timeout above the default says more than earlier runs do.
        _ if Some(resolved.timeout) > default_timeout => Some(resolved.timeout),
        Task::Agent { .. } if resolved.providers.primary == ProviderChoice::Auto => {
            let estimate = stats::estimate(Some(project), None)?;
            Some(Duration::from_millis(estimate.duration_ms).min(resolved.timeout))
        }
        _ => None,
    }
}

async fn select_provider(
    project: &Project,
    plan: &SessionPlan,
    request: &Request,
    resolved: &ResolvedOptions,
    requirements: RunRequirements,
    failed: &mut FailedProviders,
    events: &EventSink,
) -> Result<Selected> {
    let scope = repo_scope(project, Some(plan.root.clone()), Some(events));
    let candidates = resolved.providers.candidates(&resolved.sandbox, requirements)?;
    let selected =
        selection::select_provider(&candidates, failed, &scope, &resolved.sandbox).await?;

    let agent = &resolved.agent;
    let needs_the_agent = request.task.is_agent() && !agent.is_configured() && !request.dry_run;
    if needs_the_agent && selected.provider.lacks_agent() {
        return Err(Error::environment(format!("{} is not installed", agent.display_name()))
            .hint(agent.install_hint()));
    }
    Ok(selected)
}

impl Prepared {
    fn is_claude(&self) -> bool {
        self.request.task.is_agent() && self.resolved.agent == Agent::Claude
    }

    /// What the resumed conversation has cost before this run, in dollars.
    pub(crate) fn earlier_cost(&self) -> f64 {
        self.resumed
            .as_ref()
            .map_or(0.0, |conversation| claude::cost_so_far(&conversation.transcript))
    }

    /// Returns what is worth knowing before so many runs of an agent start: their cost, the budget, and a template.
    pub fn notes_before_start(
        &self,
        project: &Project,
        provider: &str,
        runs: usize,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        if !matches!(self.request.task, Task::Agent { .. }) {
            return notes;
        }
        if let Some(estimate) = stats::estimate(Some(project), Some(provider)) {
            notes.push(format!(
                "estimate: {} for the model and {} for the sandbox, by the median of {}",
                format_dollars(estimate.model_usd * runs as f64),
                format_dollars(estimate.sandbox_usd * runs as f64),
                count_noun(estimate.runs, "earlier run")
            ));
        }
        if let Some(remaining) = &self.remaining_budget {
            notes.push(match self.gateway.access() {
                Some(_) => remaining.describe(),
                None => format!(
                    "the budget does not limit the agent {}, since git-pcc does not see what it spends",
                    self.resolved.agent.display_name()
                ),
            });
        }
        // `work` uses that by itself.
        if self.resolved.template.is_none()
            && self.request.stall_timeout.is_none()
            && project
                .settings
                .text(self.request.options.template.clone(), config::SANDBOX_TEMPLATE)
                .is_none()
            && let Ok(detected) = environment::detect(project)
            && let Some(file) = detected.sources.first()
        {
            notes.push(format!("`git pcc init` would give sandboxes what {file} asks for"));
        }
        notes
    }
}
