//! Why the merge kept a conflict, in words that can follow "because".

use pcc_core::units;

use crate::{Declined, Fault, Limit, MAX_BYTES, MAX_DEPTH, MAX_TIME, MAX_TOKENS};

impl Declined {
    pub fn reason(&self) -> Option<String> {
        Some(match self {
            Self::NothingGained => return None,
            Self::Limit(Limit::Size) => {
                let most = units::size(MAX_BYTES as u64);
                format!("it is larger than {most}, or has more than {MAX_TOKENS} words and signs")
            }
            Self::Limit(Limit::Depth) => {
                format!("its changes are nested more than {MAX_DEPTH} deep")
            }
            Self::Limit(Limit::Time) => {
                format!("merging it took more than {}", units::duration(MAX_TIME))
            }
            Self::Limit(Limit::Panic) => "of a bug in git-pcc".to_owned(),
            Self::Fault(fault) => fault.reason(),
            Self::ToRegenerate(command) => {
                format!("it is a lock file to regenerate: take either side, then run `{command}`")
            }
            Self::TurnedOff => "the structural merge is turned off for it".to_owned(),
        })
    }
}

impl Fault {
    pub fn reason(&self) -> String {
        match self {
            Self::ParsesWorse => "the merged text would not parse".to_owned(),
            Self::ChangeLost(word) => format!("the merged text would lose a change to `{word}`"),
            Self::DeletedIsBack(word) => format!("the merged text would bring back `{word}`"),
            Self::Doubled(name) => {
                format!("the merged text would have `{name}` twice, or out of sequence")
            }
            Self::Undefined(name) => {
                format!("one side removed or changed `{name}`, and the other uses it as it was")
            }
            Self::Unused(name) => format!("the merged text would import `{name}` and not use it"),
            Self::SlidUnder(release) => {
                format!(
                    "the merged text would have a new entry under release {release}, which lacks that change"
                )
            }
        }
    }
}
