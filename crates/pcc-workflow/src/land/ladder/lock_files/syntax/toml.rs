//! Reads the TOML that Cargo, uv and Poetry write: `[[package]]` tables, with one field or one item to a line.

use super::unquote;
use crate::land::ladder::lock_files::outline::Node;

/// The key of the group that holds a file's `[[package]]` tables.
pub const PACKAGES: &str = "package";

/// Reads a file. A package has its name as its key, and its own tables among its children.
pub fn parse(text: &str) -> Result<Node, String> {
    pcc_core::decode::toml::<::toml::Table>(text.as_bytes())?;
    let mut lines = text.lines().filter(|line| !line.trim().is_empty()).peekable();
    let mut tables = vec![Node::default()];
    while let Some(line) = lines.next() {
        if line.starts_with('[') {
            tables.push(Node::lines(line.trim().trim_matches(['[', ']']), &format!("\n{line}\n")));
            continue;
        }
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        let mut field = Node::lines(&unquote(key), &format!("{line}\n"));
        if value.trim() == "[" {
            while let Some(item) = lines.next_if(|item| item.trim() != "]") {
                field.children.push(list_item(item));
            }
            field.close = format!("{}\n", lines.next().unwrap_or_default());
        } else {
            field.value = unquote(value);
        }
        tables.last_mut().expect("there is a first table").children.push(field);
    }
    Ok(nest(tables))
}

/// Makes the node of one line of a list.
pub fn list_item(line: &str) -> Node {
    Node::lines(&unquote(line.trim().trim_end_matches(',')), &format!("{line}\n"))
}

/// Arranges a file's tables, of which the first has the fields at the top.
fn nest(mut tables: Vec<Node>) -> Node {
    let mut file = tables.remove(0);
    let mut packages: Vec<Node> = Vec::new();
    let mut after_packages = Vec::new();
    for table in tables {
        match packages.last_mut() {
            _ if table.key == PACKAGES => {
                packages.push(Node { key: table.field("name").to_owned(), ..table });
            }
            Some(package) if table.key.starts_with("package.") => package.children.push(table),
            Some(_) => after_packages.push(table),
            None => file.children.push(table),
        }
    }
    // A file without packages has `package = []`.
    file.children.retain(|field| field.key != PACKAGES);
    file.children.push(Node::group(PACKAGES, packages));
    file.children.extend(after_packages);
    file
}
