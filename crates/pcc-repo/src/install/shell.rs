//! The lines in a shell's start-up file: the `claude` alias, `pcd`, and completions.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::process::variable;

use super::edit::{Edit, content};
use super::{Direction, Planned, block};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Shell {
    const ALL: [Self; 3] = [Self::Bash, Self::Zsh, Self::Fish];

    fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Zsh => "zsh",
            Self::Fish => "fish",
        }
    }

    pub fn of_the_user() -> Result<Self> {
        let login = PathBuf::from(variable("SHELL").unwrap_or_default());
        Self::ALL.into_iter().find(|shell| login.ends_with(shell.name())).ok_or_else(|| {
            Error::usage("SHELL does not name bash, zsh or fish")
                .hint("choose one of them with --shell")
        })
    }

    pub fn completions(self) -> &'static str {
        match self {
            Self::Bash => include_str!("../../hooks/shell/completions.bash"),
            Self::Zsh => include_str!("../../hooks/shell/completions.zsh"),
            Self::Fish => include_str!("../../hooks/shell/completions.fish"),
        }
    }

    fn alias(self) -> String {
        match self {
            Self::Fish => include_str!("../../hooks/shell/alias.fish").to_owned(),
            _ => include_str!("../../hooks/shell/alias.sh").replace("@SHELL@", self.name()),
        }
    }

    fn start_up_file(self, home: &Path) -> PathBuf {
        let folder = |name, usual: PathBuf| variable(name).map_or(usual, PathBuf::from);
        match self {
            Self::Bash => home.join(".bashrc"),
            Self::Zsh => folder("ZDOTDIR", home.into()).join(".zshrc"),
            Self::Fish => folder("XDG_CONFIG_HOME", home.join(".config")).join("fish/config.fish"),
        }
    }
}

pub(super) fn plan(chosen: Option<Shell>, direction: Direction) -> Result<Planned> {
    let home = std::env::home_dir().ok_or_else(Error::no_home)?;
    let has_it =
        |shell: &Shell| content(&shell.start_up_file(&home)).is_ok_and(|text| block::is_in(&text));
    let shells = match (chosen, direction) {
        (Some(shell), _) => vec![shell],
        (None, Direction::Install) => vec![Shell::of_the_user()?],
        (None, Direction::Uninstall) => Shell::ALL.into_iter().filter(has_it).collect(),
    };
    let edit = |shell: &Shell| {
        Edit::plan(&shell.start_up_file(&home), "alias", block::rewrite(shell.alias(), direction))
    };
    let location = shells.first().map_or(home.clone(), |shell| shell.start_up_file(&home));
    let theirs =
        content(&location).ok().and_then(|text| block::take_out(&text).ok()).unwrap_or_default();
    let defines_it = |line: &str| {
        ["alias claude=", "alias claude ", "function claude", "claude()"]
            .iter()
            .any(|start| line.trim_start().starts_with(start))
    };
    let warning = String::from_utf8_lossy(&theirs).lines().any(defines_it).then(|| {
        format!("{} defines `claude` already, and ours overrides it; to keep your flags, define yours after ours as `git pcc start -- FLAGS`", location.display())
    });
    Ok(Planned { warning, location, edits: shells.iter().map(edit).collect::<Result<_>>()? })
}
