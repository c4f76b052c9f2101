//! Spaces out looks by what they cost, so that a large repository makes them rarer rather than the machine busy.

use std::time::Duration;

const SHORTEST_QUIET_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_BUSY_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pace {
    /// The processor time of the last two. The lesser counts, since the first look and one that
    /// coincides with an action seem dearer than they are.
    costs: [Duration; 2],
}

impl Pace {
    pub fn measure<T>(&mut self, look: impl FnOnce() -> T) -> T {
        let before = processor_time();
        let result = look();
        self.costs = [self.costs[1], processor_time().saturating_sub(before)];
        result
    }

    fn cost(&self) -> Duration {
        self.costs[0].min(self.costs[1])
    }

    /// While things are known to change: a tenth of one core.
    pub fn busy_pause(&self) -> Duration {
        (self.cost() * 10).min(LONGEST_BUSY_PAUSE)
    }

    /// While nothing is: two thirds of a percent.
    pub fn quiet_pause(&self) -> Duration {
        (self.cost() * 150).max(SHORTEST_QUIET_PAUSE)
    }
}

/// Of this process, and of the children that it has waited for.
fn processor_time() -> Duration {
    let of = |whose| {
        // SAFETY: all zeros is a valid `rusage`, which the call only fills in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(whose, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
            .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
    };
    [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].into_iter().flat_map(of).sum()
}
