//! A file's bytes, however they arrive: from a pipe or not, compressed or not, and in any encoding.
//!
//! Invariant: a source can be read any number of times. A pipe is first copied to a file that has no name.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rowhash_core::{Code, Error, Result};

use super::{FileFormat, Progress, Stage, bad_input};

pub struct Source {
    /// For messages.
    pub name: String,
    /// In lower case. That of `a.csv.gz` is `csv`.
    pub extension: String,
    /// `None` is UTF-8, or what a byte-order mark says.
    pub encoding: Option<&'static Encoding>,
    file: Arc<File>,
    compression: Option<Compression>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Compression {
    /// The compression that a name ends with, and the extension before that, in lower case.
    pub fn of_name(path: &Path) -> (Option<Self>, String) {
        let extension = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let compression = match extension(path).as_str() {
            "gz" | "gzip" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            "bz2" => Self::Bzip2,
            "xz" => Self::Xz,
            other => return (None, other.into()),
        };
        (Some(compression), extension(&path.with_extension("")))
    }
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let is_piped = path == Path::new("-");
        let path = if is_piped { Path::new("standard input") } else { path };
        let unreadable = |cause| Error::io("read", path, &cause);
        let file = match (!is_piped).then(|| File::open(path)).transpose().map_err(unreadable)? {
            None => copied(io::stdin().lock()).map_err(unreadable)?,
            Some(file) => match file.metadata().map_err(unreadable)? {
                it if it.is_file() => file,
                it if it.is_dir() => {
                    return Err(bad_input("it is a directory")
                        .hint("Name each file.")
                        .within(path.display()));
                }
                _ => copied(file).map_err(unreadable)?,
            },
        };
        let mut source = Self {
            name: path.display().to_string(),
            extension: Compression::of_name(path).1,
            encoding: encoding.filter(|&encoding| encoding != UTF_8),
            file: file.into(),
            compression: None,
        };
        source.compression = match source.opening(source.at(0), 10)?[..] {
            [0x1F, 0x8B, ..] => Some(Compression::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Compression::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Some(Compression::Bzip2),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => Some(Compression::Xz),
            _ => None,
        };
        Ok(source)
    }

    /// Its text as UTF-8, without a byte-order mark. Unmarked text with no encoding passes unchecked.
    pub fn reader(&self) -> Result<Box<dyn Read + Send>> {
        self.decoded(self.at(0))
    }

    /// As [`Self::reader`], for a pass that `progress` is to hear of.
    pub(super) fn pass(
        &self,
        stage: Stage,
        progress: Option<&Arc<dyn Progress>>,
    ) -> Result<Box<dyn Read + Send>> {
        progress.inspect(|progress| progress.start(stage, &self.name, self.len()));
        self.decoded(Reader { progress: progress.cloned(), ..self.at(0) })
    }

    fn decoded(&self, stored: Reader) -> Result<Box<dyn Read + Send>> {
        let mut builder = DecodeReaderBytesBuilder::new();
        builder.encoding(self.encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(Box::new(builder.build(self.decompressed(stored)?)))
    }

    fn decompressed(&self, stored: Reader) -> Result<Box<dyn Read + Send>> {
        Ok(match self.compression {
            None => Box::new(stored),
            Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Some(Compression::Zstd) => {
                Box::new(zstd::Decoder::new(stored).map_err(|it| self.unreadable(&it))?)
            }
            Some(Compression::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
            Some(Compression::Xz) => Box::new(liblzma::read::XzDecoder::new_multi_decoder(stored)),
        })
    }

    /// The same, for a format that is not read from start to end.
    pub(super) fn uncompressed(self) -> Result<Self> {
        if self.compression.is_none() {
            return Ok(self);
        }
        let file = copied(self.decompressed(self.at(0))?).map_err(|cause| self.unreadable(&cause))?;
        Ok(Self { file: file.into(), compression: None, ..self })
    }

    /// By its first bytes where those tell, and else by its name.
    pub(super) fn format(&self) -> Result<FileFormat> {
        let named = FileFormat::of_extension(&self.extension);
        match self.opening(self.decompressed(self.at(0))?, 5)?[..] {
            // The fifth byte opens the first page's header, and is no text.
            [b'P', b'A', b'R', b'1', 0x15] => return Ok(FileFormat::Parquet),
            [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => {
                return Err(Error::new(Code::Unsupported, "rowhash does not load workbooks or zip archives")
                    .hint("Save the sheet as CSV, or pipe in the archive's file: unzip -p a.zip | rowhash load DIR TABLE -")
                    .within(&self.name));
            }
            _ => {}
        }
        let text = self.opening(self.reader()?, 256)?;
        let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        Ok(named.unwrap_or(match (marks.next(), marks.next()) {
            (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{')) => FileFormat::Json,
            _ => FileFormat::Csv,
        }))
    }

    /// Up to `bytes` from one of its readers.
    pub(super) fn opening(&self, reader: impl Read, bytes: usize) -> Result<Vec<u8>> {
        let mut opening = Vec::new();
        reader.take(bytes as u64).read_to_end(&mut opening).map_err(|cause| self.unreadable(&cause))?;
        Ok(opening)
    }

    /// As it is stored.
    pub(super) fn len(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// The stored bytes from `offset` on.
    pub(super) fn at(&self, offset: u64) -> Reader {
        Reader { file: self.file.clone(), offset, progress: None }
    }

    pub(super) fn unreadable(&self, cause: &io::Error) -> Error {
        Error::io("read", Path::new(&self.name), cause)
    }
}

fn copied(mut reader: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut reader, &mut file).map(|_| file)
}

/// Has an offset of its own, so that any number can share a file.
#[derive(Clone)]
pub struct Reader {
    file: Arc<File>,
    offset: u64,
    progress: Option<Arc<dyn Progress>>,
}

impl Reader {
    #[must_use]
    pub fn at(&self, offset: u64) -> Self {
        Self { offset, ..self.clone() }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        self.progress.iter().for_each(|progress| progress.advance(read as u64));
        Ok(read)
    }
}
