//! Finds what two sequences have in common.

/// Returns how many items two sequences share at their start, and how many more they share at their end.
pub fn common_prefix_and_suffix<T: PartialEq>(one: &[T], other: &[T]) -> (usize, usize) {
    let is_same = |(one, other): &(&T, &T)| one == other;
    let prefix_len = one.iter().zip(other).take_while(is_same).count();

    let from_the_end = one[prefix_len..].iter().rev().zip(other[prefix_len..].iter().rev());
    let suffix_len = from_the_end.take_while(is_same).count();
    (prefix_len, suffix_len)
}
