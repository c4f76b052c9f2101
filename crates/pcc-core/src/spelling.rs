//! Finds the name that a mistyped one stands for.

/// Returns `did you mean NAME?` for the likeliest of `known`, if any is close to `typed`.
pub fn suggestion<T: AsRef<str>>(
    typed: &str,
    known: impl IntoIterator<Item = T>,
) -> Option<String> {
    let typed = typed.to_lowercase();
    let mut candidates = Vec::new();
    for name in known {
        let lowercase = name.as_ref().to_lowercase();
        let similarity = strsim::jaro(&lowercase, &typed);
        // One typo in a short name costs most of its similarity.
        if similarity > 0.8 || strsim::osa_distance(&lowercase, &typed) == 1 {
            candidates.push((similarity, name));
        }
    }

    let (_, name) = candidates.into_iter().max_by(|(one, _), (other, _)| one.total_cmp(other))?;
    Some(format!("did you mean {}?", name.as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_name_is_suggested_and_a_far_one_is_not() {
        let hint = |typed| suggestion(typed, ["login-form", "login", "kit"]);
        assert_eq!(hint("Logn").as_deref(), Some("did you mean login?"));
        assert_eq!(hint("kid").as_deref(), Some("did you mean kit?"));
        assert_eq!(hint("payments"), None);
    }
}
