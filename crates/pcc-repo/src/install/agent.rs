//! Plans the entries for git-pcc's hooks and MCP server in Claude Code's settings. Both are copied from the plugin
//! in `hooks/claude`, which is their only source.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstNode, CstObject};
use memchr::memmem::find;
use pcc_agent::claude;
use pcc_core::error::{Context, Error, Result};
use serde_json::Value;

use super::edit::{Edit, LockStyle, read_bounded};
use super::{Direction, PartPlan, block, json};
use crate::project::Project;
use crate::transaction::Transaction;

const MANIFEST: &str = include_str!("../../hooks/claude/.claude-plugin/plugin.json");
const HOOKS: &str = include_str!("../../hooks/claude/hooks/hooks.json");
const SERVERS: &str = include_str!("../../hooks/claude/.mcp.json");
/// The two commands that handle an event. A hook tries the quicker one first, and uses the other where only the
/// `git-pcc` program has been put on PATH.
const HOOK_COMMANDS: [&str; 2] = ["git-pcc-hook", "git-pcc hook claude"];
const SERVER_NAME: &str = "pcc";
/// A project's private settings. Claude Code applies the main checkout's copy in every linked worktree.
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

fn parse_embedded(text: &str) -> Value {
    serde_json::from_str(text).expect("the plugin's files are JSON")
}

/// Returns the project's settings file, or the user's own if there is no project.
fn settings_file(project: Option<&Project>) -> Result<PathBuf> {
    match project {
        Some(project) => Ok(project.repo.main_checkout().join(LOCAL_SETTINGS)),
        None => Ok(claude::config_dir().ok_or_else(Error::no_home)?.join("settings.json")),
    }
}

/// Whether our hooks are in the project's settings or in the user's.
pub fn has_agent_hooks(project: &Project) -> bool {
    let has_our_command = |file: PathBuf| {
        let text = read_bounded(&file).unwrap_or_default();
        HOOK_COMMANDS.iter().any(|command| find(&text, command.as_bytes()).is_some())
    };
    settings_file(Some(project)).is_ok_and(has_our_command)
        || settings_file(None).is_ok_and(has_our_command)
}

/// Writes a plugin that has only the hooks, and returns its folder for Claude Code's `--plugin-dir`.
pub fn write_plugin(project: &Project) -> Result<PathBuf> {
    let dir = project.state.join("plugin");
    let _transaction = Transaction::begin_without_recovery(project)?;
    for (name, text) in [(".claude-plugin/plugin.json", MANIFEST), ("hooks/hooks.json", HOOKS)] {
        let path = dir.join(name);
        if !fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            fs::create_dir_all(path.parent().unwrap_or(&dir))
                .and_then(|()| fs::write(&path, text))
                .on_path("write", &path)?;
        }
    }
    Ok(dir)
}

/// Returns the hooks in one of the groups that the settings list for an event.
fn hooks_in(group: &CstNode) -> Vec<CstNode> {
    let hooks = group.as_object().and_then(|group| group.array_value("hooks"));
    hooks.map(|hooks| hooks.elements()).unwrap_or_default()
}

fn is_our_hook(hook: &CstNode) -> bool {
    let Some(hook) = hook.to_serde_value() else { return false };
    let command = hook["command"].as_str().unwrap_or_default();
    HOOK_COMMANDS.iter().any(|ours| command.starts_with(ours))
}

fn has_our_hook(group: &CstNode) -> bool {
    hooks_in(group).iter().any(is_our_hook)
}

/// Adds our hook to each event that lacks it. Returns whether anything changed.
pub(super) fn add_hooks(root: &CstObject) -> Result<bool> {
    let events = json::find_or_create(root, &["hooks"])?;
    let mut changed = false;
    for (event, our_groups) in parse_embedded(HOOKS)["hooks"].as_object().into_iter().flatten() {
        let groups =
            events.array_value_or_create(event).ok_or_else(|| json::wrong_type(event, "a list"))?;
        if !groups.elements().iter().any(has_our_hook) {
            groups.append(json::to_input_value(&our_groups[0]));
            changed = true;
        }
    }
    Ok(changed)
}

/// Removes our hooks, and the groups and events that this leaves empty. Returns whether anything changed.
pub(super) fn remove_hooks(root: &CstObject) -> Result<bool> {
    let mut changed = false;
    for event in json::find(root, &["hooks"]).iter().flat_map(CstObject::properties) {
        let Some(groups) = event.array_value() else { continue };
        if !groups.elements().iter().any(has_our_hook) {
            continue;
        }
        for group in groups.elements().into_iter().filter(has_our_hook) {
            remove_hooks_from_group(group);
        }
        if groups.elements().is_empty() {
            event.remove();
        }
        changed = true;
    }
    json::remove_empty_objects(root, &["hooks"]);
    Ok(changed)
}

fn remove_hooks_from_group(group: CstNode) {
    let (ours, others): (Vec<_>, Vec<_>) = hooks_in(&group).into_iter().partition(is_our_hook);
    if others.is_empty() {
        group.remove();
    } else {
        for hook in ours {
            hook.remove();
        }
    }
}

/// Plans the hooks for one project, or for all of the user's projects if none is given.
pub(super) fn plan_hooks(project: Option<&Project>, direction: Direction) -> Result<PartPlan> {
    let location = settings_file(project)?;
    let change = if direction == Direction::Install { add_hooks } else { remove_hooks };
    let settings = Edit::plan(&location, "hooks", move |bytes| json::edit(bytes, change))?;
    let mut edits = vec![Edit { blank_contents: b"{}", ..settings }];
    if let Some(project) = project {
        let exclude = block::append_or_remove(format!("/{LOCAL_SETTINGS}\n"), direction);
        edits.push(Edit::plan(&project.repo.common_dir().join("info/exclude"), "hooks", exclude)?);
    }

    let mut settings_files = vec![location.clone(), location.with_file_name("settings.json")];
    settings_files.extend(settings_file(None));
    let warning = settings_files.iter().find(|file| disables_all_hooks(file)).map(|file| {
        format!("{} sets disableAllHooks, so no turn will get a snapshot", file.display())
    });
    Ok(PartPlan { location, edits, warning })
}

fn disables_all_hooks(file: &Path) -> bool {
    claude::read_settings(file)
        .is_ok_and(|settings| settings.get("disableAllHooks") == Some(&true.into()))
}

/// Plans the MCP server for one main checkout, or for all of the user's projects if none is given.
/// Claude Code keeps a project's private servers in the user's own file, under the main checkout's path.
pub(super) fn plan_server(checkout: Option<&Path>, direction: Direction) -> Result<PartPlan> {
    let location = claude::state_file().ok_or_else(Error::no_home)?;
    let project_path = checkout.map(|path| path.to_string_lossy().into_owned());
    let label = project_path.clone().unwrap_or_default();
    let change = move |root: &CstObject| {
        let keys = match &project_path {
            Some(path) => vec!["projects", path, "mcpServers"],
            None => vec!["mcpServers"],
        };
        match direction {
            Direction::Install => add_server(root, &keys),
            Direction::Uninstall => Ok(remove_server(root, &keys)),
        }
    };
    let edit = Edit::plan(&location, &label, move |bytes| json::edit(bytes, &change))?;
    let edit = Edit { blank_contents: b"{}", mode: 0o600, lock_style: LockStyle::Folder, ..edit };
    Ok(PartPlan { location, edits: vec![edit], warning: None })
}

/// Adds our server to the object at `keys`, unless one has its name. Returns whether anything changed.
fn add_server(root: &CstObject, keys: &[&str]) -> Result<bool> {
    if json::find(root, keys).is_some_and(|servers| servers.get(SERVER_NAME).is_some()) {
        return Ok(false);
    }
    let server = json::to_input_value(&parse_embedded(SERVERS)["mcpServers"][SERVER_NAME]);
    json::find_or_create(root, keys)?.append(SERVER_NAME, server);
    Ok(true)
}

/// Removes our server from the object at `keys`. A server of the same name that the user wrote stays.
/// Returns whether anything changed.
fn remove_server(root: &CstObject, keys: &[&str]) -> bool {
    let Some(entry) = json::find(root, keys).and_then(|servers| servers.get(SERVER_NAME)) else {
        return false;
    };
    let server = entry.value().and_then(|value| value.to_serde_value());
    let is_ours = server.is_some_and(|server| server["command"] == "git-pcc");
    if is_ours {
        entry.remove();
        json::remove_empty_objects(root, keys);
    }
    is_ours
}
