//! Spaces out refreshes by what they cost, so that a large repository makes them rarer rather than the machine busy.

use std::time::Duration;

const SHORTEST_QUIET_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_BUSY_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Throttle {
    /// The processor time of the last two refreshes. The lesser counts, since the first refresh and one that
    /// coincides with an action seem more costly than they are.
    costs: [Duration; 2],
}

impl Throttle {
    pub fn measure<T>(&mut self, refresh: impl FnOnce() -> T) -> T {
        let before = processor_time();
        let result = refresh();
        self.costs = [self.costs[1], processor_time().saturating_sub(before)];
        result
    }

    fn cost(&self) -> Duration {
        self.costs[0].min(self.costs[1])
    }

    /// Returns the pause while things are known to change, which limits refreshes to a tenth of one core.
    pub fn busy_pause(&self) -> Duration {
        (self.cost() * 10).min(LONGEST_BUSY_PAUSE)
    }

    /// Returns the pause while nothing is known to change, which limits refreshes to two thirds of a percent.
    pub fn quiet_pause(&self) -> Duration {
        (self.cost() * 150).max(SHORTEST_QUIET_PAUSE)
    }
}

/// Returns the processor time of this process, and of the children that it has waited for.
fn processor_time() -> Duration {
    let times_of = |whose| {
        // SAFETY: all zeros is a valid `rusage`, which the call only fills in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(whose, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
            .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
    };
    [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].into_iter().flat_map(times_of).sum()
}
