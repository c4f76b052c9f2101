//! Ways to settle a conflict that are a matter of policy, or that drop a side's change. None is a default.

use pcc_core::sequence::shared_ends;

use crate::chunk::{Chunk, Merged, OURS, THEIRS};
use crate::{Rules, Strategy};

/// Settles each conflict for which the rules allow a guess.
pub fn settle(merged: Merged, rules: &Rules) -> Merged {
    let mut out = Merged { used: merged.used, chunks: Vec::new() };
    for chunk in merged.chunks {
        let guess = match &chunk {
            Chunk::Conflict(sides) => {
                guesses(sides).into_iter().find(|(strategy, _)| rules.allow(*strategy))
            }
            Chunk::Clean(_) => None,
        };
        out.used.extend(guess.as_ref().map(|(strategy, _)| *strategy));
        out.append(Merged {
            chunks: vec![guess.map_or(chunk, |(_, text)| Chunk::Clean(text))],
            ..Merged::default()
        });
    }
    out
}

/// The likeliest first.
pub fn guesses(sides: &[Vec<u8>; 3]) -> Vec<(Strategy, Vec<u8>)> {
    let [base, ours, theirs] = sides;
    let higher =
        higher_version(ours, theirs).map(|side| (Strategy::HigherVersion, sides[side].clone()));
    let is_blank = |side: usize| sides[side].trim_ascii().is_empty();
    let deleted = [OURS, THEIRS].into_iter().find(|side| is_blank(*side) && !base.is_empty());
    let deleted = deleted.map(|side| (Strategy::KeepDeleted, sides[side].clone()));
    [higher, deleted, Some((Strategy::TakeOurs, ours.clone()))].into_iter().flatten().collect()
}

/// The side with the greater number, where the first difference between the two is in a version.
fn higher_version(ours: &[u8], theirs: &[u8]) -> Option<usize> {
    let is_part = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let (shared, _) = shared_ends(ours, theirs);
    let start = shared - ours[..shared].iter().rev().take_while(is_part).count();
    let numbers = |text: &[u8]| {
        let version: Vec<u8> = text[start..].iter().take_while(is_part).copied().collect();
        let parts: Vec<u64> = str::from_utf8(&version)
            .ok()?
            .split('.')
            .filter_map(|part| part.parse().ok())
            .collect();
        (parts.len() > 1).then_some(parts)
    };
    let ours = numbers(ours)?;
    let theirs = numbers(theirs)?;
    (ours != theirs).then_some(if ours > theirs { OURS } else { THEIRS })
}
