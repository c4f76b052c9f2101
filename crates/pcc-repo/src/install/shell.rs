//! Plans the block in a shell's startup file, which defines the `claude` alias, `pcd` and completions.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::process::env_var;

use super::edit::{Edit, read_bounded};
use super::{Direction, PartPlan, block};

/// A shell that git-pcc can set up.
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

    /// Returns the user's login shell, as `SHELL` names it.
    pub fn login_shell() -> Result<Self> {
        let login = PathBuf::from(env_var("SHELL").unwrap_or_default());
        Self::ALL.into_iter().find(|shell| login.ends_with(shell.name())).ok_or_else(|| {
            Error::usage("SHELL does not name bash, zsh or fish")
                .hint("choose one of them with --shell")
        })
    }

    /// Returns the completion script for this shell.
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

    fn startup_file(self, home: &Path) -> PathBuf {
        let folder = |name, usual: PathBuf| env_var(name).map_or(usual, PathBuf::from);
        match self {
            Self::Bash => home.join(".bashrc"),
            Self::Zsh => folder("ZDOTDIR", home.into()).join(".zshrc"),
            Self::Fish => folder("XDG_CONFIG_HOME", home.join(".config")).join("fish/config.fish"),
        }
    }
}

/// Plans the change to the chosen shell's file. If no shell is chosen, installing changes the login shell's file,
/// and uninstalling changes every file that has the block.
pub(super) fn plan(chosen: Option<Shell>, direction: Direction) -> Result<PartPlan> {
    let home = std::env::home_dir().ok_or_else(Error::no_home)?;
    let has_block = |shell: &Shell| {
        read_bounded(&shell.startup_file(&home)).is_ok_and(|text| block::is_present(&text))
    };
    let shells = match (chosen, direction) {
        (Some(shell), _) => vec![shell],
        (None, Direction::Install) => vec![Shell::login_shell()?],
        (None, Direction::Uninstall) => Shell::ALL.into_iter().filter(has_block).collect(),
    };

    let mut edits = Vec::new();
    for shell in &shells {
        let rewrite = block::append_or_remove(shell.alias(), direction);
        edits.push(Edit::plan(&shell.startup_file(&home), "alias", rewrite)?);
    }

    let location = shells.first().map_or(home.clone(), |shell| shell.startup_file(&home));
    let mut warning = None;
    if user_defines_claude(&location) {
        warning = Some(format!(
            "{} defines `claude` already, and ours overrides it; to keep your flags, define yours after ours as `git pcc start -- FLAGS`",
            location.display()
        ));
    }
    Ok(PartPlan { location, edits, warning })
}

/// Whether a startup file defines an alias or a function named `claude` outside our block.
fn user_defines_claude(startup_file: &Path) -> bool {
    const DEFINITIONS: [&str; 4] =
        ["alias claude=", "alias claude ", "function claude", "claude()"];
    let Ok(text) = read_bounded(startup_file) else { return false };
    let Ok(users_text) = block::remove(&text) else { return false };
    String::from_utf8_lossy(&users_text)
        .lines()
        .any(|line| DEFINITIONS.iter().any(|start| line.trim_start().starts_with(start)))
}
