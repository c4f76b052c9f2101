//! Chooses the position of a run of changed lines that could equally well be a few lines higher or lower.
//!
//! Inserting `b a` after the first line of `a c` gives the same text as inserting `a b` before it. Git puts such
//! a run opposite a change in the other text if it can, and otherwise as low as possible.

use std::ops::Range;

/// Returns the run of changed lines before each unchanged line, and the run at the end. Most runs are empty.
/// The two texts of a diff have equally many unchanged lines, so their runs correspond one to one.
pub fn changed_runs(is_changed: &[bool]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    is_changed.split(|is_changed| !is_changed).map(move |run| {
        let range = start..start + run.len();
        start = range.end + 1;
        range
    })
}

/// Moves each run of changed lines in one text of a diff to the position where git has it.
pub fn normalize(lines: &[usize], is_changed: &mut [bool], is_changed_in_other: &[bool]) {
    let other_has_change: Vec<bool> =
        changed_runs(is_changed_in_other).map(|run| !run.is_empty()).collect();

    let mut run = Run { lines, is_changed, start: 0, end: 0, index: 0 };
    while run.start <= lines.len() {
        run.absorb_neighbours();
        if run.len() > 0 {
            run.move_to_best_position(&other_has_change);
        }
        run.start = run.end + 1;
        run.end = run.start;
        run.index += 1;
    }
}

/// A run of changed lines that is being moved.
struct Run<'a> {
    lines: &'a [usize],
    is_changed: &'a mut [bool],
    start: usize,
    end: usize,
    /// How many unchanged lines are above the run, which is also the index of the run opposite it.
    index: usize,
}

impl Run<'_> {
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn move_to_best_position(&mut self, other_has_change: &[bool]) {
        // A run that absorbs another may be able to go further, so sweep until it stops growing.
        let mut highest_index;
        loop {
            let len_before = self.len();
            while self.slide_up() {}
            highest_index = self.index;
            while self.slide_down() {}
            if self.len() == len_before {
                break;
            }
        }

        let reachable = &other_has_change[highest_index..=self.index];
        let steps_to_opposite_change = reachable.iter().rev().position(|has_change| *has_change);
        for _ in 0..steps_to_opposite_change.unwrap_or(0) {
            self.slide_up();
        }
    }

    /// Moves the run up by one line, and returns whether that was possible.
    fn slide_up(&mut self) -> bool {
        if self.start == 0 || self.lines[self.start - 1] != self.lines[self.end - 1] {
            return false;
        }
        self.start -= 1;
        self.end -= 1;
        self.index -= 1;
        self.is_changed.swap(self.start, self.end);
        self.absorb_neighbours();
        true
    }

    /// Moves the run down by one line, and returns whether that was possible.
    fn slide_down(&mut self) -> bool {
        if self.lines.get(self.end) != Some(&self.lines[self.start]) {
            return false;
        }
        self.is_changed.swap(self.start, self.end);
        self.start += 1;
        self.end += 1;
        self.index += 1;
        self.absorb_neighbours();
        true
    }

    /// Extends the run over the changed lines that it touches.
    fn absorb_neighbours(&mut self) {
        while self.start > 0 && self.is_changed[self.start - 1] {
            self.start -= 1;
        }
        while self.is_changed.get(self.end) == Some(&true) {
            self.end += 1;
        }
    }
}
