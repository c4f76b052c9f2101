//! Ways to resolve a conflict that are a matter of policy, because they drop a side's change. None is a default.

use pcc_core::sequence::common_prefix_and_suffix;

use crate::model::{BASE, Chunk, Merged, OURS, Rules, SIDES, Strategy, THEIRS};
use crate::text::is_blank;

/// Resolves each conflict for which the rules allow a policy.
pub fn apply_policies(merged: Merged, rules: &Rules) -> Merged {
    let mut result = Merged::with_strategies(merged.strategies);
    for chunk in merged.chunks {
        if let Chunk::Conflict(versions) = &chunk
            && let Some((strategy, text)) = policy_resolutions(versions)
                .into_iter()
                .find(|(strategy, _)| rules.allow(*strategy))
        {
            result.append(Merged::resolved_by(strategy, &text));
        } else {
            result.push_chunk(chunk);
        }
    }
    result
}

/// Returns the text that each applicable policy gives for a conflict, the likeliest first.
pub fn policy_resolutions(versions: &[Vec<u8>; 3]) -> Vec<(Strategy, Vec<u8>)> {
    let mut resolutions = Vec::new();
    if let Some(side) = side_with_higher_version(&versions[OURS], &versions[THEIRS]) {
        resolutions.push((Strategy::HigherVersion, versions[side].clone()));
    }
    if !versions[BASE].is_empty()
        && let Some(side) = SIDES.into_iter().find(|side| is_blank(&versions[*side]))
    {
        resolutions.push((Strategy::KeepDeleted, versions[side].clone()));
    }
    resolutions.push((Strategy::TakeOurs, versions[OURS].clone()));
    resolutions
}

/// Returns the side with the greater number, if the first difference between the two is in a version number.
fn side_with_higher_version(ours: &[u8], theirs: &[u8]) -> Option<usize> {
    let is_in_version = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let (prefix, _) = common_prefix_and_suffix(ours, theirs);
    let start = prefix - ours[..prefix].iter().rev().take_while(is_in_version).count();

    let [ours, theirs] = [ours, theirs].map(|text| {
        let len = text[start..].iter().take_while(is_in_version).count();
        let version = String::from_utf8_lossy(&text[start..start + len]);
        version.split('.').filter_map(|part| part.parse().ok()).collect::<Vec<u64>>()
    });
    if ours.len() < 2 || theirs.len() < 2 || ours == theirs {
        return None;
    }
    Some(if ours > theirs { OURS } else { THEIRS })
}
