//! What two sequences have in common.

/// How many items they share at their start, and how many more at their end.
pub fn shared_ends<T: PartialEq>(one: &[T], other: &[T]) -> (usize, usize) {
    let is_same = |(one, other): &(&T, &T)| one == other;
    let start = one.iter().zip(other).take_while(is_same).count();
    (start, one[start..].iter().rev().zip(other[start..].iter().rev()).take_while(is_same).count())
}
