//! Gives a sandbox's repository a merge driver, which asks the host for the structural merge.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pcc_core::error::Result;
use pcc_core::{config, lossy_path};
use pcc_git::private::quote_config_value;
use pcc_merge::ConflictStyle;
use pcc_merge::syntax::file_kinds;
use pcc_repo::install::attribute_line;
use pcc_repo::merging::text::conflict_style;
use pcc_sandbox::Channel;

use crate::prepare::Prepared;
use crate::run::Run;

/// The file in the git directory that names the driver for each kind of file. It is given to git as the user's own
/// attributes file, so every `.gitattributes` overrides it.
const ATTRIBUTES: &str = "pcc-attributes";
const MAX_CONFIG_BYTES: u64 = 16 << 20;

/// The rest of the driver's command, after the guest and its port. `guest/merge.rs` explains the statuses.
const ARGUMENTS_AND_FALLBACK: &str = "%O %A %B %P %L \"$(git config merge.conflictStyle)\" %S %X %Y; \
    case $? in 0) exit 0;; 3) exit 1;; esac; \
    git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1";

impl Run {
    /// Makes the seeded repository merge as the host does: with the user's conflict style, and by structure.
    pub(super) async fn configure_merges(
        &self,
        channel: &Channel,
        prepared: &Prepared,
    ) -> Result<()> {
        if !prepared.request.keeps_its_work() {
            return Ok(());
        }
        let mut sections = String::new();
        if let Some(style) = self.conflict_style_in_sandbox(channel).await? {
            sections += &format!("[merge]\nconflictStyle = {style}\n");
        }
        if let Some(port) = prepared.gateway.merge_port {
            self.write_merge_attributes(channel, prepared).await?;
            let guest = lossy_path(&self.layout.guest);
            let guest = shlex::try_quote(&guest).unwrap_or_default().replace('%', "%%");
            sections += &format!(
                "[merge \"pcc\"]\nname = git-pcc\ndriver = {}\n[core]\nattributesFile = {}\n",
                quote_config_value(&format!("{guest} merge {port} {ARGUMENTS_AND_FALLBACK}")),
                quote_config_value(&lossy_path(&self.layout.git_dir.join(ATTRIBUTES)))
            );
        }

        let file = self.layout.git_dir.join("config");
        let mut config = Vec::new();
        channel.read_file(&file, &mut config, MAX_CONFIG_BYTES).await?;
        config.extend(sections.as_bytes());
        channel.write_file(&file, &config[..]).await
    }

    /// Returns the user's `merge.conflictStyle`, or the nearest one that the sandbox's git knows.
    async fn conflict_style_in_sandbox(&self, channel: &Channel) -> Result<Option<&'static str>> {
        let try_zdiff3 =
            ["merge-file", "--zdiff3", "--stdout", "/dev/null", "/dev/null", "/dev/null"];
        Ok(match conflict_style(&self.project.repo) {
            ConflictStyle::Merge => None,
            ConflictStyle::ZealousDiff3
                if self.repos[0].git(channel).succeeds(&try_zdiff3).await? =>
            {
                Some("zdiff3")
            }
            ConflictStyle::Diff3 | ConflictStyle::ZealousDiff3 => Some("diff3"),
        })
    }

    async fn write_merge_attributes(&self, channel: &Channel, prepared: &Prepared) -> Result<()> {
        let git_dir = &self.layout.git_dir;
        if self.project.settings.value(None, config::MERGE_STRUCTURAL)? {
            let lines = pcc_git::lines(file_kinds::patterns().into_iter().map(attribute_line));
            channel.write_file(&git_dir.join(ATTRIBUTES), lines.as_bytes()).await?;
        }

        // A resolution applies whatever `.gitattributes` says of its file, and lock files are often marked as binary.
        let resolved = prepared.request.repair.iter().flat_map(|repair| &repair.resolved_files);
        let lines: Vec<u8> = resolved.flat_map(|(path, _)| line_for_one_file(path)).collect();
        if !lines.is_empty() {
            channel.write_file(&git_dir.join("info/attributes"), &lines[..]).await?;
        }
        Ok(())
    }
}

/// Returns the line of attributes that names the driver for exactly this path.
fn line_for_one_file(path: &Path) -> Vec<u8> {
    // The pattern is escaped once as a glob, and once more as a quoted string.
    let escape = |byte: &u8| match byte {
        b'*' | b'?' | b'[' => vec![b'\\', b'\\', *byte],
        b'\\' => br"\\\\".to_vec(),
        b'"' => br#"\""#.to_vec(),
        b'\n' => br"\n".to_vec(),
        _ => vec![*byte],
    };
    let pattern: Vec<u8> = path.as_os_str().as_bytes().iter().flat_map(escape).collect();
    [&b"\"/"[..], &pattern, b"\" merge=pcc\n"].concat()
}
