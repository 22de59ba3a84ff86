//! An async runtime that any thread may be the last to let go of, its own included.

use rowhash_core::{Code, Error, Result};
use rowhash_engine::Database;
use tokio::runtime::{Builder, Handle};

pub struct Runtime {
    handle: Handle,
    owned: Option<tokio::runtime::Runtime>,
}

impl Runtime {
    pub fn new(name: &str, threads: usize) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder
            .worker_threads(threads)
            .thread_name(name)
            .thread_stack_size(Database::STACK_BYTES)
            .enable_all();
        let runtime = builder
            .build()
            .map_err(|cause| Error::new(Code::Limit, format!("cannot start threads: {cause}")))?;
        Ok(Self { handle: runtime.handle().clone(), owned: Some(runtime) })
    }
}

impl std::ops::Deref for Runtime {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.owned.take() {
            runtime.shutdown_background();
        }
    }
}
