//! Everything that can refuse a run, checked before anything is made.

mod manifest;

use std::sync::Arc;
use std::time::Duration;

use pcc_agent::carry::{self, Carried};
use pcc_agent::credential::{Credential, SUBSCRIPTION_VARIABLE};
use pcc_agent::{Agent, claude};
use pcc_core::config::{self, Source};
use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::redact::Redactor;
use pcc_core::units::{count, dollars};
use pcc_core::{Identity, Oid, RunId, SessionName};
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::session::plan::{self, Naming, Plan};
use pcc_repo::session::start;
use pcc_repo::state::manifest::Submodule;
use pcc_repo::state::runs;
use pcc_repo::views::stats;
use pcc_sandbox::remote::Egress;
use pcc_sandbox::selection::{self, Needs, Selected};
use pcc_sandbox::{Provider, catalogue};

use crate::budget::Left;
use crate::budget_tracker::BudgetTracker;
use crate::conversation::{self, Saved};
use crate::gateway::Gateway;
use crate::options::Settled;
use crate::{EventSink, Request, Task, egress, max_import, preflight, site, templates};

/// A person's working day is longer than an unattended task.
const ATTENDED_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub struct Prepared {
    pub request: Request,
    pub(crate) settled: Settled,
    pub plan: Arc<Plan>,
    pub resumed: Option<Saved>,
    pub gateway: Arc<Gateway>,
    /// Why it has this provider, unless the user named it.
    pub reason: Option<String>,
    pub has_a_fallback: bool,
    pub egress: Egress,
    /// What was left of the nearest budget when the run was prepared.
    pub budget_left: Option<Left>,
    /// To be shown only if the run starts.
    pub warnings: Vec<String>,
    pub carried: Vec<Carried>,
    /// For all that enters the sandbox.
    pub redactor: Redactor,
    id: RunId,
    identity: Identity,
    submodules: Vec<Submodule>,
    upstream: Option<(String, Oid)>,
}

/// The providers that a run has tried in vain, each with its error.
pub type Failed = Vec<(&'static str, Error)>;

pub async fn prepare(
    project: &Arc<Project>,
    mut request: Request,
    failed: &mut Failed,
    feed: &EventSink,
) -> Result<(Prepared, Box<dyn Provider>)> {
    // First, so that no secret in a prompt gets into the session's name.
    let given = request.group.private(&request.options.grants, &project.settings)?;
    let plan = Arc::new(place(project, &request, &secrets::redactor_of(&given.secrets))?);
    let resumed = resumed(project, &request, &plan)?;
    if let Some(saved) = &resumed {
        request.options = std::mem::take(&mut request.options).over(saved.choices.clone());
    }
    let mut settled = settle(project, &mut request, resumed.is_some())?;
    let is_unset = request.options.timeout.is_none()
        && project.settings.lookup(config::TIMEOUT).0 == Source::Default;
    if is_unset && matches!(request.task, Task::Interactive(_)) {
        settled.timeout = ATTENDED_TIMEOUT;
    }
    settled.options.remote.walks_away = request.walks_away;
    // A bad value must be refused now, not when the work comes back.
    max_import(project)?;
    let id = RunId::random();
    let private = request.group.private(&request.options.grants, &project.settings)?;
    let purse = BudgetTracker::new(&project.settings, id.clone(), &request, feed)?;
    let access = request.model_access(project, &settled, feed).await?;
    let budget_left = purse.left().await?;
    let refusal = budget_left.as_ref().and_then(Left::refusal);
    if let Some(refusal) = refusal.clone()
        && (request.task.is_agent() || access.is_some())
    {
        return Err(refusal);
    }
    let egress = match request.walks_away {
        true => egress::for_walking_away(&settled, access.as_ref(), &private)?,
        false => Egress::default(),
    };
    let subscription = access.iter().filter_map(|access| match &access.credential {
        Credential::Subscription(token) => Some((SUBSCRIPTION_VARIABLE.to_owned(), token.clone())),
        Credential::Key { .. } => None,
    });
    let held = egress.keys.iter().map(|key| (key.variable.to_owned(), key.value.clone()));
    let redactor = secrets::redactor_of(
        private.secrets.iter().chain(&subscription.chain(held).collect::<Vec<_>>()),
    );
    feed.hide(redactor.clone());
    let needs = Needs {
        expected: expected_time(project, &request, &settled),
        has_a_model: access.is_some(),
    };
    let is_claude = request.task.is_agent() && settled.agent == Agent::Claude;
    let lists = request
        .options
        .carry
        .clone()
        .unwrap_or_else(|| project.settings.lookup(config::AGENT_CARRY).1);
    let carried = carry::gather(if is_claude { &lists } else { &[] })?;
    let gateway = Gateway::new(
        settled.policy.clone(),
        access,
        request.tools.is_some() && is_claude && !request.walks_away,
        (private, purse),
        feed.clone(),
    )?;
    let name = request.options.git_user.clone();
    let email = request.options.git_email.clone();
    let (identity, is_stand_in) = preflight::identity(&project.repo, name, email)?;
    let (submodules, unseen, Selected { provider, reason, has_a_fallback }) = tokio::try_join!(
        inspect(project, &plan, &settled),
        unseen_changes(project, &plan),
        choose(project, &plan, (&request, &settled, needs), failed, feed)
    )?;
    if let Some(refusal) =
        refusal.filter(|_| catalogue::facts(provider.name()).reach == catalogue::Reach::Vendor)
    {
        return Err(refusal);
    }
    let upstream = preflight::upstream(project, &plan)?;
    let stand_in = "git has no user.name or user.email, so commits get a stand-in; see --git-user and --git-email";
    let warnings = unseen
        .into_iter()
        .chain(preflight::parked_work(project, &plan))
        .chain(is_stand_in.then(|| stand_in.to_owned()))
        .collect();
    Ok((
        Prepared {
            request,
            settled,
            plan,
            resumed,
            gateway,
            reason,
            has_a_fallback,
            egress,
            budget_left,
            warnings,
            carried,
            redactor,
            id,
            identity,
            submodules,
            upstream,
        },
        provider,
    ))
}

fn place(project: &Project, request: &Request, secrets: &Redactor) -> Result<Plan> {
    let suggested = || {
        request.placing.as_ref().map_or_else(
            || SessionName::from_text(&request.task.title(secrets)),
            |it| it.name.clone(),
        )
    };
    let naming = request.name.clone().map_or_else(|| Naming::Suggested(suggested()), Naming::Exact);
    let mut plan = plan::plan(project, naming, request.base.as_deref())?;
    if let Some(placing) = &request.placing {
        let tip =
            placing.target.as_deref().map(|name| project.repo.resolve(name)).transpose()?.flatten();
        (plan.target, plan.attempt_of) =
            (placing.target.clone().zip(tip), placing.attempt_of.clone());
    }
    Ok(plan)
}

fn settle(project: &Project, request: &mut Request, resumes: bool) -> Result<Settled> {
    // Only Claude Code has a terminal and a conversation here, and a command needs no agent.
    if resumes || !matches!(request.task, Task::Agent { .. }) {
        let claude = Agent::Claude.name().to_owned();
        if let Some(other) =
            request.options.agent.replace(claude.clone()).filter(|name| resumes && *name != claude)
        {
            return Err(Error::usage(format!("{other} cannot resume Claude Code's conversation"))
                .hint("use `git pcc sandbox --name NAME` for a new one"));
        }
    }
    let mut settled = request.options.settle(&project.settings)?;
    let wanted = project.settings.text(request.options.template.clone(), config::TEMPLATE);
    if let Some(template) =
        wanted.map(|name| templates::choose(project, &name)).transpose()?.flatten()
    {
        request.options.apply(template, &project.settings, &mut settled)?;
    }
    Ok(settled)
}

fn resumed(project: &Project, request: &Request, plan: &Plan) -> Result<Option<Saved>> {
    if let (Task::Interactive(_), Some(name)) = (&request.task, plan.exact_name()) {
        let dir = if plan.is_new {
            start::parted_sandbox_conversation(project, name)
        } else {
            Some(project.state.conversation_dir(name))
        };
        return Ok(dir.and_then(|dir| conversation::load_from(&dir)));
    }
    let Some(name) =
        plan.exact_name().filter(|_| matches!(request.task, Task::Agent { resume: true, .. }))
    else {
        return Ok(None);
    };
    if plan.is_new {
        return Err(Error::usage(format!("there is no session named {name}"))
            .hint("see `git pcc sandbox list`"));
    }
    runs::refuse_if_busy(project, name)?;
    conversation::load(project, name).map(Some)
}

async fn inspect(
    project: &Arc<Project>,
    plan: &Arc<Plan>,
    settled: &Settled,
) -> Result<Vec<Submodule>> {
    let project = project.clone();
    let plan = plan.clone();
    let skip_filters = settled.skip_filters;
    blocking(move || {
        let commits: Vec<_> =
            [plan.start.clone()].into_iter().chain(plan.target.clone().map(|(_, id)| id)).collect();
        // The main checkout first: its submodules' repositories outlive every other worktree.
        let checkouts: Vec<_> =
            [&*plan.main_checkout].into_iter().chain(project.repo.checkout()).collect();
        preflight::inspect(&project, &commits, &checkouts, skip_filters)
    })
    .await
}

/// A limit above the default says more than earlier runs do. Someone at a terminal is best served from nearby.
fn expected_time(project: &Project, request: &Request, settled: &Settled) -> Option<Duration> {
    let usual = config::TIMEOUT.default.and_then(|it| pcc_core::units::parse_duration(it).ok());
    match request.task {
        Task::Interactive(_) => None,
        _ if Some(settled.timeout) > usual => Some(settled.timeout),
        Task::Agent { .. } if settled.wishes.first == catalogue::AUTO => {
            stats::estimate(Some(project), None)
                .map(|it| Duration::from_millis(it.duration_ms).min(settled.timeout))
        }
        _ => None,
    }
}

async fn choose(
    project: &Project,
    plan: &Plan,
    (request, settled, needs): (&Request, &Settled, Needs),
    failed: &mut Failed,
    feed: &EventSink,
) -> Result<Selected> {
    let site = site(project, Some(plan.root.clone()), Some(feed));
    let options = &settled.options;
    let candidates = settled.wishes.candidates(options, needs)?;
    let selected =
        selection::select(&candidates, failed, (&site, options), &|line| feed.note(line)).await?;
    let agent = &settled.agent;
    if request.task.is_agent()
        && !agent.is_configured()
        && selected.provider.lacks_agent()
        && !request.dry_run
    {
        return Err(Error::environment(format!("{} is not installed", agent.title()))
            .hint(agent.install_hint()));
    }
    Ok(selected)
}

async fn unseen_changes(project: &Arc<Project>, plan: &Arc<Plan>) -> Result<Option<String>> {
    let project = project.clone();
    let plan = plan.clone();
    blocking(move || Ok(preflight::unseen_changes(&project, &plan))).await
}

impl Prepared {
    pub fn is_claude(&self) -> bool {
        self.request.task.is_agent() && self.settled.agent == Agent::Claude
    }

    /// Of the conversation that it resumes.
    pub fn earlier_cost(&self) -> f64 {
        self.resumed.as_ref().map_or(0.0, |saved| claude::cost_so_far(&saved.transcript))
    }

    /// What is worth knowing before so many runs of an agent start.
    pub fn outlook(&self, project: &Project, provider: &str, runs: usize) -> Vec<String> {
        if !matches!(self.request.task, Task::Agent { .. }) {
            return Vec::new();
        }
        let estimate = stats::estimate(Some(project), Some(provider)).map(|it| {
            let [model, sandbox] = [it.model_usd, it.sandbox_usd].map(|each| dollars(each * runs as f64));
            format!("estimate: {model} for the model and {sandbox} for the sandbox, by the median of {}", count(it.runs, "earlier run"))
        });
        let left = self.budget_left.as_ref().map(|left| match self.gateway.access() {
            Some(_) => left.words(),
            None => format!(
                "no budget can hold {}, whose model requests do not pass the host",
                self.settled.agent.title()
            ),
        });
        let is_undecided = project
            .settings
            .text(self.request.options.template.clone(), config::TEMPLATE)
            .is_none();
        let suggestion =
            is_undecided.then(|| templates::suggest(project).into_iter().next()).flatten();
        let suggestion = suggestion
            .map(|it| format!("--template {} would install what {} asks for", it.name, it.because));
        estimate.into_iter().chain(left).chain(suggestion).collect()
    }
}
