//! Writes `docs/commands.md`, and fails when that is stale.

use super::{GROUPS, WIDTH, command_for_width, members, with_descendants};

fn section(path: &[&str], command: &clap::Command) -> String {
    let help = command.clone().term_width(WIDTH).render_help().to_string();
    let help = help.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    format!("\n## {}\n\n```text\n{help}\n```\n", [&["git pcc"], path].concat().join(" "))
}

#[test]
fn the_command_reference_is_current() {
    let mut root = command_for_width(WIDTH);
    root.build();
    let mut page = "# Commands\n\nThis page is generated from the help text by `PCC_UPDATE_DOCS=1 cargo test --lib`.\n".to_owned();
    page += &section(&[], &root);
    let commands = GROUPS.iter().flat_map(|group| members(&root, group));
    // `sandbox run` is `sandbox` again.
    let all = commands
        .flat_map(|command| with_descendants(command, &[]))
        .filter(|(_, command)| command.get_name() != "run");
    page.extend(all.map(|(path, command)| section(&path, command)));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var_os("PCC_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "run `PCC_UPDATE_DOCS=1 cargo test --lib command_reference`");
}
