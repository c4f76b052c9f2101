//! Finds the name that a mistyped one stands for.

/// `did you mean NAME?` for the likeliest of `known`, if any is close.
pub fn suggestion<T: AsRef<str>>(
    wanted: &str,
    known: impl IntoIterator<Item = T>,
) -> Option<String> {
    let wanted = wanted.to_lowercase();
    let scored = known.into_iter().filter_map(|name| {
        let lower = name.as_ref().to_lowercase();
        let likeness = strsim::jaro(&lower, &wanted);
        // One slip in a short name costs most of its likeness.
        (likeness > 0.8 || strsim::osa_distance(&lower, &wanted) == 1).then_some((likeness, name))
    });
    let (_, name) = scored.max_by(|one, other| one.0.total_cmp(&other.0))?;
    Some(format!("did you mean {}?", name.as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_name_is_suggested_and_a_far_one_is_not() {
        let hint = |wanted| suggestion(wanted, ["login-form", "login", "kit"]);
        assert_eq!(hint("Logn").as_deref(), Some("did you mean login?"));
        assert_eq!(hint("kid").as_deref(), Some("did you mean kit?"));
        assert_eq!(hint("payments"), None);
    }
}
