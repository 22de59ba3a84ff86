//! What one session may see of the catalog.

#[derive(Clone, Debug, Default)]
pub struct Visible {}
