//! A tour of the commands that review and steer.

use crate::compatibility::tour::Tour;
use crate::review::listening_world;

#[test]
fn commands() {
    let world = or_leave_out!(listening_world());
    let mut tour = Tour::default();
    let mut call = |status, line: &str| tour.call(&world, status, line);
    call(0, "task add 'touch .envrc; echo Done. # reviewer: echo Why' --name job");
    call(0, "task add 'echo Which?' --name asks");
    call(0, "send job Hello");
    call(1, "work --review --reviewer --check true");
    for line in ["review", "review job", "answer asks This", "review job --request-changes No"] {
        call(0, line);
    }
    call(1, "work");
    for line in ["review job", "review job --approve"] {
        call(0, line);
    }
    tour.check("review");
}
