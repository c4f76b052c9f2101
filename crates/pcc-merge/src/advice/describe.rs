//! Says where a conflict lies, of what kind it is, and what each side did there.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use pcc_core::claim::is_symbol_within;
use pcc_core::units::{count_noun, format_short_list};
use serde::{Deserialize, Serialize};

use crate::markers::Piece;
use crate::model::{BASE, PerSide, SIDES, VERSIONS, other_side};
use crate::syntax::{Node, Symbol, Tree};
use crate::text::Hunk;
use crate::text::{
    WordBag, count_newlines, diff_hunks, hash_without_whitespace, is_blank, offset_in,
    ranges_overlap, split_lines,
};

/// An added definition is a removed one under a new name if their words are more similar than this.
const MIN_RENAME_SIMILARITY: f64 = 0.6;

/// The kind of a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictKind {
    Imports,
    BothAdded,
    ConcurrentEdit,
    ModifyDelete,
    Rename,
    Version,
    // The kinds from here on apply only to a whole file.
    Content,
    AddAdd,
    RenameDelete,
    LockFile,
    Binary,
    Symlink,
    Submodule,
    FileDirectory,
    /// Git counts the file as unmerged, yet it has no markers.
    Unmarked,
    BrokenMarkers,
}

pub struct Description {
    pub symbol: Option<String>,
    pub kind: ConflictKind,
    /// What ours did and what theirs did, in words.
    pub summaries: [String; 2],
    /// The lines of the base that the sides changed there.
    pub base: Vec<u8>,
}

/// What one side did in a conflict.
struct SideSummary {
    text: String,
    /// The old name of the definition that the side renamed.
    renamed: Option<String>,
}

/// A position in one version of the text.
#[derive(Clone, Copy, Default)]
struct TextPosition {
    line: usize,
    byte: usize,
}

/// Describes spans of pieces, from the base and from the text as each side would have it.
pub struct Describer<'a> {
    texts: [&'a [u8]; 3],
    base_lines: Vec<&'a [u8]>,
    symbols: [Vec<Symbol<'a>>; 3],
    /// A hash of the text of each symbol, by its path.
    symbol_hashes: [HashMap<String, u64>; 3],
    import_ranges: PerSide<Vec<Range<usize>>>,
    /// The diff of each side's lines against the base.
    hunks: PerSide<Vec<Hunk>>,
    /// Where each piece starts, and where the last one ends.
    piece_starts: PerSide<Vec<TextPosition>>,
}

impl<'a> Describer<'a> {
    pub fn new(
        pieces: &[Piece],
        texts: [&'a [u8]; 3],
        trees: &'a [Option<Tree<'a>>; 3],
        deadline: Instant,
    ) -> Self {
        let symbols =
            trees.each_ref().map(|tree| tree.as_ref().map(Tree::symbols).unwrap_or_default());
        let symbol_hashes = VERSIONS.map(|version| {
            let mut hashes = HashMap::new();
            for Symbol { path, range, .. } in &symbols[version] {
                *hashes.entry(path.clone()).or_default() ^=
                    hash_without_whitespace(&texts[version][range.clone()]);
            }
            hashes
        });
        let trimmed_lines = texts.map(|text| {
            split_lines(text).into_iter().map(<[u8]>::trim_ascii_end).collect::<Vec<_>>()
        });
        Self {
            texts,
            base_lines: split_lines(texts[BASE]),
            symbols,
            symbol_hashes,
            import_ranges: PerSide::from_fn(|side| {
                trees[side].as_ref().map(import_ranges).unwrap_or_default()
            }),
            hunks: PerSide::from_fn(|side| {
                diff_hunks(&trimmed_lines[BASE], &trimmed_lines[side], deadline)
            }),
            piece_starts: PerSide::from_fn(|side| piece_starts(pieces, side)),
        }
    }

    pub fn describe(&self, span: &Range<usize>) -> Description {
        let hunks: Vec<&Hunk> =
            SIDES.into_iter().flat_map(|side| self.hunks_touching(side, span)).collect();
        let base_start = hunks.iter().map(|hunk| hunk.old.start).min().unwrap_or(0);
        let base_end = hunks.iter().map(|hunk| hunk.old.end).max().unwrap_or(0);
        let base = self.base_lines[base_start..base_end].concat();

        let sides_with_text: Vec<usize> =
            SIDES.into_iter().filter(|side| !self.trimmed_bytes(*side, span).is_empty()).collect();
        let [ours, theirs] = SIDES.map(|side| self.summarize(side, span));
        let renamed = ours.renamed.or(theirs.renamed);
        let kind = if !sides_with_text.is_empty()
            && sides_with_text.iter().all(|side| self.has_only_imports(*side, span))
        {
            ConflictKind::Imports
        } else if renamed.is_some() {
            ConflictKind::Rename
        } else if is_blank(&base) {
            ConflictKind::BothAdded
        } else if sides_with_text.len() == 1 {
            ConflictKind::ModifyDelete
        } else {
            ConflictKind::ConcurrentEdit
        };
        let symbol = renamed.or_else(|| self.enclosing_symbol(&sides_with_text, span));
        Description { symbol, kind, summaries: [ours.text, theirs.text], base }
    }

    /// Whether these pieces are only lines that both sides happened to add, so that the conflicts around them are one.
    pub fn is_added_by_both_sides(&self, span: &Range<usize>) -> bool {
        SIDES.into_iter().all(|side| {
            let lines = self.line_range(side, span);
            self.hunks[side]
                .iter()
                .any(|hunk| hunk.new.start <= lines.start && lines.end <= hunk.new.end)
        })
    }

    fn line_range(&self, side: usize, span: &Range<usize>) -> Range<usize> {
        self.piece_starts[side][span.start].line..self.piece_starts[side][span.end].line
    }

    /// Returns the bytes of a span on one side, without white space at either end.
    fn trimmed_bytes(&self, side: usize, span: &Range<usize>) -> Range<usize> {
        let [start, end] = [span.start, span.end]
            .map(|piece| self.piece_starts[side][piece].byte.min(self.texts[side].len()));
        let text = &self.texts[side][start..end];
        let start = end - text.trim_ascii_start().len();
        start..start + text.trim_ascii().len()
    }

    fn hunks_touching(&self, side: usize, span: &Range<usize>) -> impl Iterator<Item = &Hunk> {
        let lines = self.line_range(side, span);
        self.hunks[side]
            .iter()
            .filter(move |hunk| hunk.new.start <= lines.end && lines.start <= hunk.new.end)
    }

    fn symbols_in(&self, side: usize, span: &Range<usize>) -> Vec<&Symbol<'a>> {
        let bytes = self.trimmed_bytes(side, span);
        if bytes.is_empty() {
            return Vec::new();
        }
        self.symbols[side].iter().filter(|symbol| ranges_overlap(&symbol.range, &bytes)).collect()
    }

    /// Returns the innermost symbol that holds all that the sides have in a span, or else the first that all have
    /// there.
    fn enclosing_symbol(&self, sides: &[usize], span: &Range<usize>) -> Option<String> {
        let paths_by_side: Vec<Vec<&String>> = sides
            .iter()
            .map(|side| {
                self.symbols_in(*side, span).into_iter().map(|symbol| &symbol.path).collect()
            })
            .collect();
        let mut shared = paths_by_side.first()?.clone();
        shared.retain(|path| paths_by_side.iter().all(|paths| paths.contains(path)));

        let holds_all = |path: &&&String| {
            paths_by_side
                .iter()
                .flatten()
                .all(|other| is_symbol_within(other, path) || is_symbol_within(path, other))
        };
        shared.iter().rfind(holds_all).or(shared.first()).map(|path| path.to_string())
    }

    fn has_only_imports(&self, side: usize, span: &Range<usize>) -> bool {
        let text = self.texts[side];
        split_lines(&text[self.trimmed_bytes(side, span)]).into_iter().all(|line| {
            let start = offset_in(text, line);
            let range = start..start + line.len();
            is_blank(line)
                || self.import_ranges[side].iter().any(|import| ranges_overlap(import, &range))
        })
    }

    fn summarize(&self, side: usize, span: &Range<usize>) -> SideSummary {
        let other = other_side(side);
        let hash_in = |version: usize, symbol: &Symbol| {
            self.symbol_hashes[version].get(&symbol.path).copied()
        };
        let own_symbols = self.symbols_in(side, span);

        let mut added = own_symbols.clone();
        added.retain(|symbol| hash_in(BASE, symbol).is_none());
        let mut removed = self.symbols_in(other, span);
        removed.retain(|symbol| hash_in(BASE, symbol).is_some() && hash_in(side, symbol).is_none());
        for symbols in [&mut added, &mut removed] {
            symbols.dedup_by(|inner, outer| is_symbol_within(&inner.path, &outer.path));
        }
        if let [new] = added[..]
            && let [old] = removed[..]
            && self.is_renamed_to(old, new)
        {
            let text = format!("renamed `{}` to `{}`", old.path, new.path);
            return SideSummary { text, renamed: Some(old.path.clone()) };
        }

        let mut changed = own_symbols;
        changed.retain(|symbol| {
            let hash = hash_in(side, symbol);
            hash_in(BASE, symbol).is_some()
                && hash != hash_in(BASE, symbol)
                && hash != hash_in(other, symbol)
        });
        // A symbol counts as changed only if nothing inside it is named.
        let named = [&changed[..], &added, &removed].concat();
        changed.retain(|outer| {
            !named
                .iter()
                .any(|inner| inner.path != outer.path && is_symbol_within(&inner.path, &outer.path))
        });

        let mut clauses = Vec::new();
        for (verb, symbols) in [("added", added), ("removed", removed), ("changed", changed)] {
            if !symbols.is_empty() {
                let names: Vec<_> =
                    symbols.iter().map(|symbol| format!("`{}`", symbol.path)).collect();
                clauses.push(format!("{verb} {}", format_short_list(&names)));
            }
        }
        let text =
            if clauses.is_empty() { self.summarize_lines(side, span) } else { clauses.join("; ") };
        SideSummary { text, renamed: None }
    }

    fn is_renamed_to(&self, removed: &Symbol, added: &Symbol) -> bool {
        let Some(original) = self.symbols[BASE].iter().find(|symbol| symbol.path == removed.path)
        else {
            return false;
        };
        WordBag::new(original.node.text()).similarity(&WordBag::new(added.node.text()))
            > MIN_RENAME_SIMILARITY
    }

    fn summarize_lines(&self, side: usize, span: &Range<usize>) -> String {
        let lines = self.line_range(side, span);
        let mut removed = 0;
        let mut added = 0;
        for hunk in self.hunks_touching(side, span) {
            removed += hunk.old.len();
            added += hunk.new.end.min(lines.end) - hunk.new.start.max(lines.start);
        }
        match (removed, added) {
            (0, 0) => "left it as it was".to_owned(),
            (0, _) => format!("added {}", count_noun(added, "line")),
            (_, 0) => format!("deleted {}", count_noun(removed, "line")),
            _ => format!("changed {}", count_noun(added, "line")),
        }
    }
}

/// Returns the ranges of the imports at the top level of a file, and of those two levels further down.
fn import_ranges(tree: &Tree) -> Vec<Range<usize>> {
    let top_level = tree.root().children();
    let nested = top_level.iter().flat_map(Node::children).flat_map(|child| child.children());
    top_level
        .iter()
        .copied()
        .chain(nested)
        .filter(Node::is_import)
        .map(|import| import.range())
        .collect()
}

fn piece_starts(pieces: &[Piece], side: usize) -> Vec<TextPosition> {
    let mut position = TextPosition::default();
    let mut starts = vec![position];
    for piece in pieces {
        let text = piece.text_taking(side);
        position.line += count_newlines(text);
        position.byte += text.len();
        starts.push(position);
    }
    starts
}
