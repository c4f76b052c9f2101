//! One review as it was when the user opened it, with their cursor and their comments.

use pcc_core::{Oid, SessionName};
use pcc_repo::views::review::Review;
use pcc_repo::views::review::patch::{self, LineKind, PatchLine};
use pcc_workflow::review::{Line as CodeLine, Place};
use ratatui::text::Line;

use super::comments::UnsentComments;
use crate::tui::view::review::rows;

/// The width for which a page is laid out until it has been drawn.
const USUAL_WIDTH: u16 = 78;

/// One line of a diff, and what a comment on it is about.
pub struct DiffLine {
    pub kind: LineKind,
    pub text: String,
    pub place: Place,
}

impl DiffLine {
    /// Whether this is the line below which a comment on its place is shown.
    pub fn holds_comments(&self) -> bool {
        self.kind == LineKind::File || self.place.line.is_some()
    }
}

/// One row of the screen. A long line takes several.
pub struct Row {
    pub line: Line<'static>,
    /// The index of the line of the diffs that it shows, or that its comment is about.
    pub diff_line: Option<usize>,
    pub kind: RowKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowKind {
    /// The title of a section or a file, to which the cursor can jump.
    Heading,
    Comment,
    Text,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Decision {
    Approved,
    ChangesRequested,
}

pub struct ReviewPage {
    pub name: SessionName,
    pub review: Review,
    /// The lines that changed since the last look, and then those of the whole change.
    pub diff_lines: Vec<DiffLine>,
    /// The index in `diff_lines` at which the whole change begins.
    pub whole_change_start: usize,
    pub comments: UnsentComments,
    pub decision: Option<Decision>,
    /// Whether an approval or the comments are on their way. The comments cannot be changed meanwhile.
    pub is_deciding: bool,
    pub rows: Vec<Row>,
    pub cursor: usize,
    pub first_shown: usize,
    /// How many rows were shown when it was last drawn.
    pub height: usize,
    width: u16,
}

impl ReviewPage {
    /// `earlier` is a page of the same session, whose comments this one takes over.
    pub fn new(name: SessionName, review: Review, earlier: Option<Self>) -> Self {
        // What that patch removes is numbered by a version of the file that the agent is not told about.
        let mut diff_lines = read_diff(review.since_last_look.as_deref().unwrap_or(""), false);
        let whole_change_start = diff_lines.len();
        diff_lines.extend(read_diff(&review.diff, true));

        let mut page = Self {
            name,
            decision: review.approved.then_some(Decision::Approved),
            review,
            diff_lines,
            whole_change_start,
            comments: UnsentComments::default(),
            is_deciding: false,
            rows: Vec::new(),
            cursor: 0,
            first_shown: 0,
            height: 0,
            width: USUAL_WIDTH,
        };
        if let Some(earlier) = earlier {
            let places: Vec<_> = page.diff_lines.iter().map(|line| &line.place).collect();
            page.comments = earlier.comments.carried_over_to(&places);
            page.is_deciding = earlier.is_deciding;
        }
        page.lay_out();
        page
    }

    /// Returns the index of the line of the diffs that the cursor is on, if it is in one.
    fn line_at_cursor(&self) -> Option<usize> {
        self.rows.get(self.cursor)?.diff_line
    }

    /// Returns what a comment at the cursor is about. Outside the diffs, that is the work as a whole.
    pub fn place_at_cursor(&self) -> Option<&Place> {
        self.line_at_cursor().map(|index| &self.diff_lines[index].place)
    }

    /// Sets a comment. If it is about the cursor's place and is shown elsewhere, the cursor goes there.
    pub fn set_comment(&mut self, place: Option<Place>, text: &str) {
        let is_at_cursor = self.place_at_cursor() == place.as_ref();
        let is_shown_here =
            self.line_at_cursor().is_some_and(|index| self.diff_lines[index].holds_comments());
        self.comments.set(place.clone(), text);
        self.lay_out();

        let shows_it = |row: &Row| {
            row.kind == RowKind::Comment
                && row.diff_line.map(|index| &self.diff_lines[index].place) == place.as_ref()
        };
        if is_at_cursor
            && !is_shown_here
            && let Some(row) = self.rows.iter().position(shows_it)
        {
            self.cursor = row;
            self.first_shown = self.first_shown.min(row.saturating_sub(1));
        }
    }

    /// Records a decision on the commit `seen`, which has used up the comments.
    pub fn set_decided(&mut self, decision: Decision, seen: &Oid) {
        if self.review.commit.as_ref() == Some(seen) {
            self.decision = Some(decision);
        }
        self.comments = UnsentComments::default();
        self.lay_out();
    }

    pub fn set_width(&mut self, width: u16) {
        if width != self.width {
            self.width = width;
            self.lay_out();
        }
    }

    /// Makes the rows again. The cursor stays on its line of the diff, and that line stays where it is on the screen.
    fn lay_out(&mut self) {
        let line = self.line_at_cursor();
        let rows_above = self.cursor.saturating_sub(self.first_shown);
        self.rows = rows::of(self, self.width);
        if line.is_some() {
            self.cursor = self.rows.iter().position(|row| row.diff_line == line).unwrap_or(0);
        }
        self.move_cursor(0);
        self.first_shown = self.cursor.saturating_sub(rows_above);
    }

    pub fn move_cursor(&mut self, down: isize) {
        self.cursor =
            self.cursor.saturating_add_signed(down).min(self.rows.len().saturating_sub(1));
    }

    /// Moves the text and the cursor together.
    pub fn scroll(&mut self, down: isize) {
        self.first_shown = self.first_shown.saturating_add_signed(down);
        self.move_cursor(down);
    }

    pub fn jump_to_next_heading(&mut self) {
        self.jump_to_first_heading((self.cursor + 1)..self.rows.len());
    }

    pub fn jump_to_previous_heading(&mut self) {
        self.jump_to_first_heading((0..self.cursor).rev());
    }

    fn jump_to_first_heading(&mut self, mut rows: impl Iterator<Item = usize>) {
        if let Some(row) = rows.find(|row| self.rows[*row].kind == RowKind::Heading) {
            self.cursor = row;
            self.first_shown = row;
        }
    }
}

fn read_diff(text: &str, can_name_removed_lines: bool) -> Vec<DiffLine> {
    let read = |PatchLine { path, kind, text }: PatchLine| {
        let code = |number, is_removed| Some(CodeLine { number, is_removed, code: text.into() });
        let line = match kind {
            LineKind::Context(number) | LineKind::Added(number) => code(number, false),
            LineKind::Removed(number) if can_name_removed_lines => code(number, true),
            _ => None,
        };
        DiffLine { kind, text: text.to_owned(), place: Place { path, line } }
    };
    patch::lines(text).into_iter().map(read).collect()
}
