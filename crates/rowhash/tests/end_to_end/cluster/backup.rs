//! BACKUP and RESTORE across nodes.
