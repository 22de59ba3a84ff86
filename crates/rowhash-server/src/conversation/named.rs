//! A session's prepared statements, or its portals, by name.
//!
//! Invariant: those with names are bounded in number and in bytes. The unnamed one is bounded by a message's size.

use std::collections::HashMap;

use rowhash_core::{Code, Error, Result};

const BYTES_MAX: usize = 64 << 20;

pub trait Handle {
    const NOUN: &'static str;
    const COUNT_MAX: usize;
    const MISSING: Code;
    const EXISTS: Code;

    /// How much of the client's text and values it keeps. This must not change.
    fn bytes(&self) -> usize;
}

/// The unnamed one has the empty name.
pub struct Named<T> {
    unnamed: Option<T>,
    named: HashMap<String, T>,
    bytes: usize,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { unnamed: None, named: HashMap::new(), bytes: 0 }
    }
}

impl<T: Handle> Named<T> {
    /// Replaces only the unnamed one.
    pub fn insert(&mut self, name: String, handle: T) -> Result<()> {
        if name.is_empty() {
            self.unnamed = Some(handle);
            return Ok(());
        }
        let (noun, count_max, bytes) = (T::NOUN, T::COUNT_MAX, self.bytes + name.len() + handle.bytes());
        if self.named.contains_key(&name) {
            return Err(Error::new(T::EXISTS, format!("{noun} \"{name:.128}\" already exists")));
        }
        if self.named.len() == count_max || bytes > BYTES_MAX {
            let message =
                format!("a session keeps at most {count_max} {noun}s, of {} MiB in all", BYTES_MAX >> 20);
            return Err(Error::new(Code::Limit, message).hint("Close those that are no longer needed."));
        }
        self.bytes = bytes;
        self.named.insert(name, handle);
        Ok(())
    }

    pub fn get(&mut self, name: &str) -> Result<&mut T> {
        let handle = if name.is_empty() { self.unnamed.as_mut() } else { self.named.get_mut(name) };
        handle.ok_or_else(|| Self::missing(name))
    }

    pub fn remove(&mut self, name: &str) -> Option<T> {
        if name.is_empty() {
            return self.unnamed.take();
        }
        self.named.remove(name).inspect(|handle| self.bytes -= name.len() + handle.bytes())
    }

    pub fn take(&mut self, name: &str) -> Result<T> {
        self.remove(name).ok_or_else(|| Self::missing(name))
    }

    /// Keeps those that pass `test`, and never the unnamed one.
    pub fn retain(&mut self, mut test: impl FnMut(&mut T) -> bool) {
        self.unnamed = None;
        self.named.retain(|name, handle| {
            let stays = test(handle);
            self.bytes -= if stays { 0 } else { name.len() + handle.bytes() };
            stays
        });
    }

    /// Leaves the unnamed one, which is most likely what asked for this.
    pub fn clear_named(&mut self) {
        (self.named, self.bytes) = (HashMap::new(), 0);
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.unnamed.iter().chain(self.named.values())
    }

    fn missing(name: &str) -> Error {
        Error::new(T::MISSING, format!("{} \"{name:.128}\" does not exist", T::NOUN))
    }
}
