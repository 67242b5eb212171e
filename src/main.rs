//! The `simgoal` command.

fn main() -> std::process::ExitCode {
    simgoal::cli::main()
}
