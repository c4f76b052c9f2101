//! Reads a patch line by line, and says to which file and line each one belongs.

/// One line of a patch that is worth showing.
#[derive(Clone, Debug, PartialEq)]
pub struct PatchLine<'a> {
    /// The file's path after the change, or before it if the file is deleted.
    pub path: String,
    pub kind: LineKind,
    /// The line without its sign. It is empty for [`LineKind::File`].
    pub text: &'a str,
}

/// Each number is that of the line in the file after the change, except that of a removed line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    /// The beginning of a file.
    File,
    /// A remark of git's on the file, such as that it is new, renamed or binary.
    Remark,
    /// The beginning of a hunk, with the definition that it is in.
    Hunk,
    Context(u32),
    Added(u32),
    Removed(u32),
}

/// Reads the output of `git diff`. Lines that only a program needs, such as object ids, are left out.
pub fn lines(patch: &str) -> Vec<PatchLine<'_>> {
    let mut lines = Vec::new();
    let mut path = String::new();
    // The numbers of the next line before and after the change, while a hunk is being read.
    let mut next_numbers = None;
    let all: Vec<&str> = patch.lines().collect();
    for (index, line) in all.iter().copied().enumerate() {
        let (kind, text) = if line.starts_with("diff --git ") {
            path = path_of(&all[index..]);
            next_numbers = None;
            (LineKind::File, "")
        } else if let Some((numbers, definition)) = hunk_header(line) {
            next_numbers = Some(numbers);
            (LineKind::Hunk, definition)
        } else if let Some([old, new]) = &mut next_numbers {
            let (sign, text) = line.split_at_checked(1).unwrap_or((" ", line));
            let kind = match sign {
                "+" => LineKind::Added(*new),
                "-" => LineKind::Removed(*old),
                " " => LineKind::Context(*new),
                _ => LineKind::Remark,
            };
            *old += u32::from(matches!(kind, LineKind::Removed(_) | LineKind::Context(_)));
            *new += u32::from(matches!(kind, LineKind::Added(_) | LineKind::Context(_)));
            (kind, text)
        } else if ["index ", "--- ", "+++ ", "similarity ", "rename to "]
            .iter()
            .any(|start| line.starts_with(start))
        {
            continue;
        } else {
            (LineKind::Remark, line)
        };
        lines.push(PatchLine { path: path.clone(), kind, text });
    }
    lines
}

/// Reads `@@ -1,2 +3,4 @@ definition`.
fn hunk_header(line: &str) -> Option<([u32; 2], &str)> {
    let (ranges, definition) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    let start = |range: &str| range.split(',').next()?.parse().ok();
    Some(([start(old)?, start(new)?], definition.trim()))
}

/// Returns the path of the file whose `diff --git` line comes first in `lines`.
fn path_of(lines: &[&str]) -> String {
    let mut header =
        lines[1..].iter().take_while(|line| !line.starts_with("@@") && !line.starts_with("diff "));
    if let Some(renamed) = header.find_map(|line| line.strip_prefix("rename to ")) {
        return pcc_git::unquote_path(renamed);
    }
    // Without a rename, the line has the same path twice, with prefixes of one length.
    let both = lines[0].trim_start_matches("diff --git ");
    let second = pcc_git::unquote_path(both.get(both.len() / 2 + 1..).unwrap_or(both));
    second.strip_prefix("b/").unwrap_or(&second).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_has_its_file_and_number() {
        let patch = "diff --git a/a b.txt b/a b.txt\nindex 1..2 100644\n--- a/a b.txt\t\n+++ b/a b.txt\t\n\
            @@ -4,2 +7,2 @@ fn main\n same\n--- old\n+++ new\n\
            diff --git \"a/caf\\303\\251\" \"b/caf\\303\\251\"\nnew file mode 100644\n\
            diff --git a/old b/a/new\nsimilarity index 100%\nrename from old\nrename to a/new\n";
        let found: Vec<_> =
            lines(patch).into_iter().map(|line| (line.path, line.kind, line.text)).collect();
        let wanted = [
            ("a b.txt", LineKind::File, ""),
            ("a b.txt", LineKind::Hunk, "fn main"),
            ("a b.txt", LineKind::Context(7), "same"),
            ("a b.txt", LineKind::Removed(5), "-- old"),
            ("a b.txt", LineKind::Added(8), "++ new"),
            ("café", LineKind::File, ""),
            ("café", LineKind::Remark, "new file mode 100644"),
            ("a/new", LineKind::File, ""),
            ("a/new", LineKind::Remark, "rename from old"),
        ];
        assert_eq!(found, wanted.map(|(path, kind, text)| (path.to_owned(), kind, text)));
    }
}
