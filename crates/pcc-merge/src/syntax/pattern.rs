//! The patterns with which the files in `grammars/` name nodes. That folder's README gives their syntax.

use serde::Deserialize;

/// A description of a node. Each part that is present must hold.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub(super) struct Pattern {
    pub kind: Option<String>,
    pub parent_kind: Option<String>,
    /// The role that the node has in its parent.
    pub field: Option<String>,
    pub has_field: Option<String>,
    pub second_child_kind: Option<String>,
    pub starts_with: Option<String>,
    /// What must hold of the nearest node around it that has this pattern's kind.
    pub within: Option<Box<Pattern>>,
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl Pattern {
    pub fn parse(text: &str) -> Self {
        let mut pattern = Self::default();
        let mut own = text;
        if let Some(sign) = text.find(['<', '^']) {
            own = &text[..sign];
            let rest = &text[sign + 1..];
            if text[sign..].starts_with('<') {
                pattern.within = Some(Box::new(Self::parse(rest)));
            } else {
                pattern.starts_with = Some(rest.to_owned());
            }
        }
        if let Some((parent, child)) = own.split_once('>') {
            pattern.parent_kind = Some(parent.to_owned());
            own = child;
        }
        if let Some((kind, part)) = own.split_once('+') {
            match part.strip_suffix(':') {
                Some(field) => pattern.has_field = Some(field.to_owned()),
                None => pattern.second_child_kind = Some(part.to_owned()),
            }
            own = kind;
        }
        match own.strip_suffix(':') {
            Some(field) => pattern.field = Some(field.to_owned()),
            None => pattern.kind = Some(own.to_owned()),
        }
        pattern
    }

    /// Returns the kinds of node and the fields that the pattern names.
    #[cfg(test)]
    pub fn names(&self) -> (Vec<&String>, Vec<&String>) {
        let (mut kinds, mut fields) = self.within.as_deref().map(Self::names).unwrap_or_default();
        kinds
            .extend([&self.kind, &self.parent_kind, &self.second_child_kind].into_iter().flatten());
        fields.extend([&self.field, &self.has_field].into_iter().flatten());
        (kinds, fields)
    }
}
