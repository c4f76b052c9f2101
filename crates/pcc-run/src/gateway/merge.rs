//! Merges files for the merge driver in a sandbox. `guest/merge.rs` in `pcc-sandbox` describes what the two send.
//!
//! The sandbox sends texts, and a path that only chooses the rules for them. Nothing that it sends is stored, or names
//! a file of the host's. Where no answer is given, the sandbox's own git merges the file by lines.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::on_its_own_thread;
use pcc_core::terminal::{escape_line, excerpt};
use pcc_core::{Oid, is_safe_relative_path, lossy_path};
use pcc_git::path_from_bytes;
use pcc_merge::{Allowed, MAX_BYTES, Markers};
use pcc_repo::merging::rules::merge_rules;
use pcc_repo::merging::text::{Outcome, TextMerge, parse_conflict_style};
use pcc_repo::project::Project;
use pcc_sandbox::Stream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

/// The most bytes of a path, a label or another short field.
const MAX_DETAIL_BYTES: usize = 64 << 10;
/// The most bytes of each version of a file that has a resolution already.
const MAX_RESOLVED_BYTES: usize = 32 << 20;
// These three limits bound the size of a result that consists of nothing but conflicts, and the line merge's time.
const MAX_LINES: usize = 200_000;
const MAX_MARKER_SIZE: usize = 64;
const MAX_LABEL_CHARS: usize = 120;
/// How long a request or an answer may take to cross the channel.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30);

/// Limits how many merges run at once, for all the runs of this process.
static RUNNING_MERGES: Semaphore = Semaphore::const_new(2);

/// The merges of one sandbox.
pub struct MergeService {
    project: Arc<Project>,
    /// The commit that the run starts from, and then its target's.
    given_commits: Vec<Oid>,
    /// The blobs that take the place of a merge of the session's version of these paths with another.
    resolved_files: Vec<(PathBuf, Oid)>,
    /// A sandbox has one request in the host's memory at a time.
    turn: Arc<Mutex<()>>,
}

struct MergeRequest {
    path: PathBuf,
    markers: Markers,
    /// The base, ours and theirs.
    texts: [Vec<u8>; 3],
}

struct Answer {
    is_clean: bool,
    /// What was done beyond a line merge, if anything.
    note: Option<&'static str>,
    text: Vec<u8>,
}

impl MergeService {
    pub fn new(
        project: Arc<Project>,
        given_commits: Vec<Oid>,
        resolved_files: Vec<(PathBuf, Oid)>,
    ) -> Arc<Self> {
        Arc::new(Self { project, given_commits, resolved_files, turn: Arc::default() })
    }

    /// Answers one connection of the driver.
    pub async fn serve(self: Arc<Self>, mut stream: Stream) -> Result<()> {
        let _turn = self.turn.clone().lock_owned().await;
        let request = timeout(TRANSFER_TIMEOUT, self.read_request(&mut stream))
            .await
            .context("the request did not end")??;
        let path = escape_line(&lossy_path(&request.path));

        // The permit goes with the thread, which runs to its end even if the sandbox hangs up.
        let permit = RUNNING_MERGES.acquire().await.context("no merge can start")?;
        let answer = on_its_own_thread(async move || {
            let _permit = permit;
            self.merge(&request)
        })
        .await??;

        let outcome = if answer.is_clean { "clean" } else { "conflict" };
        let note = answer.note.map(|note| format!("git-pcc: {path}: {note}\n")).unwrap_or_default();
        let send = async {
            for field in [outcome.as_bytes(), note.as_bytes(), &answer.text] {
                stream.write_u32(field.len() as u32).await?;
                stream.write_all(field).await?;
            }
            stream.shutdown().await
        };
        let sent = timeout(TRANSFER_TIMEOUT, send).await.context("the answer was not read")?;
        sent.context("cannot send the answer")
    }

    async fn read_request(&self, input: &mut (impl AsyncRead + Unpin)) -> Result<MergeRequest> {
        let path = path_from_bytes(&read_field(input, MAX_DETAIL_BYTES).await?);
        if !is_safe_relative_path(&path) {
            return Err(Error::usage("the path is not one of a repository"));
        }
        let size = read_text(input).await?.parse().unwrap_or(0);
        if !(1..=MAX_MARKER_SIZE).contains(&size) {
            return Err(Error::usage("the size of the markers is out of range"));
        }
        let style = parse_conflict_style(Some(&read_text(input).await?));

        let mut labels = ["base", "ours", "theirs"].map(str::to_owned);
        for label in &mut labels {
            let given = read_text(input).await?;
            // Git before 2.44 passes the placeholders on as they are.
            if !["%S", "%X", "%Y"].contains(&given.as_str()) {
                *label = excerpt(&given, MAX_LABEL_CHARS);
            }
        }

        let limit =
            if self.resolution_of(&path).is_some() { MAX_RESOLVED_BYTES } else { MAX_BYTES };
        let mut texts: [Vec<u8>; 3] = Default::default();
        for text in &mut texts {
            *text = read_field(input, limit).await?;
        }
        Ok(MergeRequest { path, markers: Markers { style, size, labels }, texts })
    }

    fn merge(&self, request: &MergeRequest) -> Result<Answer> {
        let MergeRequest { path, markers, texts } = request;
        if let Some(blob) = self.resolution_of(path)
            && self.is_session_a_side_of(request)?
        {
            let text = self.project.repo.read_blob(blob)?;
            return Ok(Answer {
                is_clean: true,
                note: Some("took the resolution that was made for it"),
                text,
            });
        }

        let is_too_large = |text: &Vec<u8>| {
            text.len() > MAX_BYTES || memchr::memchr_iter(b'\n', text).count() > MAX_LINES
        };
        if texts.iter().any(is_too_large) {
            return Err(Error::usage("the file is too large"));
        }
        let merge = TextMerge {
            path,
            texts: texts.each_ref().map(Vec::as_slice),
            markers: markers.clone(),
            allowed: Allowed::Safe,
        };
        let mut merged = merge.merge_lines();
        if merged.outcome == Outcome::Conflicted && self.allows_structural_merge(path)? {
            merged = merge.resolve_conflicts(merged.text);
        }
        let (is_clean, note) = match merged.outcome {
            Outcome::Clean => (true, None),
            Outcome::Resolved => (true, Some("resolved its conflicts")),
            Outcome::Narrowed => (false, Some("resolved part of its conflicts")),
            Outcome::Conflicted => (false, None),
            Outcome::Binary => (false, Some("it is binary, so ours is kept as it is")),
        };
        Ok(Answer { is_clean, note, text: merged.text })
    }

    fn resolution_of(&self, path: &Path) -> Option<&Oid> {
        self.resolved_files.iter().find(|(resolved, _)| resolved == path).map(|(_, blob)| blob)
    }

    /// Whether one side is a version from the session's commits. A resolution does not have the agent's later edits.
    fn is_session_a_side_of(&self, request: &MergeRequest) -> Result<bool> {
        let repo = &self.project.repo;
        let [start, target @ ..] = &self.given_commits[..] else { return Ok(false) };
        let sides = &request.texts[1..];
        Ok(repo.commits_in_range(start, target)?.iter().any(|commit| {
            repo.file_at(&commit.id, &request.path).is_some_and(|text| sides.contains(&text))
        }))
    }

    /// Whether the settings, and the attributes that only the host has, allow more than a line merge of a path.
    fn allows_structural_merge(&self, path: &Path) -> Result<bool> {
        let repo = &self.project.repo;
        // Git reads the attributes of each folder in a path, so a folder that the host does not know is left out.
        let is_known = self.given_commits.iter().any(|commit| repo.file_at(commit, path).is_some());
        let path = if is_known { path } else { Path::new(path.file_name().unwrap_or_default()) };
        let all_rules = merge_rules(&self.project, repo, None, &[path])?;
        Ok(all_rules.iter().all(|rules| !rules.is_line_merge_only && !rules.has_custom_driver))
    }
}

async fn read_field(input: &mut (impl AsyncRead + Unpin), limit: usize) -> Result<Vec<u8>> {
    let length = input.read_u32().await.context("the request was cut short")? as usize;
    if length > limit {
        return Err(Error::usage("a field of the request is too large"));
    }
    let mut content = vec![0; length];
    input.read_exact(&mut content).await.context("the request was cut short")?;
    Ok(content)
}

async fn read_text(input: &mut (impl AsyncRead + Unpin)) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_field(input, MAX_DETAIL_BYTES).await?).into_owned())
}
