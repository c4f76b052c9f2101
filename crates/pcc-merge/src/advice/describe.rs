//! Says where a conflict lies, of what kind it is, and what each side did there.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use pcc_core::claim::is_within;
use pcc_core::units::{count, some_of};
use serde::{Deserialize, Serialize};

use crate::chunk::{BASE, OURS, THEIRS, other};
use crate::diff::{self, Bag, lines, squeezed_hash};
use crate::marked::Piece;
use crate::syntax::{Symbol, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Imports,
    BothAdded,
    ConcurrentEdit,
    ModifyDelete,
    Rename,
    Version,
    // From here on, only of a whole file.
    Content,
    AddAdd,
    RenameDelete,
    LockFile,
    Binary,
    Symlink,
    Submodule,
    FileDirectory,
    /// Git counts it as unmerged, yet it has no markers.
    Unmarked,
    BrokenMarkers,
}

pub struct Description {
    pub symbol: Option<String>,
    pub kind: Kind,
    /// Ours, then theirs.
    pub did: [String; 2],
    pub base: Vec<u8>,
}

/// The base, and the marked text as each side would have it.
pub struct Scene<'a> {
    texts: [&'a [u8]; 3],
    base_lines: Vec<&'a [u8]>,
    symbols: [Vec<Symbol<'a>>; 3],
    /// What each path stands for, as a hash.
    contents: [HashMap<String, u64>; 3],
    imports: [Vec<Range<usize>>; 3],
    /// By lines, from the base.
    changes: [Vec<diff::Hunk>; 3],
    /// The line and the byte at which each piece starts, and at which the last one ends.
    starts: [Vec<(usize, usize)>; 3],
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

impl<'a> Scene<'a> {
    pub fn new(
        pieces: &[Piece],
        texts: [&'a [u8]; 3],
        trees: &'a [Option<Tree<'a>>; 3],
        deadline: Instant,
    ) -> Self {
        let trimmed = texts
            .map(|text| lines(text).into_iter().map(<[u8]>::trim_ascii_end).collect::<Vec<_>>());
        let symbols =
            trees.each_ref().map(|tree| tree.as_ref().map(Tree::symbols).unwrap_or_default());
        let contents = [BASE, OURS, THEIRS].map(|side| {
            let mut contents = HashMap::new();
            for Symbol { path, range, .. } in &symbols[side] {
                *contents.entry(path.clone()).or_default() ^=
                    squeezed_hash(&texts[side][range.clone()]);
            }
            contents
        });
        let imports = trees.each_ref().map(|tree| {
            let top = tree.iter().flat_map(|tree| tree.root().children());
            let near_the_top = top.flat_map(|node| {
                [node]
                    .into_iter()
                    .chain(node.children().into_iter().flat_map(|inner| inner.children()))
            });
            near_the_top.filter(|node| node.is_import()).map(|node| node.range()).collect()
        });
        let starts = [BASE, OURS, THEIRS].map(|side| {
            let ends = pieces.iter().scan((0, 0), |at, piece| {
                let text = piece.taking(side);
                *at = (at.0 + diff::line_ends(text), at.1 + text.len());
                Some(*at)
            });
            [(0, 0)].into_iter().chain(ends).collect()
        });
        let changes =
            [BASE, OURS, THEIRS].map(|side| diff::hunks(&trimmed[BASE], &trimmed[side], deadline));
        Self { texts, base_lines: lines(texts[BASE]), symbols, contents, imports, changes, starts }
    }

    fn rows(&self, side: usize, span: &Range<usize>) -> Range<usize> {
        self.starts[side][span.start].0..self.starts[side][span.end].0
    }

    /// Without white space at either end.
    fn bytes(&self, side: usize, span: &Range<usize>) -> Range<usize> {
        let [start, end] =
            [span.start, span.end].map(|at| self.starts[side][at].1.min(self.texts[side].len()));
        let text = &self.texts[side][start..end];
        let start = end - text.trim_ascii_start().len();
        start..start + text.trim_ascii().len()
    }

    /// Whether these pieces are only lines that both sides happened to add, so that the conflicts around them are one.
    pub fn is_within_a_change(&self, span: &Range<usize>) -> bool {
        [OURS, THEIRS].into_iter().all(|side| {
            let rows = self.rows(side, span);
            self.changes[side].iter().any(|it| it.new.start <= rows.start && rows.end <= it.new.end)
        })
    }

    fn changes_at(&self, side: usize, span: &Range<usize>) -> impl Iterator<Item = &diff::Hunk> {
        let rows = self.rows(side, span);
        self.changes[side]
            .iter()
            .filter(move |it| it.new.start <= rows.end && rows.start <= it.new.end)
    }

    fn touched(&self, side: usize, span: &Range<usize>) -> Vec<&Symbol<'a>> {
        let bytes = self.bytes(side, span);
        self.symbols[side]
            .iter()
            .filter(|it| !bytes.is_empty() && overlap(&it.range, &bytes))
            .collect()
    }

    pub fn describe(&self, span: &Range<usize>) -> Description {
        let old = [OURS, THEIRS]
            .into_iter()
            .flat_map(|side| self.changes_at(side, span))
            .map(|it| it.old.clone());
        let old =
            old.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or(0..0);
        let base = self.base_lines[old].concat();
        let speaking: Vec<usize> =
            [OURS, THEIRS].into_iter().filter(|side| !self.bytes(*side, span).is_empty()).collect();
        let [(ours, we_renamed), (theirs, they_renamed)] =
            [OURS, THEIRS].map(|side| self.deeds(side, span));
        let kind = if !speaking.is_empty()
            && speaking.iter().all(|side| self.is_all_imports(*side, span))
        {
            Kind::Imports
        } else if we_renamed.is_some() || they_renamed.is_some() {
            Kind::Rename
        } else if base.trim_ascii().is_empty() {
            Kind::BothAdded
        } else if speaking.len() == 1 {
            Kind::ModifyDelete
        } else {
            Kind::ConcurrentEdit
        };
        let symbol = we_renamed.or(they_renamed).or_else(|| self.enclosing(&speaking, span));
        Description { symbol, kind, did: [ours, theirs], base }
    }

    /// The innermost one that holds all that the sides have there, or else the first that both have there.
    fn enclosing(&self, sides: &[usize], span: &Range<usize>) -> Option<String> {
        let touched: Vec<_> = sides.iter().map(|side| self.touched(*side, span)).collect();
        let is_shared = |it: &&&Symbol| {
            touched.iter().all(|of_side| of_side.iter().any(|other| other.path == it.path))
        };
        let holds_all = |it: &&&Symbol| {
            touched
                .iter()
                .flatten()
                .all(|other| is_within(&other.path, &it.path) || is_within(&it.path, &other.path))
        };
        let mut shared = touched.first()?.iter().filter(is_shared);
        shared.clone().rfind(holds_all).or_else(|| shared.next()).map(|it| it.path.clone())
    }

    fn is_all_imports(&self, side: usize, span: &Range<usize>) -> bool {
        let bytes = self.bytes(side, span);
        let mut at = bytes.start;
        lines(&self.texts[side][bytes]).into_iter().all(|line| {
            at += line.len();
            line.trim_ascii().is_empty()
                || self.imports[side].iter().any(|import| overlap(import, &(at - line.len()..at)))
        })
    }

    /// What a side did, and the old name of what it renamed.
    fn deeds(&self, side: usize, span: &Range<usize>) -> (String, Option<String>) {
        let own = self.touched(side, span);
        let others = self.touched(other(side), span);
        let content = |version: usize, it: &Symbol| self.contents[version].get(&it.path).copied();
        let is_inside = |inner: &Symbol, outer: &Symbol| {
            inner.path != outer.path && is_within(&inner.path, &outer.path)
        };
        let outermost = |mut all: Vec<&'_ Symbol<'a>>| {
            all.dedup_by(|next, last| is_within(&next.path, &last.path));
            all.into_iter().cloned().collect::<Vec<_>>()
        };
        let added =
            outermost(own.iter().copied().filter(|it| content(BASE, it).is_none()).collect());
        let removed = outermost(
            others
                .iter()
                .copied()
                .filter(|it| content(BASE, it).is_some() && content(side, it).is_none())
                .collect(),
        );
        let has_changed = |it: &&Symbol| {
            content(BASE, it).is_some()
                && [BASE, other(side)]
                    .iter()
                    .all(|version| content(*version, it) != content(side, it))
        };
        let mut changed: Vec<Symbol> = own.iter().copied().filter(has_changed).cloned().collect();
        let deeper = [&changed[..], &added, &removed].concat();
        changed.retain(|it| !deeper.iter().any(|inner| is_inside(inner, it)));
        if let ([new], [old]) = (&added[..], &removed[..]) {
            let original = self.symbols[BASE].iter().find(|it| it.path == old.path);
            let is_alike =
                |it: &Symbol| Bag::of(it.node.text()).likeness(&Bag::of(new.node.text())) > 0.6;
            if original.is_some_and(is_alike) {
                return (
                    format!("renamed `{}` to `{}`", old.path, new.path),
                    Some(old.path.clone()),
                );
            }
        }
        let said = [("added", added), ("removed", removed), ("changed", changed)]
            .into_iter()
            .filter(|(_, all)| !all.is_empty())
            .map(|(verb, all)| {
                let names: Vec<_> = all.iter().map(|it| format!("`{}`", it.path)).collect();
                format!("{verb} {}", some_of(&names))
            });
        (
            said.reduce(|all, one| format!("{all}; {one}"))
                .unwrap_or_else(|| self.by_lines(side, span)),
            None,
        )
    }

    fn by_lines(&self, side: usize, span: &Range<usize>) -> String {
        let rows = self.rows(side, span);
        let mut gone = 0;
        let mut come = 0;
        for change in self.changes_at(side, span) {
            gone += change.old.len();
            come += change.new.end.min(rows.end) - change.new.start.max(rows.start);
        }
        match (gone, come) {
            (0, 0) => "left it as it was".to_owned(),
            (0, _) => format!("added {}", count(come, "line")),
            (_, 0) => format!("deleted {}", count(gone, "line")),
            _ => format!("changed {}", count(come, "line")),
        }
    }
}
