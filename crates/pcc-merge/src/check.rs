//! Looks at a merged text with fresh eyes, knowing nothing of how it was made.

use foldhash::{HashMap, HashMapExt, HashSet};
use serde::Serialize;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::words;
use crate::edits::{Edits, LineMap};
use crate::independence::holds_statements;
use crate::symbols::Symbols;
use crate::syntax::Tree;
use crate::{items, repeats, uses};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum Fault {
    ParsesWorse,
    /// A word that a side added is not there.
    ChangeLost(String),
    /// A word that a side deleted is there.
    DeletedIsBack(String),
    Doubled(String),
    /// One side removed a definition or an import, and the other began to use it.
    Undefined(String),
    /// Each side removed some uses of an import, and the language rejects one that has none.
    Unused(String),
    /// An entry of a changelog stands under this release, where its side did not put it.
    SlidUnder(String),
}

impl Fault {
    pub(super) fn doubled(name: &[u8]) -> Self {
        Self::Doubled(shown(name))
    }

    pub(super) fn undefined(name: &[u8]) -> Self {
        Self::Undefined(shown(name))
    }

    pub(super) fn slid_under(release: &[u8]) -> Self {
        Self::SlidUnder(shown(release))
    }
}

fn shown(name: &[u8]) -> String {
    String::from_utf8_lossy(name).chars().take(80).collect()
}

/// Whether a word is written as only a program's names are, as in `read_all` or `readAll`.
fn is_a_name(word: &[u8]) -> bool {
    word.windows(2)
        .any(|pair| pair[1] == b'_' || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}

/// How often each word stands in the base, ours, theirs, the result, and the lines that the sides wrote.
pub struct Counts<'a>(HashMap<&'a [u8], [isize; 5]>);

const RESULT: usize = 3;

impl<'a> Counts<'a> {
    pub fn of([base, ours, theirs]: [&'a [u8]; 3], result: &'a [u8]) -> Self {
        // Most lines are in all four, and need to be split only once.
        let mut lines: HashMap<&[u8], [isize; 4]> = HashMap::new();
        for (version, text) in [base, ours, theirs, result].into_iter().enumerate() {
            text.split(|byte| *byte == b'\n')
                .for_each(|line| lines.entry(line).or_default()[version] += 1);
        }
        let mut counts: HashMap<&[u8], [isize; 5]> = HashMap::new();
        for (line, [base, ours, theirs, result]) in lines {
            let times = [base, ours, theirs, result, (ours - base).max(0) + (theirs - base).max(0)];
            for word in words(line) {
                counts
                    .entry(word)
                    .or_default()
                    .iter_mut()
                    .zip(times)
                    .for_each(|(count, times)| *count += times);
            }
        }
        Self(counts)
    }

    /// A word's count must have moved as both sides moved it, less whatever they both did.
    pub fn check(&self) -> Result<(), Fault> {
        let fault = |(word, &[base, ours, theirs, result, written]): (&&'a [u8], &[isize; 5])| {
            let bounds = [ours, theirs, ours + theirs - base];
            let is_lost = base == 0 && result < ours.max(theirs)
                || bounds.iter().all(|bound| result < *bound);
            // One side did away with a name, by removing or renaming it, while the other used it anew.
            let was_abolished = base > 0
                && ours.min(theirs) == 0
                && result > if is_a_name(word) { 0 } else { written };
            (is_lost || was_abolished || bounds.iter().all(|bound| result > *bound))
                .then_some((*word, is_lost))
        };
        match self.0.iter().filter_map(fault).min() {
            Some((word, true)) => Err(Fault::ChangeLost(shown(word))),
            Some((word, false)) => Err(Fault::DeletedIsBack(shown(word))),
            None => Ok(()),
        }
    }
}

/// For any text, with a grammar or without.
pub fn check_lines(sides: [&[u8]; 3], result: &[u8]) -> Result<(), Fault> {
    repeats::find([sides[OURS], sides[THEIRS]], result)
        .map_or(Ok(()), |line| Err(Fault::Doubled(shown(line))))
}

/// With conflicts left, only that which no way of settling them could mend is looked for.
pub fn check(sides: &[Tree; 3], result: &Tree, is_whole: bool) -> Result<(), Fault> {
    if result.error_count() > sides[OURS].error_count().max(sides[THEIRS].error_count()) {
        return Err(Fault::ParsesWorse);
    }
    let rejects = |tree: &Tree| tree.language().rejects(tree.text());
    if is_whole && rejects(result) && !sides[OURS..].iter().any(rejects) {
        return Err(Fault::ParsesWorse);
    }
    let merged = Symbols::of(result);
    let texts = sides.each_ref().map(Tree::text);
    if !is_whole && !merged.has_repeats() {
        return check_lines(texts, result.text());
    }
    let [ours, theirs] = [OURS, THEIRS].map(|side| Symbols::of(&sides[side]));
    if let Some(name) = merged.first_repeated([&ours, &theirs]) {
        return Err(Fault::doubled(name));
    }
    check_lines(texts, result.text())?;
    if !is_whole {
        return Ok(());
    }
    let counts = Counts::of(texts, result.text());
    counts.check()?;
    if result.language().rejects_unused_imports {
        let is_used = |name: &[u8], text: &[u8]| {
            items::places_of(name, text).any(|at| text[at + name.len()..].starts_with(b"."))
        };
        let imported =
            merged.names.iter().filter(|(_, is_import)| *is_import).map(|(name, _)| name);
        let unused = imported.filter(|name| {
            !is_used(name, result.text()) && texts[OURS..].iter().all(|text| is_used(name, text))
        });
        if let Some(name) = unused.min() {
            return Err(Fault::Unused(shown(name)));
        }
    }
    let is_left_hanging = |(name, is_import): &(Vec<u8>, bool),
                           keeper: &Symbols,
                           remover: usize| {
        // A definition may have become an import, or an import a definition.
        let successor = (name.clone(), !is_import);
        let is_succeeded = merged.names.contains(&successor) && !keeper.names.contains(&successor);
        let uses =
            words(name).last().and_then(|word| counts.0.get(word)).copied().unwrap_or_default();
        let uses_in = |text| items::places_of(name, text).count();
        !is_succeeded
            && uses[BASE] > 0
            && uses[RESULT] > uses[remover]
            && (words(name).next() == Some(name)
                || uses_in(texts[BASE]) > 0 && uses_in(result.text()) > uses_in(texts[remover]))
    };
    let hanging = [(&ours, &theirs, THEIRS), (&theirs, &ours, OURS)].into_iter().flat_map(
        |(keeper, lacks, remover)| {
            let removed =
                keeper.names.difference(&lacks.names).filter(|it| !merged.names.contains(it));
            removed.filter(move |it| is_left_hanging(it, keeper, remover)).map(|(name, _)| name)
        },
    );
    let outdated = ours.texts.iter().filter_map(|(name, text)| {
        let definitions = [(*text)?, (*theirs.texts.get(name)?)?];
        let is_used_anew =
            counts.0.get(&name[..]).is_some_and(|uses| uses[OURS].max(uses[THEIRS]) > uses[BASE]);
        (is_used_anew && uses::has_an_outdated_call(name, definitions, texts, result.text()))
            .then_some(name)
    });
    hanging.chain(outdated).min().map_or(Ok(()), |name| Err(Fault::Undefined(shown(name))))
}

/// Where statements need no semicolon, a line that begins with a bracket or an operator can run into the one before it.
/// `to_result` leads from ours to the result, and from theirs.
pub fn check_statements(
    sides: &[Tree; 3],
    edits: &Edits,
    result: &Tree,
    to_result: &[LineMap; 2],
) -> Result<(), Fault> {
    if result.language().is_data {
        return Ok(());
    }
    let begins_a_statement = |tree: &Tree, at: usize| {
        let nodes = Vec::from_iter(tree.root().around(at));
        nodes.windows(2).any(|pair| holds_statements(pair[0]) && pair[1].range().start == at)
    };
    for side in [OURS, THEIRS] {
        for change in edits.by(side) {
            let added = &sides[side].text()[change.new_bytes.clone()];
            let at = change.new_bytes.end - added.trim_ascii_start().len();
            if matches!(added.trim_ascii_start(), [b'(' | b'[' | b'`' | b'+' | b'-', ..])
                && let Some(there) = to_result[side - 1].follow(at)
                && begins_a_statement(&sides[side], at)
                && !begins_a_statement(result, there)
            {
                return Err(Fault::ParsesWorse);
            }
        }
    }
    Ok(())
}

/// A page's markup uses the names of its script. Neither has one that the other side has taken out of the script.
pub fn check_embedded(sides: &[Tree; 3], edits: &Edits) -> Result<(), Fault> {
    let [base, ours, theirs] = sides.each_ref().map(|tree| {
        let parts = tree.root().parts().into_iter().flat_map(|element| element.parts());
        let scripts =
            parts.filter(|it| it.embedded_language().is_some_and(|it| it.imports_bind_names));
        HashSet::<&[u8]>::from_iter(scripts.flat_map(|script| words(script.text())))
    });
    for (remover, user) in [(&ours, THEIRS), (&theirs, OURS)] {
        let text = sides[user].text();
        let is_used_anew =
            |name: &&&[u8]| items::places_of(name, text).any(|at| edits.is_new(user, at));
        let is_kept_by_the_user =
            |name: &&&[u8]| if user == OURS { &ours } else { &theirs }.contains(*name);
        if let Some(name) =
            base.difference(remover).filter(is_kept_by_the_user).filter(is_used_anew).min()
        {
            return Err(Fault::undefined(name));
        }
    }
    Ok(())
}
