//! Reads the review that the user has asked for, and records that as a look. No background refresh may call this.

use std::path::Path;

use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_repo::views::overview;
use pcc_repo::views::review::{Review, Reviews};
use pcc_workflow::review;

use super::Wanted;

pub struct Loaded {
    pub name: SessionName,
    pub review: Review,
}

/// Returns `None` if the next review is wanted, and no other work waits for one.
pub fn load(dir: &Path, wanted: &Wanted) -> Result<Option<Box<Loaded>>> {
    let project = Project::open(dir)?;
    let review = overview::while_watching(&project, || match wanted {
        Wanted::Named(name) => review::show(&project, name.as_str()).map(Some),
        Wanted::Next { opened } => show_next(&project, opened),
    })?;
    let Some(review) = review else { return Ok(None) };
    Ok(Some(Box::new(Loaded { name: SessionName::parse(&review.name)?, review })))
}

/// After the last one, the round begins again with the review that was opened longest ago.
fn show_next(project: &Project, opened: &[SessionName]) -> Result<Option<Review>> {
    let reviews = Reviews::load(project)?;
    let mut waiting = reviews.waiting()?;
    waiting.retain(|review| opened.last().is_none_or(|open| open.as_str() != review.name));
    waiting.sort_by_key(|review| opened.iter().position(|name| name.as_str() == review.name));

    let Some(next) = waiting.into_iter().next() else { return Ok(None) };
    review::record_look(project, &reviews, &next)?;
    Ok(Some(next))
}
