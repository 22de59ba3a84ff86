//! The `rowhash` command.

mod cli;

/// Every step allocates and frees vectors on every thread, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // On the main thread's own stack, every request would map a larger one.
    stacker::grow(rowhash::Database::STACK_BYTES, cli::run)
}
