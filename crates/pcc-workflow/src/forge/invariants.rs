//! Asserts what must hold of a job's log, whatever the job has printed. A fuzz target calls this.

use pcc_core::invariants::split_into_chunks;
use pcc_core::redact::Redactor;
use pcc_core::terminal::is_unsafe;
use pcc_repo::forge::address::ForgeKind;

use super::log_tail::LogTail;

const TOKEN: &str = "made-up-token-1234";

/// Checks that the end of a log is plain text without the token, and is the same however the log arrives.
pub fn check_job_log(input: &[u8]) {
    let redactor = Redactor::new([("TOKEN", TOKEN)]);
    for kind in [ForgeKind::GitHub, ForgeKind::GitLab] {
        let tail_of = |chunks: &mut dyn Iterator<Item = &[u8]>| {
            let mut tail = LogTail::new(kind, &redactor);
            for chunk in chunks {
                tail.push(chunk);
            }
            tail.finish()
        };
        let tail = tail_of(&mut [input].into_iter());
        assert_eq!(tail_of(&mut split_into_chunks(input)), tail);
        assert!(!tail.contains(TOKEN));
        assert!(!tail.replace(['\n', '\t'], "").contains(is_unsafe));
    }
}
