//! Asks the user about one hunk after another.

use pcc_repo::integration::conflicts::{Choice, File, Hunk, Report};

use super::show::{self, Detail};
use crate::cli::output::{BOLD, ask, eprint, paint};

/// Returns a chooser that shows each hunk with its suggestions, and reads the answer from stdin.
pub fn ask_at_terminal() -> impl FnMut(&Report, &File, &Hunk) -> Choice {
    let mut last_heading = String::new();
    move |report, file, hunk| {
        let heading = show::heading(report);
        if heading != last_heading {
            eprint(&heading);
            last_heading = heading;
        }
        eprint(&show::hunk(report, file, hunk, Detail::Whole, |rank, _| format!("[{}]", rank + 1)));
        let count = hunk.suggestions.len();
        loop {
            let take = if count == 0 { String::new() } else { format!("Take 1-{count}, ") };
            let question =
                paint(BOLD, format!("{take}s to skip, q to keep what is chosen and quit: "));
            let Some(answer) = ask(&question) else { return Choice::Quit };
            match (&*answer, answer.parse::<usize>()) {
                ("s", _) => return Choice::Skip,
                ("q", _) => return Choice::Quit,
                (_, Ok(number)) if (1..=count).contains(&number) => {
                    return Choice::Take(number - 1);
                }
                _ => {}
            }
        }
    }
}
