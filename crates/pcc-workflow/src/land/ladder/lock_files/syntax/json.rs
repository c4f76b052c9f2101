//! Reads JSON in its own order, and writes it as npm does.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::land::ladder::lock_files::outline::Node;

/// Reads a file. Its top node has the file's unit of indentation as its value.
pub fn parse(text: &str) -> Result<Node, String> {
    let Parsed(file) = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let second_line = text.lines().nth(1).unwrap_or("  ");
    let indent = &second_line[..second_line.len() - second_line.trim_start().len()];
    Ok(Node { value: indent.to_owned(), ..file })
}

pub fn print(file: &Node) -> String {
    let mut text = String::new();
    write(file, &file.value, 0, &mut text);
    text + "\n"
}

fn write(node: &Node, indent: &str, depth: usize, text: &mut String) {
    *text += &node.open;
    for (index, child) in node.children.iter().enumerate() {
        *text += if index == 0 { "\n" } else { ",\n" };
        *text += &indent.repeat(depth + 1);
        if node.open == "{" {
            *text += &format!("{}: ", Value::from(child.key.as_str()));
        }
        write(child, indent, depth + 1, text);
    }
    if !node.children.is_empty() {
        *text += &format!("\n{}", indent.repeat(depth));
    }
    *text += &node.close;
}

pub fn object(key: &str, children: Vec<Node>) -> Node {
    Node { open: "{".to_owned(), close: "}".to_owned(), ..Node::group(key, children) }
}

pub fn scalar(key: &str, value: impl Into<Value>) -> Node {
    let value = value.into();
    let open = value.to_string();
    Node { value: value.as_str().unwrap_or(&open).to_owned(), ..Node::lines(key, &open) }
}

/// A JSON value. `serde_json::Value` would sort the keys of its objects.
struct Parsed(Node);

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Self)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some((key, Parsed(child))) = map.next_entry()? {
            children.push(Node { key, ..child });
        }
        Ok(object("", children))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some(Parsed(item)) = items.next_element()? {
            children.push(Node { key: item.value.clone(), ..item });
        }
        Ok(Node { open: "[".to_owned(), close: "]".to_owned(), ..Node::group("", children) })
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(scalar("", value))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(scalar("", value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(scalar("", value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(scalar("", value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(scalar("", value))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(scalar("", Value::Null))
    }
}
