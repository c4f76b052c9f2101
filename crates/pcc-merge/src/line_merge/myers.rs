//! Finds a common subsequence by the linear-space method of Eugene Myers, "An O(ND) Difference Algorithm and Its
//! Variations" (1986), section 4b.
//!
//! A diff is a path through a grid, with the old text along `x` and the new text along `y`. A step right or down
//! is an edit, and a diagonal step is a match. One search starts from each corner, the grid is divided where they
//! meet, and each half is solved in the same way. Like git, this accepts a longer diff once the search gets costly.

use std::ops::Range;

use pcc_core::sequence::common_prefix_and_suffix;

/// Up to this many edits from each corner, the search is exact.
const EXACT_EDITS: usize = 256;
/// This many consecutive matches suggest that a path is the right one.
const LONG_MATCH: isize = 20;
/// A path is promising when it has passed more than this many lines for each edit.
const PROMISING_LINES_PER_EDIT: isize = 4;

/// Returns the smallest power of two whose square is greater than `number`.
pub fn rough_square_root(number: usize) -> usize {
    (number.isqrt() + 1).next_power_of_two()
}

/// A part of the grid that has yet to be solved.
struct Area {
    old: Range<usize>,
    new: Range<usize>,
    /// Whether the area is known to need few edits, so that it is searched without shortcuts.
    is_cheap: bool,
}

/// Returns the indexes in `old` and `new` of the items that stay unchanged, in no particular order.
pub fn matching_pairs(old: &[usize], new: &[usize]) -> Vec<(usize, usize)> {
    let max_edits = rough_square_root(old.len() + new.len() + 3).max(EXACT_EDITS);
    let mut pairs = Vec::new();
    let mut pending = vec![Area { old: 0..old.len(), new: 0..new.len(), is_cheap: false }];

    while let Some(area) = pending.pop() {
        let (prefix, suffix) =
            common_prefix_and_suffix(&old[area.old.clone()], &new[area.new.clone()]);
        let old_rest = area.old.start + prefix..area.old.end - suffix;
        let new_rest = area.new.start + prefix..area.new.end - suffix;
        pairs.extend((area.old.start..old_rest.start).zip(area.new.start..));
        pairs.extend((old_rest.end..area.old.end).zip(new_rest.end..));
        if old_rest.is_empty() || new_rest.is_empty() {
            continue;
        }

        let edit_limit = if area.is_cheap { None } else { Some(max_edits) };
        let split = find_split(&old[old_rest.clone()], &new[new_rest.clone()], edit_limit);
        let old_middle = old_rest.start + split.old;
        let new_middle = new_rest.start + split.new;
        pending.push(Area {
            old: old_rest.start..old_middle,
            new: new_rest.start..new_middle,
            is_cheap: split.is_start_cheap,
        });
        pending.push(Area {
            old: old_middle..old_rest.end,
            new: new_middle..new_rest.end,
            is_cheap: split.is_end_cheap,
        });
    }
    pairs
}

/// The point at which an area is divided, and which of the halves a search has already crossed.
struct Split {
    old: usize,
    new: usize,
    is_start_cheap: bool,
    is_end_cheap: bool,
}

/// Searches from both corners until the searches meet. With an `edit_limit`, it may stop sooner.
fn find_split(old: &[usize], new: &[usize], edit_limit: Option<usize>) -> Split {
    let mut forward = Search::new(old, new, Direction::Forward);
    let mut backward = Search::new(old, new, Direction::Backward);
    let mut edits = 0;
    loop {
        edits += 1;
        let forward_has_long_match = forward.advance();
        if let Some(split) = forward.meet(&backward) {
            return split;
        }
        let backward_has_long_match = backward.advance();
        if let Some(split) = backward.meet(&forward) {
            return split;
        }

        let Some(edit_limit) = edit_limit else { continue };
        if edits > EXACT_EDITS && (forward_has_long_match || backward_has_long_match) {
            for search in [&forward, &backward] {
                if let Some(point) = search.most_promising_point(edits) {
                    return search.split_at(point);
                }
            }
        }
        if edits >= edit_limit {
            let from_start = forward.furthest_point();
            let from_end = backward.furthest_point();
            return if from_start.lines_passed() > from_end.lines_passed() {
                forward.split_at(from_start)
            } else {
                backward.split_at(from_end)
            };
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Backward,
}

/// A position in the grid, measured from the corner at which its search started.
#[derive(Clone, Copy)]
struct Point {
    x: isize,
    y: isize,
}

impl Point {
    fn on_diagonal(diagonal: isize, x: isize) -> Self {
        Self { x, y: x - diagonal }
    }

    fn diagonal(self) -> isize {
        self.x - self.y
    }

    fn lines_passed(self) -> isize {
        self.x + self.y
    }
}

/// The search from one corner. A backward search is a forward search of the reversed texts.
struct Search<'a> {
    old: &'a [usize],
    new: &'a [usize],
    direction: Direction,
    /// The corner opposite the start.
    goal: Point,
    lowest_diagonal: isize,
    /// The greatest `x` that has been reached on every second diagonal, from the lowest up.
    reach: Vec<isize>,
}

impl<'a> Search<'a> {
    fn new(old: &'a [usize], new: &'a [usize], direction: Direction) -> Self {
        let goal = Point { x: old.len() as isize, y: new.len() as isize };
        Self { old, new, direction, goal, lowest_diagonal: 0, reach: vec![0] }
    }

    /// Whether the two lines that follow a point are equal.
    fn matches_at(&self, x: isize, y: isize) -> bool {
        if x >= self.goal.x || y >= self.goal.y {
            return false;
        }
        match self.direction {
            Direction::Forward => self.old[x as usize] == self.new[y as usize],
            Direction::Backward => {
                self.old[(self.goal.x - 1 - x) as usize] == self.new[(self.goal.y - 1 - y) as usize]
            }
        }
    }

    fn reach_on(&self, diagonal: isize) -> Option<isize> {
        let offset = diagonal - self.lowest_diagonal;
        if offset < 0 || offset % 2 != 0 {
            return None;
        }
        self.reach.get(offset as usize / 2).copied()
    }

    /// Extends every path by one edit and the matches after it. Returns whether any path passed a long match.
    fn advance(&mut self) -> bool {
        let lowest = self.lowest_diagonal;
        let highest = lowest + 2 * (self.reach.len() as isize - 1);
        // The diagonals spread outwards until they reach the edge of the grid.
        let lowest = if lowest > -self.goal.y { lowest - 1 } else { lowest + 1 };
        let highest = if highest < self.goal.x { highest + 1 } else { highest - 1 };

        let mut has_long_match = false;
        let mut reach = Vec::with_capacity(self.reach.len() + 1);
        for diagonal in (lowest..=highest).step_by(2) {
            let after_deletion = self.reach_on(diagonal - 1).map_or(0, |x| x + 1);
            let after_insertion = self.reach_on(diagonal + 1).unwrap_or(0);
            let after_edit = after_deletion.max(after_insertion);
            let mut x = after_edit;
            while self.matches_at(x, x - diagonal) {
                x += 1;
            }
            has_long_match |= x - after_edit > LONG_MATCH;
            reach.push(x);
        }
        self.lowest_diagonal = lowest;
        self.reach = reach;
        has_long_match
    }

    /// Returns the ends of the paths. The first of two equally good points wins, and git prefers the one that is
    /// further along the old text than the new, counting from the start of both.
    fn points(&self) -> impl Iterator<Item = Point> {
        let count = self.reach.len();
        (0..count).map(move |rank| {
            let index = match self.direction {
                Direction::Forward => count - 1 - rank,
                Direction::Backward => rank,
            };
            Point::on_diagonal(self.lowest_diagonal + 2 * index as isize, self.reach[index])
        })
    }

    /// Returns the split where this search has reached or passed the opposite one, if it has.
    fn meet(&self, opposite: &Search) -> Option<Split> {
        let point = self.points().find(|point| {
            let opposite_x = opposite.reach_on(self.goal.diagonal() - point.diagonal());
            opposite_x.is_some_and(|opposite_x| point.x + opposite_x >= self.goal.x)
        })?;
        Some(Split { is_start_cheap: true, is_end_cheap: true, ..self.split_at(point) })
    }

    /// Returns the best of the points that follow a long match and have come far for their number of edits.
    fn most_promising_point(&self, edits: usize) -> Option<Point> {
        let score = |point: &Point| point.lines_passed() - point.diagonal().abs();
        let follows_long_match = |point: &Point| {
            (LONG_MATCH..self.goal.x).contains(&point.x)
                && (LONG_MATCH..self.goal.y).contains(&point.y)
                && (1..=LONG_MATCH).all(|back| self.matches_at(point.x - back, point.y - back))
        };
        self.points()
            .filter(|point| score(point) > PROMISING_LINES_PER_EDIT * edits as isize)
            .filter(follows_long_match)
            .min_by_key(|point| -score(point))
    }

    /// Returns the point that has passed the most lines. A path that has left the grid counts as far as its edge.
    fn furthest_point(&self) -> Point {
        let inside_grid = |point: Point| {
            let x = point.x.min(self.goal.x).min(self.goal.y + point.diagonal());
            Point::on_diagonal(point.diagonal(), x)
        };
        let furthest = self.points().map(inside_grid).min_by_key(|point| -point.lines_passed());
        furthest.expect("a search always has a path")
    }

    fn split_at(&self, point: Point) -> Split {
        let is_forward = self.direction == Direction::Forward;
        let from_start = if is_forward {
            point
        } else {
            Point { x: self.goal.x - point.x, y: self.goal.y - point.y }
        };
        Split {
            old: from_start.x as usize,
            new: from_start.y as usize,
            is_start_cheap: is_forward,
            is_end_cheap: !is_forward,
        }
    }
}
