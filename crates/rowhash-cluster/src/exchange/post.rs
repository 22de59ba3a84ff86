//! What the legs of one query have in common on one node, since its spools outlive a stage.
//!
//! Invariant: the share is stopped and let go as soon as the query fails or ends, however long the library
//! keeps the query's plans and streams.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use rowhash_core::{Error, Result};
use rowhash_engine::catch_panic;
use rowhash_engine::spread::{Failure, Legs};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::packet::{broken, faulty};
use super::tokens;

/// A leg that has waited this long for the program belongs to a query that is over.
const OPENING_MAX: Duration = Duration::from_secs(30);

/// Makes a node's share from the coordinator's order. It may block.
pub type Opener = Box<dyn Fn(&[u8]) -> Result<Arc<dyn Legs>> + Send + Sync>;

/// A node's posts.
pub struct Station {
    pub runtime: Handle,
    opener: Opener,
    pub posts: Mutex<HashMap<u128, Weak<Post>>>,
    /// By the number of tasks.
    pub tokens: Mutex<HashMap<usize, Arc<[u64]>>>,
}

pub struct Post {
    station: Arc<Station>,
    query: u128,
    state: watch::Sender<State>,
}

enum State {
    Opening,
    Open(Arc<dyn Legs>),
    Failed(Failure),
    Ended,
}

impl Station {
    pub fn new(opener: Opener, runtime: Handle) -> Self {
        Self { runtime, opener, posts: Mutex::default(), tokens: Mutex::default() }
    }

    /// Whichever leg comes first makes it.
    pub fn post(self: &Arc<Self>, query: u128) -> Arc<Post> {
        let mut posts = lock(&self.posts);
        posts.get(&query).and_then(Weak::upgrade).unwrap_or_else(|| {
            let post =
                Arc::new(Post { station: self.clone(), query, state: watch::Sender::new(State::Opening) });
            posts.insert(query, Arc::downgrade(&post));
            post
        })
    }

    pub fn tokens(&self, tasks: usize) -> datafusion::error::Result<Arc<[u64]>> {
        Ok(match lock(&self.tokens).entry(tasks) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(tokens::find(tasks)?).clone(),
        })
    }
}

impl Post {
    pub async fn open(self: &Arc<Self>, order: Arc<[u8]>) -> Result<()> {
        let post = self.clone();
        let open = move || {
            let mut legs = Some((post.station.opener)(&order)?);
            post.state.send_if_modified(|state| {
                let is_opening = matches!(state, State::Opening);
                if let Some(legs) = legs.take_if(|_| is_opening) {
                    *state = State::Open(legs);
                }
                is_opening
            });
            Ok(())
        };
        self.aside(open).await
    }

    /// Waits for the last leg to [`Self::open`] them.
    pub async fn legs(&self) -> Result<Arc<dyn Legs>> {
        let mut state = self.state.subscribe();
        let opened = tokio::time::timeout(OPENING_MAX, state.wait_for(|it| !matches!(it, State::Opening)));
        match opened.await.ok().and_then(Result::ok).as_deref() {
            Some(State::Open(legs)) => Ok(legs.clone()),
            _ => Err(broken("the query has ended")),
        }
    }

    /// Runs `work` on a thread that may block.
    pub async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.station.runtime.spawn_blocking(|| catch_panic(work)).await.map_err(faulty)?
    }

    /// Waits until the query has failed here, or ended.
    pub async fn closed(&self) -> Option<Failure> {
        let mut state = self.state.subscribe();
        let state = state.wait_for(|state| matches!(state, State::Failed(_) | State::Ended)).await.ok()?;
        if let State::Failed(failure) = &*state { Some(failure.clone()) } else { None }
    }

    pub async fn ended(&self) {
        _ = self.state.subscribe().wait_for(|state| matches!(state, State::Ended)).await;
    }

    /// The first error is the one that counts. A query that never opened has nobody to tell.
    pub fn fail(&self, error: Error, is_awaited: bool) {
        self.change(|state| match state {
            State::Opening if !is_awaited => Some(State::Ended),
            State::Opening => Some(State::Failed(error.into())),
            State::Open(legs) => Some(State::Failed(Failure { error, lacking_bytes: legs.lacking_bytes() })),
            State::Failed(_) | State::Ended => None,
        });
    }

    pub fn end(&self) {
        self.change(|_| Some(State::Ended));
    }

    fn change(&self, next: impl FnOnce(&State) -> Option<State>) {
        let mut old = None;
        self.state.send_if_modified(|state| {
            old = next(state).map(|next| std::mem::replace(state, next));
            old.is_some()
        });
        if let Some(State::Open(legs)) = old {
            self.station.runtime.spawn_blocking(move || legs.stop());
        }
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        let mut posts = lock(&self.station.posts);
        if posts.get(&self.query).is_some_and(|post| post.strong_count() == 0) {
            posts.remove(&self.query);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
