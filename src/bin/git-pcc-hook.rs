//! The `git-pcc-hook` program, which does what `git-pcc hook claude` does.
//!
//! Claude Code waits for a hook before and after each tool call, and most of that time goes to loading the program.
//! This one is quicker to load, because the linker leaves out all that a hook does not use.

fn main() {
    git_pcc::claude_hook();
}
