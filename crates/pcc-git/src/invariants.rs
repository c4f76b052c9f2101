//! Asserts what must hold of reading git's output, which a sandbox's git may have made up. A fuzz target calls this.

use crate::history::parse_plain_commit;
use crate::objects::{Change, FileChange, LfsId, TreeEntry};
use crate::refs::parse_reflog;
use crate::worktree::status::Status;
use crate::{Unmerged, Worktree, parse_refs, records, unquote_path};

/// Checks that no parser finds more items than the input has records, and that an id is never a path or an option.
pub fn check_git_output(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let record_count = input.split(|byte| b"\0\n".contains(byte)).count();
    let counts = [
        Status::parse(input).dirty_count(),
        Worktree::parse_list(input).len(),
        Unmerged::parse_list(records(input)).len(),
        FileChange::parse_list(input).len(),
        Change::parse_list(input).unwrap_or_default().len(),
    ];
    assert!(counts.into_iter().all(|count| count <= record_count));

    let mut ids = Vec::new();
    ids.extend(TreeEntry::parse_list(input).map(|entry| entry.id));
    ids.extend(parse_refs(input).unwrap_or_default().into_iter().map(|(_, id)| id));
    ids.extend(parse_reflog(text.lines()).into_iter().map(|entry| entry.to));
    assert!(ids.iter().all(|id| id.as_str().bytes().all(|byte| byte.is_ascii_hexdigit())));

    assert!(LfsId::in_pointer(input).is_none_or(|id| id.path_in_store().iter().count() == 4));
    assert!(text.starts_with('"') || unquote_path(&text) == text);
    if let Some(commit) = parse_plain_commit(input, gix_hash::Kind::Sha1) {
        assert!(commit.message.ends_with(&commit.trailer_block));
    }
}
