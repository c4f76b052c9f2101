//! How the dashboard treats the terminal.

use rustix::process::{Pid, Signal, kill_process};

use super::Dashboard;
use crate::support::{Terminal, World, eventually};

#[test]
fn what_it_cannot_do_is_refused_with_a_next_step() {
    let mut world = World::new();
    world.pcc(&["dashboard"]).refuses("needs a terminal").says("git pcc status");
    world.pcc(&["dashboard", "--json"]).refuses("no JSON form");
    world.pcc(&["dashboard", "--notify"]).refuses("desktop notifications need");
    world.set("PCC_DASHBOARD_BELL", "loud");
    world.pcc(&["dashboard"]).refuses("expected true or false");
}

#[test]
fn each_signal_gives_the_terminal_back_even_from_a_shell() {
    let world = World::new();
    let signals = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT].map(|it| (it, false));
    for (signal, from_a_shell) in signals.into_iter().chain([(Signal::TERM, true)]) {
        let mut screen = Dashboard::open(&world, &[]);
        assert!(screen.0.screen().alternate_screen());
        if from_a_shell {
            screen.press("s", "A shell in");
            screen.press("echo $((6 * 7))up\r", "42up");
        }
        kill_process(Pid::from_child(&screen.0.child), signal).unwrap();
        screen.assert_gone(128 + signal.as_raw());
    }
}

#[test]
fn it_can_be_suspended_and_then_continued_or_killed() {
    let world = World::new();
    or_leave_out!(world.add_programs(&["bash"]));
    let mut screen = Dashboard(Terminal::run(world.command("bash").arg("--norc"), 24, 80));
    screen.press("git pcc dashboard\r", "▸main");
    screen.press("\x1a", "Stopped");
    assert!(!screen.0.screen().alternate_screen());
    screen.press("fg\r", "▸main");
    screen.press("?", "choose a pane");
    screen.press("\x1a", "Stopped");
    screen.press(
        "kill %1; while kill -0 %1; do read -t 0.1; done 2>&-; echo $((6 * 7))gone\r",
        "42gone",
    );
    screen.0.press("exit 0\r");
    screen.assert_gone(0);
}

#[test]
fn it_fits_each_new_size_and_its_keys_move_about() {
    let world = World::new();
    world.session("long", "seq 100 > numbers");
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("long");
    screen.press("\t", "+100 -0 in 1 file");
    screen.press("\x1b[6~", "+25");
    screen.press("\x1b[F", "+99");
    screen.press("\r", "Esc back");
    screen.press("\x1b", "▸long");
    screen.0.resize(40, 140);
    screen.wait_until("the help has moved", |lines| lines[39].contains("Enter zoom"));
    screen.0.resize(6, 30);
    screen.wait_for("The dashboard needs 40");
    screen.0.resize(24, 80);
    screen.wait_until("the help is back", |lines| lines[23].ends_with("d remove ? help"));
    screen.0.press("\x03");
    screen.assert_gone(0);
}

#[test]
fn no_color_leaves_only_plain_and_bold_and_reversed_text() {
    let mut world = World::new();
    world.session("feature", "echo work > work.txt");
    let has_colour = |world: &World| {
        let mut screen = Dashboard::open(world, &[]);
        screen.select("feature");
        screen.press("2", "+work");
        eventually("the selection stands out", || screen.0.screen().cell(3, 1).unwrap().inverse());
        let shown = screen.0.screen();
        screen.quit();
        let mut cells = (0..24 * 80).map(|at| shown.cell(at / 80, at % 80).unwrap());
        cells.any(|it| [it.fgcolor(), it.bgcolor()] != [vt100::Color::Default; 2])
    };
    assert!(has_colour(&world));
    world.set("NO_COLOR", "1");
    assert!(!has_colour(&world));
}
