//! A tour of the commands of the backlog.

use crate::backlog::{scripted_world, task_file};
use crate::compatibility::tour::Tour;

#[test]
fn commands() {
    let world = or_leave_out!(scripted_world());
    let mut tour = Tour::default();
    let mut call = |status, line: &str| tour.call(&world, status, line);
    world.commit(".gitignore", "*.log\n");
    let file = task_file(
        &world,
        &[
            "touch a kept.log (name: lands) (touches: a)",
            "touch bad (name: fails)",
            "true (name: idle)",
            "touch b (name: waits) (after: fails)",
        ],
    );
    call(0, "plan 'echo - One; echo' -o ../plan.md");
    call(0, "task add 'touch c' --name dropped");
    call(0, "task add 'touch d' --name stopped");
    call(0, "task pause dropped");
    call(0, "task resume dropped");
    call(0, "task cancel dropped");
    call(0, "task retry dropped");
    call(0, "remove dropped");
    call(0, "stop stopped");
    call(1, &format!("work {file} --check false"));
    call(1, "work --check '! [ -e bad ]' --retries 0");
    call(1, "work --land");
    for line in ["task list", "task show fails", "task report", "status"] {
        call(0, line);
    }
    tour.check("backlog");
}
