//! Claude Code's hooks and our MCP server. The plugin in `hooks/claude` is the one source of both.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstNode, CstObject};
use memchr::memmem::find;
use pcc_agent::claude;
use pcc_core::error::{Context, Error, Result};
use serde_json::Value;

use super::edit::{Edit, Guard, content};
use super::{Direction, Planned, block, json};
use crate::project::Project;

const MANIFEST: &str = include_str!("../../hooks/claude/.claude-plugin/plugin.json");
const HOOKS: &str = include_str!("../../hooks/claude/hooks/hooks.json");
const SERVERS: &str = include_str!("../../hooks/claude/.mcp.json");
const COMMAND: &str = "git-pcc hook claude";
const SERVER: &str = "pcc";
/// Claude Code applies the main checkout's in every linked worktree.
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

fn embedded(text: &str) -> Value {
    serde_json::from_str(text).expect("the plugin's files are JSON")
}

fn settings_file(project: Option<&Project>) -> Result<PathBuf> {
    match project {
        Some(project) => Ok(project.repo.main_checkout().join(LOCAL_SETTINGS)),
        None => Ok(claude::config_dir().ok_or_else(Error::no_home)?.join("settings.json")),
    }
}

pub fn has_agent_hooks(project: &Project) -> bool {
    let mut files = [Some(project), None].into_iter().filter_map(|scope| settings_file(scope).ok());
    files.any(|file| content(&file).is_ok_and(|text| find(&text, COMMAND.as_bytes()).is_some()))
}

/// A plugin with the hooks alone, for `--plugin-dir`.
pub fn write_plugin(project: &Project) -> Result<PathBuf> {
    let dir = project.state.join("plugin");
    let _turn = project.state.lock()?;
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

/// Our entries in one group of an event's list.
fn ours_in(group: &CstNode) -> Vec<CstNode> {
    let is_ours = |hook: &CstNode| {
        hook.to_serde_value()
            .is_some_and(|hook| hook["command"].as_str().is_some_and(|it| it.starts_with(COMMAND)))
    };
    let hooks = group.as_object().and_then(|group| group.array_value("hooks"));
    hooks.iter().flat_map(|hooks| hooks.elements()).filter(is_ours).collect()
}

pub(super) fn add_hooks(root: &CstObject) -> Result<bool> {
    let events = json::reach(root, &["hooks"])?;
    let mut changed = false;
    for (event, groups) in embedded(HOOKS)["hooks"].as_object().into_iter().flatten() {
        let list =
            events.array_value_or_create(event).ok_or_else(|| json::misshapen(event, "a list"))?;
        if list.elements().iter().all(|group| ours_in(group).is_empty()) {
            list.append(json::input(&groups[0]));
            changed = true;
        }
    }
    Ok(changed)
}

pub(super) fn remove_hooks(root: &CstObject) -> Result<bool> {
    let mut changed = false;
    for event in json::find(root, &["hooks"]).iter().flat_map(CstObject::properties) {
        let Some(list) = event
            .array_value()
            .filter(|list| list.elements().iter().any(|it| !ours_in(it).is_empty()))
        else {
            continue;
        };
        for group in list.elements() {
            let ours = ours_in(&group);
            let count = group
                .as_object()
                .and_then(|group| group.array_value("hooks"))
                .map(|hooks| hooks.elements().len());
            if !ours.is_empty() && count == Some(ours.len()) {
                group.remove()
            } else {
                ours.into_iter().for_each(CstNode::remove)
            }
        }
        if list.elements().is_empty() {
            event.remove();
        }
        changed = true;
    }
    json::prune(root, &["hooks"]);
    Ok(changed)
}

pub(super) fn plan_hooks(project: Option<&Project>, direction: Direction) -> Result<Planned> {
    let location = settings_file(project)?;
    let change = if direction == Direction::Install { add_hooks } else { remove_hooks };
    let settings = Edit::plan(&location, "hooks", move |bytes| json::edit(bytes, change))?;
    let mut edits = vec![Edit { blank: b"{}", ..settings }];
    if let Some(project) = project {
        let exclude = block::rewrite(format!("/{LOCAL_SETTINGS}\n"), direction);
        edits.push(Edit::plan(&project.repo.common_dir().join("info/exclude"), "hooks", exclude)?);
    }
    let turns_them_off = |file: &PathBuf| {
        claude::settings(file).is_ok_and(|it| it.get("disableAllHooks") == Some(&true.into()))
    };
    let mut files = [location.clone(), location.with_file_name("settings.json")]
        .into_iter()
        .chain(settings_file(None));
    let warning = files.find(turns_them_off).map(|file| {
        format!("{} sets disableAllHooks, so no turn will get a snapshot", file.display())
    });
    Ok(Planned { location, edits, warning })
}

/// Claude Code keeps a project's private servers in the user's own file, by the main checkout's path.
pub(super) fn plan_server(checkout: Option<&Path>, direction: Direction) -> Result<Planned> {
    let location = claude::state_file().ok_or_else(Error::no_home)?;
    let project = checkout.map(|path| path.to_string_lossy().into_owned());
    let label = project.clone().unwrap_or_default();
    let change = move |root: &CstObject| {
        let mut keys: Vec<&str> = project.iter().flat_map(|path| ["projects", path]).collect();
        keys.push("mcpServers");
        let entry = json::find(root, &keys).and_then(|servers| servers.get(SERVER));
        let is_ours = entry
            .as_ref()
            .and_then(|it| it.value()?.to_serde_value())
            .is_some_and(|it| it["command"] == "git-pcc");
        match (direction, entry) {
            (Direction::Install, None) => drop(
                json::reach(root, &keys)?
                    .append(SERVER, json::input(&embedded(SERVERS)["mcpServers"][SERVER])),
            ),
            (Direction::Uninstall, Some(entry)) if is_ours => {
                entry.remove();
                json::prune(root, &keys);
            }
            // One of that name that the user wrote is theirs to keep.
            _ => return Ok(false),
        }
        Ok(true)
    };
    let edit = Edit::plan(&location, &label, move |bytes| json::edit(bytes, &change))?;
    let edits = vec![Edit { blank: b"{}", mode: 0o600, guard: Guard::LockFolder, ..edit }];
    Ok(Planned { location, edits, warning: None })
}
