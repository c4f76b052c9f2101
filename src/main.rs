//! The `git-pcc` program, which git runs for `git pcc`.

fn main() -> std::process::ExitCode {
    git_pcc::main()
}
