//! Enough of GraphQL to answer real clients: it parses a query, and picks what that selects from a tree of JSON.
//!
//! It has no schema. A field that the tree lacks is null, and a list that is asked for its `nodes` is a connection.

use std::collections::{HashMap, VecDeque};

use regex::Regex;
use serde_json::{Map, Value, json};

pub enum Selection {
    Field { alias: String, name: String, arguments: Value, selections: Vec<Selection> },
    Inline { on_type: String, selections: Vec<Selection> },
    Spread(String),
}

pub struct Query {
    pub selections: Vec<Selection>,
    /// Each named fragment, as an inline one.
    fragments: HashMap<String, Vec<Selection>>,
}

struct Parser<'a> {
    tokens: VecDeque<&'a str>,
    variables: &'a Value,
}

impl Parser<'_> {
    fn next(&mut self) -> String {
        self.tokens.pop_front().expect("the query is complete").to_owned()
    }

    fn take(&mut self, token: &str) -> bool {
        self.tokens.pop_front_if(|next| *next == token).is_some()
    }

    fn object(&mut self, end: &str) -> Value {
        let mut fields = Map::new();
        while !self.take(end) {
            let name = self.next();
            assert!(self.take(":"));
            fields.insert(name, self.value());
        }
        fields.into()
    }

    fn value(&mut self) -> Value {
        match self.next().as_str() {
            "$" => self.variables[self.next()].clone(),
            "{" => self.object("}"),
            "[" => {
                let mut items = Vec::new();
                while !self.take("]") {
                    items.push(self.value());
                }
                items.into()
            }
            literal => serde_json::from_str(literal).unwrap_or(literal.into()),
        }
    }

    /// Parses a selection set, if one comes next.
    fn selections(&mut self) -> Vec<Selection> {
        let mut selections = Vec::new();
        if self.take("{") {
            while !self.take("}") {
                selections.push(self.selection());
            }
        }
        selections
    }

    fn inline_fragment(&mut self) -> Selection {
        Selection::Inline { on_type: self.next(), selections: self.selections() }
    }

    fn selection(&mut self) -> Selection {
        if self.take("...") {
            return if self.take("on") {
                self.inline_fragment()
            } else {
                Selection::Spread(self.next())
            };
        }
        let alias = self.next();
        let name = if self.take(":") { self.next() } else { alias.clone() };
        let arguments = if self.take("(") { self.object(")") } else { json!({}) };
        Selection::Field { alias, name, arguments, selections: self.selections() }
    }
}

/// Gives the value of an object's field, from the object, the field's name and its arguments.
pub type Resolver<'a> = dyn FnMut(&Value, &str, &Value) -> Value + 'a;

impl Query {
    pub fn parse(text: &str, variables: &Value) -> Self {
        let token = Regex::new(r#"\.\.\.|"[^"]*"|\w+|[^\s,]"#).unwrap();
        let tokens = token.find_iter(text).map(|found| found.as_str()).collect();
        let mut parser = Parser { tokens, variables };
        let mut query = Self { selections: Vec::new(), fragments: HashMap::new() };
        while !parser.tokens.is_empty() {
            if parser.take("fragment") {
                let name = parser.next();
                assert!(parser.take("on"));
                query.fragments.insert(name, vec![parser.inline_fragment()]);
            } else if parser.tokens[0] == "{" {
                query.selections = parser.selections();
            } else {
                // The operation's name and the types of its variables are not needed.
                parser.next();
            }
        }
        query
    }

    /// Returns what `selections` select from a value.
    pub fn select(
        &self,
        value: &Value,
        selections: &[Selection],
        page_size: usize,
        resolve: &mut Resolver,
    ) -> Value {
        if selections.is_empty() || value.is_null() {
            return value.clone();
        }
        if let Some(items) = value.as_array() {
            return items
                .iter()
                .map(|item| self.select(item, selections, page_size, resolve))
                .collect();
        }
        let mut selected = Map::new();
        for selection in selections {
            let fragment = match selection {
                Selection::Field { alias, name, arguments, selections } => {
                    let mut field = resolve(value, name, arguments);
                    if let Some(items) = field.as_array()
                        && name != "nodes"
                        && !selections.is_empty()
                    {
                        field = connection(items, arguments, page_size);
                    }
                    selected
                        .insert(alias.clone(), self.select(&field, selections, page_size, resolve));
                    continue;
                }
                Selection::Inline { on_type, selections } if value["__typename"] == *on_type => {
                    selections
                }
                Selection::Inline { .. } => continue,
                Selection::Spread(name) => &self.fragments[name],
            };
            let fields = self.select(value, fragment, page_size, resolve);
            selected.extend(fields.as_object().unwrap().clone());
        }
        selected.into()
    }
}

/// Returns the page of a list that the arguments ask for. A cursor is the index of the next item.
fn connection(items: &[Value], arguments: &Value, page_size: usize) -> Value {
    let start = arguments["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let size = arguments["first"].as_u64().map_or(page_size, |first| page_size.min(first as usize));
    let end = items.len().min(start + size);
    json!({
        "totalCount": items.len(), "nodes": items[start..end],
        "pageInfo": { "hasNextPage": end < items.len(), "endCursor": end.to_string() },
    })
}
