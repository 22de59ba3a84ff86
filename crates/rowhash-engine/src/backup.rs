//! BACKUP and RESTORE.

pub(crate) mod requests;
