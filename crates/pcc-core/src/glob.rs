//! Whether two globs can match one path. Crates match a glob with a path, but not with another glob.

/// Braces multiply, so a short pattern can stand for very many.
const MAX_ALTERNATIVES: usize = 64;
const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

#[derive(Clone, PartialEq)]
enum Letter {
    Any,
    /// Whether it is negated, and its ranges.
    Class(bool, Vec<(char, char)>),
}

/// `None` stands for any number of whatever else is in the list: `*` among letters, and `**` among names.
type Run<T> = Vec<Option<T>>;

pub struct Glob(Vec<Run<Run<Letter>>>);

/// The one name that this matches, if it is no pattern.
fn literal(name: &str) -> Option<String> {
    let mut rest = name.chars();
    let mut plain = String::new();
    while let Some(letter) = rest.next() {
        plain.push(match letter {
            '*' | '?' | '[' | '{' => return None,
            '\\' => rest.next()?,
            _ => letter,
        });
    }
    Some(plain)
}

pub fn escape(text: &str) -> String {
    text.chars()
        .flat_map(|letter| SPECIAL.contains(&letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

impl Glob {
    pub fn parse(pattern: &str) -> Result<Self, &'static str> {
        let name = |name: &str| if name == "**" { Ok(None) } else { letters(name).map(Some) };
        expand(pattern)?
            .iter()
            .map(|it| it.split('/').map(name).collect())
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// How many characters all its alternatives have.
    pub fn size(&self) -> usize {
        let of_a_letter = |letter: &Option<Letter>| match letter {
            Some(Letter::Class(_, ranges)) => ranges.len().max(1),
            _ => 1,
        };
        let names = self.0.iter().flatten();
        names.map(|name| 1 + name.iter().flatten().map(of_a_letter).sum::<usize>()).sum()
    }

    /// The leading folders that hold all that it matches.
    pub fn anchor(pattern: &str) -> String {
        pattern.split('/').map_while(literal).collect::<Vec<_>>().join("/")
    }

    pub fn meets(&self, other: &Self) -> bool {
        let names_meet = |one: &Run<Letter>, other: &Run<Letter>| meet(one, other, Letter::meets);
        self.0.iter().any(|one| other.0.iter().any(|other| meet(one, other, names_meet)))
    }
}

impl Letter {
    fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Class(false, one), Self::Class(false, other)) => {
                one.iter().any(|a| other.iter().any(|b| a.0 <= b.1 && b.0 <= a.1))
            }
            (Self::Class(false, has), Self::Class(true, lacks))
            | (Self::Class(true, lacks), Self::Class(false, has)) => {
                has.iter().any(|a| lacks.iter().all(|b| a.0 < b.0 || b.1 < a.1))
            }
            _ => true,
        }
    }
}

fn meet<T>(one: &Run<T>, other: &Run<T>, items_meet: impl Fn(&T, &T) -> bool) -> bool {
    let mut rest_meets = vec![vec![false; other.len() + 2]; one.len() + 2];
    for row in (0..=one.len()).rev() {
        for column in (0..=other.len()).rev() {
            rest_meets[row][column] = match (one.get(row), other.get(column)) {
                (None, None) => true,
                (Some(None), _) | (_, Some(None)) => {
                    rest_meets[row + 1][column] || rest_meets[row][column + 1]
                }
                (Some(Some(one)), Some(Some(other))) => {
                    rest_meets[row + 1][column + 1] && items_meet(one, other)
                }
                _ => false,
            };
        }
    }
    rest_meets[0][0]
}

fn letters(name: &str) -> Result<Run<Letter>, &'static str> {
    let mut rest = name.chars();
    let mut run = Vec::new();
    let exactly = |letter| Some(Letter::Class(false, vec![(letter, letter)]));
    while let Some(letter) = rest.next() {
        run.push(match letter {
            '*' => None,
            '?' => Some(Letter::Any),
            '\\' => exactly(rest.next().ok_or("it ends in a backslash")?),
            '[' => {
                let (class, after) = rest.as_str().split_once(']').ok_or("a [ has no ]")?;
                let listed: Vec<char> = class.trim_start_matches(['!', '^']).chars().collect();
                // It would match nothing, not even itself, so two sessions could both hold it.
                listed.first().ok_or("a [ ] is empty")?;
                let spans = listed.windows(3).filter(|it| it[1] == '-').map(|it| (it[0], it[2]));
                let ranges = spans.chain(listed.iter().map(|it| (*it, *it))).collect();
                rest = after.chars();
                Some(Letter::Class(class.starts_with(['!', '^']), ranges))
            }
            _ => exactly(letter),
        });
    }
    Ok(run)
}

fn expand(pattern: &str) -> Result<Vec<String>, &'static str> {
    let mut pending = vec![pattern.to_owned()];
    let mut done = Vec::new();
    while let Some(pattern) = pending.pop() {
        let is_escaped = |at: usize| (at - pattern[..at].trim_end_matches('\\').len()) % 2 == 1;
        match pattern.rmatch_indices('{').map(|(at, _)| at).find(|at| !is_escaped(*at)) {
            Some(at) => {
                let (choices, after) = pattern[at + 1..].split_once('}').ok_or("a { has no }")?;
                pending.extend(
                    choices.split(',').map(|choice| [&pattern[..at], choice, after].concat()),
                );
            }
            None => done.push(pattern),
        }
        if pending.len() + done.len() > MAX_ALTERNATIVES {
            return Err("its braces stand for more than 64 patterns");
        }
    }
    Ok(done)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meets(one: &str, other: &str) -> bool {
        Glob::parse(one).unwrap().meets(&Glob::parse(other).unwrap())
    }

    #[test]
    fn globs_meet_only_where_a_path_could_match_both() {
        for (one, other, wanted) in [
            ("src/*.rs", "src/db*", true),
            ("**/*.rs", "**/*.py", false),
            ("**/*.{rs,py}", "a/**/x.p?", true),
            ("src/*.rs", "src/a/b.rs", false),
            ("src/**", "docs/**", false),
            ("[a-c].rs", "[!a-c].rs", false),
            ("app/\\[id\\]/*", "app/i/x", false),
        ] {
            assert_eq!((meets(one, other), meets(other, one)), (wanted, wanted), "{one} {other}");
        }
        assert_eq!(Glob::anchor("app/\\[id\\]/a*/b"), "app/[id]");
        assert!(["a[", "a{b", &"{a,b}".repeat(7)].iter().all(|it| Glob::parse(it).is_err()));
    }

    #[test]
    fn an_escaped_backslash_escapes_nothing() {
        assert_eq!(Glob::anchor(r"a\\b/\*/c\\*/d"), r"a\b/*");
        assert!(meets(r"a\\{b,c}", r"a\\c") && !meets(r"a\{b,c}", "ac"));
    }

    proptest::proptest! {
        #[test]
        fn a_path_meets_a_glob_as_globset_says(glob in "(([ab?]|\\*a|\\[ab\\]|\\{a,bb\\}){1,3}/|\\*\\*/){0,2}[ab*]", path in "([ab]{1,3}/){0,3}[ab]{1,2}") {
            let matcher = globset::GlobBuilder::new(&glob).literal_separator(true).build().unwrap().compile_matcher();
            assert_eq!(meets(&glob, &path), matcher.is_match(&path));
        }
    }
}
