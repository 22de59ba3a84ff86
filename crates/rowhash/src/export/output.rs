//! Where an export's bytes go.
//!
//! Invariant: a regular file appears whole or not at all, and one that was there stays until then.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use tempfile::TempPath;

use crate::load::Compression;

type Plain = BufWriter<Box<dyn Write + Send>>;

pub struct Output {
    encoder: Encoder,
    /// The file that is being written, and the name that it is to get.
    draft: Option<(File, TempPath, PathBuf)>,
}

enum Encoder {
    Plain(Plain),
    Gzip(flate2::write::GzEncoder<Plain>),
    Zstd(zstd::Encoder<'static, Plain>),
    Bzip2(bzip2::write::BzEncoder<Plain>),
    Xz(liblzma::write::XzEncoder<Plain>),
}

/// A file that goes to disk while it is written, so that little is left to wait for at the end.
struct Syncing {
    file: File,
    unsynced_bytes: usize,
    sync: Option<JoinHandle<io::Result<()>>>,
}

impl Write for Syncing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const SYNC_BYTES: usize = 16 << 20;
        if self.unsynced_bytes >= SYNC_BYTES && self.sync.as_ref().is_none_or(JoinHandle::is_finished) {
            self.flush()?;
            let file = self.file.try_clone()?;
            (self.sync, self.unsynced_bytes) =
                (Some(thread::Builder::new().spawn(move || file.sync_data())?), 0);
        }
        self.file.write(bytes).inspect(|written| self.unsynced_bytes += written)
    }

    /// Waits for any sync, since the system reports a failure only once.
    fn flush(&mut self) -> io::Result<()> {
        self.sync.take().map_or(Ok(()), |sync| sync.join().expect("a sync does not panic"))
    }
}

impl Output {
    /// `-` is standard output.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut draft = None;
        let out: Box<dyn Write + Send> = match path.metadata() {
            _ if path == Path::new("-") => Box::new(io::stdout()),
            Ok(metadata) if !metadata.is_file() => Box::new(File::options().write(true).open(path)?),
            existing => {
                // A link stays a link.
                let path = std::path::absolute(path.canonicalize().unwrap_or(path.into()))?;
                let permissions = existing.map_or(Permissions::from_mode(0o666), |it| it.permissions());
                let folder = path.parent().unwrap_or(&path);
                let (file, name) = tempfile::Builder::new()
                    .prefix(".rowhash-")
                    .permissions(permissions)
                    .tempfile_in(folder)?
                    .into_parts();
                draft = Some((file.try_clone()?, name, path));
                Box::new(Syncing { file, unsynced_bytes: 0, sync: None })
            }
        };
        let out = BufWriter::with_capacity(64 << 10, out);
        let encoder = match Compression::of_name(path).0 {
            None => Encoder::Plain(out),
            Some(Compression::Gzip) => Encoder::Gzip(flate2::write::GzEncoder::new(out, Default::default())),
            Some(Compression::Zstd) => Encoder::Zstd(zstd::Encoder::new(out, 0)?),
            Some(Compression::Bzip2) => Encoder::Bzip2(bzip2::write::BzEncoder::new(out, Default::default())),
            Some(Compression::Xz) => Encoder::Xz(liblzma::write::XzEncoder::new(out, 6)),
        };
        Ok(Self { encoder, draft })
    }

    pub fn finish(self) -> io::Result<()> {
        let mut out = match self.encoder {
            Encoder::Plain(out) => out,
            Encoder::Gzip(encoder) => encoder.finish()?,
            Encoder::Zstd(encoder) => encoder.finish()?,
            Encoder::Bzip2(encoder) => encoder.finish()?,
            Encoder::Xz(encoder) => encoder.finish()?,
        };
        out.flush()?;
        let Some((file, name, path)) = self.draft else { return Ok(()) };
        file.sync_data()?;
        Ok(name.persist(path)?)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.encoder {
            Encoder::Plain(out) => out.write(bytes),
            Encoder::Gzip(out) => out.write(bytes),
            Encoder::Zstd(out) => out.write(bytes),
            Encoder::Bzip2(out) => out.write(bytes),
            Encoder::Xz(out) => out.write(bytes),
        }
    }

    /// Only [`Self::finish`] flushes, since a compressor would end its block.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
