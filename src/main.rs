//! The `simgoal` command.

#[global_allocator]
static ALLOCATOR: simgoal::cli::ExitWhenFull = simgoal::cli::ExitWhenFull;

fn main() -> std::process::ExitCode {
    simgoal::cli::main()
}
