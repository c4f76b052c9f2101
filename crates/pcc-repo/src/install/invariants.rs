//! What must hold of an edit to one of the user's files, whatever that holds.

use pcc_core::decode;
use serde_json::{Map, Value};

use super::agent::{add_hooks, remove_hooks};
use super::{block, json};

/// As Claude Code would read it.
fn parsed(bytes: &[u8]) -> Map<String, Value> {
    match decode::text(bytes).unwrap().trim_start_matches('\u{feff}').trim() {
        "" => Map::new(),
        text => serde_json::from_str(text).unwrap(),
    }
}

pub fn settings(input: &[u8]) {
    let Ok(installed) = json::edit(input, add_hooks) else { return };
    assert_eq!(json::edit(&installed, add_hooks).unwrap(), installed);
    let removed = json::edit(&installed, remove_hooks).unwrap();
    let [(_, before), (ours, with), (left, after)] = [input, &installed, &removed].map(|bytes| {
        let mut all = parsed(bytes);
        let hooks = all.remove("hooks").unwrap_or_default();
        let is_ours = |hook: &Value| {
            hook["command"].as_str().is_some_and(|it| it.starts_with("git-pcc hook claude"))
        };
        let groups = hooks["Stop"].as_array().into_iter().flatten();
        (groups.filter_map(|group| group["hooks"].as_array()).flatten().any(is_ours), all)
    });
    assert!(ours && !left && before == with && before == after);
}

pub fn script(input: &[u8]) {
    let put = |text: &[u8]| block::put(text, "ours\n", text.len());
    let Ok(installed) = put(input) else { return };
    assert_eq!(put(&installed).unwrap(), installed);
    if !block::is_in(input) {
        let removed = block::take_out(&installed).unwrap();
        assert!(removed == input || removed.strip_suffix(b"\n") == Some(input));
    }
}
