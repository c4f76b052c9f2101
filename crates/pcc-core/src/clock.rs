//! The source of the current time. Code that stores or compares times is given a clock, so that a test can set it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

/// The system's clock, or one that moves only when it is told to. Clones of a manual clock move together.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    Manual(Arc<Mutex<Timestamp>>),
}

impl Clock {
    /// A clock that shows `time` until [`Self::advance`] is called.
    pub fn stopped_at(time: Timestamp) -> Self {
        Self::Manual(Arc::new(Mutex::new(time)))
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Manual(time) => *time.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Moves a manual clock forward.
    ///
    /// # Panics
    /// If this is the system's clock.
    pub fn advance(&self, by: Duration) {
        let Self::Manual(time) = self else { panic!("the system's clock cannot be moved") };
        *time.lock().unwrap_or_else(PoisonError::into_inner) += by;
    }
}
