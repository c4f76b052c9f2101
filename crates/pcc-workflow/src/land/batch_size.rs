//! Chooses how many sessions one check covers, from how often sessions have failed so far. It only computes.
//!
//! A check tells the most when it is as likely to fail as to pass. So a batch is as long as gives even odds, and one
//! that has failed is split where its first bad session is as likely to come before as after.

/// The estimate starts as if 0.3 of 10 sessions had failed, since most have passed a check of their own.
const ASSUMED_BAD: f64 = 0.3;
const ASSUMED_JUDGED: f64 = 10.0;

/// How many sessions have passed and failed their checks in one landing.
#[derive(Default)]
pub struct FailureRate {
    pub good: usize,
    pub bad: usize,
}

impl FailureRate {
    /// Returns the estimated probability that this many sessions are all good.
    pub fn chance_that_all_pass(&self, sessions: usize) -> f64 {
        let judged = (self.good + self.bad) as f64 + ASSUMED_JUDGED;
        (1.0 - (self.bad as f64 + ASSUMED_BAD) / judged).powf(sessions as f64)
    }

    /// Returns how many sessions pass together with this probability.
    fn sessions_for_chance(&self, chance: f64) -> usize {
        (chance.ln() / self.chance_that_all_pass(1).ln()).round() as usize
    }

    /// Returns how many of the waiting sessions to check next. Until one has failed, that is all of them.
    pub fn batch_size(&self, waiting: usize) -> usize {
        let size = self.sessions_for_chance(0.5).max(1);
        // A small remainder is not worth a check of its own.
        if self.bad == 0 || waiting <= size + size / 2 { waiting } else { size }
    }

    /// Returns the lengths of the prefixes to check at once, shortest first, of a batch of two or more that has failed.
    pub fn split(&self, length: usize, checks: usize) -> Vec<usize> {
        let chance_of_failure = 1.0 - self.chance_that_all_pass(length);
        let prefix_at = |part: usize| {
            let share = part as f64 / (checks + 1) as f64;
            self.sessions_for_chance(1.0 - share * chance_of_failure).clamp(1, length - 1)
        };
        let mut lengths: Vec<_> = (1..=checks).map(prefix_at).collect();
        lengths.dedup();
        lengths
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the checks by which the bad sessions of a queue are found, without those that confirm a failure.
    fn count_checks(mut is_bad: &[bool]) -> usize {
        let mut rate = FailureRate::default();
        let mut checks = 0;
        let mut failed_length = None;
        while !is_bad.is_empty() {
            if failed_length == Some(1) {
                rate.bad += 1;
                is_bad = &is_bad[1..];
                failed_length = None;
                continue;
            }
            let length = match failed_length {
                Some(failed) => rate.split(failed, 1)[0],
                None => rate.batch_size(is_bad.len()),
            };
            checks += 1;
            if is_bad[..length].contains(&true) {
                failed_length = Some(length);
            } else {
                rate.good += length;
                is_bad = &is_bad[length..];
                failed_length = failed_length.map(|failed| failed - length);
            }
        }
        checks
    }

    #[test]
    fn sound_sessions_take_one_check() {
        assert_eq!(count_checks(&[false; 500]), 1);
    }

    #[test]
    fn any_two_bad_sessions_of_fifty_are_found_in_sixteen_checks() {
        for first in 0..50 {
            for second in 0..first {
                let is_bad: Vec<_> = (0..50).map(|at| at == first || at == second).collect();
                assert!(count_checks(&is_bad) <= 16, "at {first} and {second}");
            }
        }
    }

    #[test]
    fn the_mean_is_near_that_of_the_best_splitting() {
        // These are the means for 50 sessions of the best way to check prefixes, given the true failure rate.
        for (failure_rate, best) in [(0.02, 7.3), (0.05, 14.6), (0.10, 23.7), (0.40, 50.0)] {
            let mut random = fastrand::Rng::with_seed(1);
            let trial = |_| count_checks(&[(); 50].map(|()| random.f64() < failure_rate));
            let mean = (0..1000).map(trial).sum::<usize>() as f64 / 1000.0;
            assert!(mean <= 1.2 * best, "{mean} checks at a rate of {failure_rate}");
        }
    }

    #[test]
    fn several_slots_split_a_batch_into_more_parts() {
        assert_eq!(FailureRate { good: 1000, bad: 0 }.split(20, 4), [4, 8, 12, 16]);
        assert_eq!(FailureRate::default().split(2, 4), [1]);
    }
}
