//! Asserts what must hold of a pull request's body, whatever goes into it. A fuzz target calls this.

use pcc_core::invariants::split_fields;

use super::text::{describe, with_links, with_our_part};

/// Checks that no prompt or commit message can end git-pcc's part of a body early, so that an update replaces all of that
/// part and nothing else. The input is a prompt and a commit message.
pub fn check_pull_request_body(input: &[u8]) {
    let [prompt, message] = split_fields(input);
    let with_users_text = |body: String| format!("Before\n{body}\nAfter");
    let first = with_users_text(with_our_part("", &describe(Some(&prompt), &[&message])));
    let linked = with_links(&first, &["#1".to_owned()]);
    assert_eq!(with_our_part(&linked, "Later"), with_users_text(with_our_part("", "Later")));
}
