//! Properties that must hold for an edit to one of the user's files, whatever the file contains. The fuzzer calls
//! them with arbitrary input.

use pcc_core::decode;
use serde_json::{Map, Value};

use super::agent::{add_hooks, remove_hooks};
use super::{block, json};

/// Parses a settings file as Claude Code would.
fn parse_settings(bytes: &[u8]) -> Map<String, Value> {
    match decode::text(bytes).unwrap().trim_start_matches('\u{feff}').trim() {
        "" => Map::new(),
        text => serde_json::from_str(text).unwrap(),
    }
}

fn has_our_stop_hook(settings: &[u8]) -> bool {
    let hooks = parse_settings(settings).remove("hooks").unwrap_or_default();
    let is_ours = |hook: &Value| {
        let command = hook["command"].as_str().unwrap_or_default();
        command.starts_with("git-pcc-hook") || command.starts_with("git-pcc hook claude")
    };
    let groups = hooks["Stop"].as_array().into_iter().flatten();
    groups.filter_map(|group| group["hooks"].as_array()).flatten().any(is_ours)
}

fn settings_without_hooks(settings: &[u8]) -> Map<String, Value> {
    let mut parsed = parse_settings(settings);
    parsed.remove("hooks");
    parsed
}

/// Installing hooks twice is the same as once, uninstalling removes them, and neither changes other settings.
pub fn check_settings_edit(input: &[u8]) {
    let Ok(installed) = json::edit(input, add_hooks) else { return };
    assert_eq!(json::edit(&installed, add_hooks).unwrap(), installed);
    let uninstalled = json::edit(&installed, remove_hooks).unwrap();

    assert!(has_our_stop_hook(&installed));
    assert!(!has_our_stop_hook(&uninstalled));
    assert_eq!(settings_without_hooks(input), settings_without_hooks(&installed));
    assert_eq!(settings_without_hooks(input), settings_without_hooks(&uninstalled));
}

/// Adding git-pcc's marked block of lines to a script twice is the same as once, and removing it restores
/// the text, apart from a final newline.
pub fn check_script_edit(input: &[u8]) {
    let install = |text: &[u8]| block::insert_or_replace(text, "ours\n", text.len());
    let Ok(installed) = install(input) else { return };
    assert_eq!(install(&installed).unwrap(), installed);
    if !block::is_present(input) {
        let removed = block::remove(&installed).unwrap();
        assert!(removed == input || removed.strip_suffix(b"\n") == Some(input));
    }
}
