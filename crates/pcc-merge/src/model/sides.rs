//! The three versions in a merge. Throughout the crate, an array of three holds the base, ours and theirs, in that
//! order, and these constants are its indexes. A *side* is ours or theirs; a *version* may also be the base.

pub const BASE: usize = 0;
pub const OURS: usize = 1;
pub const THEIRS: usize = 2;
/// The index of the merged text, in an array of four.
pub const RESULT: usize = 3;

pub const VERSIONS: [usize; 3] = [BASE, OURS, THEIRS];
pub const SIDES: [usize; 2] = [OURS, THEIRS];
/// Each side with the other one, for rules that must hold in both directions.
pub const SIDE_PAIRS: [(usize, usize); 2] = [(OURS, THEIRS), (THEIRS, OURS)];

pub fn other_side(side: usize) -> usize {
    OURS + THEIRS - side
}

/// Returns the side whose value is the merged value, or `None` if the sides changed it in different ways.
pub fn side_to_take<T: PartialEq>([base, ours, theirs]: &[T; 3]) -> Option<usize> {
    if ours == theirs || base == theirs {
        Some(OURS)
    } else if base == ours {
        Some(THEIRS)
    } else {
        None
    }
}

/// One value for ours and one for theirs, indexed by `OURS` and `THEIRS`.
#[derive(Default)]
pub struct PerSide<T>([T; 2]);

impl<T> PerSide<T> {
    pub fn new(ours: T, theirs: T) -> Self {
        Self([ours, theirs])
    }

    pub fn from_fn(value_for_side: impl FnMut(usize) -> T) -> Self {
        Self(SIDES.map(value_for_side))
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.0.iter()
    }
}

impl<T> std::ops::Index<usize> for PerSide<T> {
    type Output = T;

    fn index(&self, side: usize) -> &T {
        &self.0[side - OURS]
    }
}

impl<T> std::ops::IndexMut<usize> for PerSide<T> {
    fn index_mut(&mut self, side: usize) -> &mut T {
        &mut self.0[side - OURS]
    }
}
