//! Decides whether two globs can match the same path. Libraries match a glob with a path, but not with another glob.

use std::ops::RangeInclusive;

/// The most patterns that a glob's braces may expand to. Braces multiply, so a short glob can stand for very many.
const MAX_ALTERNATIVES: usize = 64;
const SPECIAL_CHARACTERS: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// The characters that may stand at one place in a name.
enum CharSet {
    /// `?`.
    Any,
    /// A literal character, or a class such as `[a-z]`.
    OneOf(Vec<RangeInclusive<char>>),
    /// A class such as `[!a-z]`.
    NoneOf(Vec<RangeInclusive<char>>),
}

/// One element of a pattern, whose items are characters or the names in a path.
enum Token<T> {
    /// Any number of items: `*` among characters, and `**` among names.
    Wildcard,
    /// Exactly one item.
    One(T),
}

/// The pattern for one name, between two slashes.
type NamePattern = Vec<Token<CharSet>>;
/// The pattern for a whole path.
type PathPattern = Vec<Token<NamePattern>>;

/// A parsed glob, with its braces expanded.
pub struct Glob {
    alternatives: Vec<PathPattern>,
}

/// Returns the glob that matches exactly this text.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if SPECIAL_CHARACTERS.contains(&character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Returns the one name that a pattern matches, or `None` if it has a wildcard, a class or braces.
fn unescape(name: &str) -> Option<String> {
    let mut rest = name.chars();
    let mut literal = String::new();
    while let Some(character) = rest.next() {
        literal.push(match character {
            '*' | '?' | '[' | '{' => return None,
            '\\' => rest.next()?,
            _ => character,
        });
    }
    Some(literal)
}

impl Glob {
    pub fn parse(pattern: &str) -> Result<Self, &'static str> {
        let mut alternatives = Vec::new();
        for alternative in expand_braces(pattern)? {
            alternatives.push(parse_path(&alternative)?);
        }
        Ok(Self { alternatives })
    }

    /// Returns about how many characters all its alternatives have, which bounds the cost of comparing it.
    pub fn size(&self) -> usize {
        let character_size = |token: &Token<CharSet>| match token {
            Token::One(CharSet::OneOf(ranges) | CharSet::NoneOf(ranges)) => ranges.len().max(1),
            _ => 1,
        };
        let name_size = |token: &Token<NamePattern>| match token {
            Token::Wildcard => 1,
            Token::One(name) => 1 + name.iter().map(character_size).sum::<usize>(),
        };
        self.alternatives.iter().flatten().map(name_size).sum()
    }

    /// Returns the leading folders of a glob, which hold everything that it matches.
    pub fn anchor(pattern: &str) -> String {
        pattern.split('/').map_while(unescape).collect::<Vec<_>>().join("/")
    }

    /// Whether some path matches both globs.
    pub fn intersects(&self, other: &Self) -> bool {
        let names_intersect = |one: &NamePattern, other: &NamePattern| {
            patterns_intersect(one, other, CharSet::intersects)
        };
        self.alternatives.iter().any(|one| {
            other.alternatives.iter().any(|other| patterns_intersect(one, other, names_intersect))
        })
    }
}

impl CharSet {
    fn exactly(character: char) -> Self {
        Self::OneOf(vec![character..=character])
    }

    /// Parses what stands between `[` and `]`.
    fn parse_class(class: &str) -> Result<Self, &'static str> {
        let listed: Vec<char> = class.trim_start_matches(['!', '^']).chars().collect();
        // An empty class would match nothing, not even itself, so two sessions could both claim it.
        if listed.is_empty() {
            return Err("a [ ] is empty");
        }

        let mut ranges = Vec::new();
        for window in listed.windows(3) {
            if let [first, '-', last] = *window {
                ranges.push(first..=last);
            }
        }
        ranges.extend(listed.iter().map(|character| *character..=*character));
        Ok(if class.starts_with(['!', '^']) { Self::NoneOf(ranges) } else { Self::OneOf(ranges) })
    }

    /// Whether some character may be in both sets. Where that is in doubt, the answer is yes.
    fn intersects(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::OneOf(ours), Self::OneOf(theirs)) => ours.iter().any(|one| {
                theirs.iter().any(|other| one.start() <= other.end() && other.start() <= one.end())
            }),
            (Self::OneOf(included), Self::NoneOf(excluded))
            | (Self::NoneOf(excluded), Self::OneOf(included)) => included.iter().any(|range| {
                excluded.iter().all(|gap| range.start() < gap.start() || gap.end() < range.end())
            }),
            _ => true,
        }
    }
}

/// Whether some sequence of items matches both patterns.
fn patterns_intersect<T>(
    one: &[Token<T>],
    other: &[Token<T>],
    items_intersect: impl Fn(&T, &T) -> bool,
) -> bool {
    // `table[row][column]` is the answer for `one[row..]` and `other[column..]`.
    let mut table = vec![vec![false; other.len() + 2]; one.len() + 2];
    for row in (0..=one.len()).rev() {
        for column in (0..=other.len()).rev() {
            table[row][column] = match (one.get(row), other.get(column)) {
                (None, None) => true,
                (Some(Token::Wildcard), _) | (_, Some(Token::Wildcard)) => {
                    table[row + 1][column] || table[row][column + 1]
                }
                (Some(Token::One(one)), Some(Token::One(other))) => {
                    table[row + 1][column + 1] && items_intersect(one, other)
                }
                _ => false,
            };
        }
    }
    table[0][0]
}

fn parse_path(pattern: &str) -> Result<PathPattern, &'static str> {
    let parse_token = |name| match name {
        "**" => Ok(Token::Wildcard),
        _ => parse_name(name).map(Token::One),
    };
    pattern.split('/').map(parse_token).collect()
}

fn parse_name(name: &str) -> Result<NamePattern, &'static str> {
    let mut rest = name.chars();
    let mut tokens = Vec::new();
    while let Some(character) = rest.next() {
        tokens.push(match character {
            '*' => Token::Wildcard,
            '?' => Token::One(CharSet::Any),
            '\\' => Token::One(CharSet::exactly(rest.next().ok_or("it ends in a backslash")?)),
            '[' => {
                let (class, after) = rest.as_str().split_once(']').ok_or("a [ has no ]")?;
                rest = after.chars();
                Token::One(CharSet::parse_class(class)?)
            }
            _ => Token::One(CharSet::exactly(character)),
        });
    }
    Ok(tokens)
}

/// Expands `a{b,c}` to `ab` and `ac`. The last opening brace is expanded first, so braces may be nested.
fn expand_braces(pattern: &str) -> Result<Vec<String>, &'static str> {
    let mut pending = vec![pattern.to_owned()];
    let mut expanded = Vec::new();
    while let Some(pattern) = pending.pop() {
        let mut braces = pattern.rmatch_indices('{').map(|(offset, _)| offset);
        match braces.find(|offset| !ends_in_an_escape(&pattern[..*offset])) {
            Some(offset) => {
                let before = &pattern[..offset];
                let (choices, after) =
                    pattern[offset + 1..].split_once('}').ok_or("a { has no }")?;
                pending.extend(choices.split(',').map(|choice| [before, choice, after].concat()));
            }
            None => expanded.push(pattern),
        }
        if pending.len() + expanded.len() > MAX_ALTERNATIVES {
            return Err("its braces stand for more than 64 patterns");
        }
    }
    Ok(expanded)
}

/// Whether a text ends in a backslash that is not itself escaped.
fn ends_in_an_escape(text: &str) -> bool {
    let backslashes = text.len() - text.trim_end_matches('\\').len();
    backslashes % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intersects(one: &str, other: &str) -> bool {
        Glob::parse(one).unwrap().intersects(&Glob::parse(other).unwrap())
    }

    #[test]
    fn globs_intersect_only_where_a_path_could_match_both() {
        for (one, other, wanted) in [
            ("src/*.rs", "src/db*", true),
            ("**/*.rs", "**/*.py", false),
            ("**/*.{rs,py}", "a/**/x.p?", true),
            ("src/*.rs", "src/a/b.rs", false),
            ("src/**", "docs/**", false),
            ("[a-c].rs", "[!a-c].rs", false),
            ("app/\\[id\\]/*", "app/i/x", false),
        ] {
            assert_eq!(
                (intersects(one, other), intersects(other, one)),
                (wanted, wanted),
                "{one} {other}"
            );
        }
        assert_eq!(Glob::anchor("app/\\[id\\]/a*/b"), "app/[id]");
        assert!(
            ["a[", "a{b", &"{a,b}".repeat(7)].iter().all(|pattern| Glob::parse(pattern).is_err())
        );
    }

    #[test]
    fn an_escaped_backslash_escapes_nothing() {
        assert_eq!(Glob::anchor(r"a\\b/\*/c\\*/d"), r"a\b/*");
        assert!(intersects(r"a\\{b,c}", r"a\\c") && !intersects(r"a\{b,c}", "ac"));
    }

    proptest::proptest! {
        #[test]
        fn a_path_matches_a_glob_as_globset_says(glob in "(([ab?]|\\*a|\\[ab\\]|\\{a,bb\\}){1,3}/|\\*\\*/){0,2}[ab*]", path in "([ab]{1,3}/){0,3}[ab]{1,2}") {
            let matcher = globset::GlobBuilder::new(&glob).literal_separator(true).build().unwrap().compile_matcher();
            assert_eq!(intersects(&glob, &path), matcher.is_match(&path));
        }
    }
}
