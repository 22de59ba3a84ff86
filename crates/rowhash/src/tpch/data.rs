//! Generates the eight tables as text files, which the ordinary loader then reads.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rowhash_core::{Error, Result};
use rowhash_engine::Database;
use tempfile::TempDir;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};

use super::SCHEMA;
use crate::{LoadOptions, load_files};

/// Writes one of a table's parts: the file, the scale, the part's number and the number of parts.
type Generate = fn(&Path, f64, i32, i32) -> io::Result<()>;

/// Each table, with the number of parts that can be generated at once.
const TABLES: [(&str, i32, Generate); 8] = [
    ("region", 1, |file, scale, n, of| write(file, RegionGenerator::new(scale, n, of))),
    ("nation", 1, |file, scale, n, of| write(file, NationGenerator::new(scale, n, of))),
    ("supplier", 1, |file, scale, n, of| write(file, SupplierGenerator::new(scale, n, of))),
    ("customer", 1, |file, scale, n, of| write(file, CustomerGenerator::new(scale, n, of))),
    ("part", 1, |file, scale, n, of| write(file, PartGenerator::new(scale, n, of))),
    ("partsupp", 4, |file, scale, n, of| write(file, PartSuppGenerator::new(scale, n, of))),
    ("orders", 4, |file, scale, n, of| write(file, OrderGenerator::new(scale, n, of))),
    ("lineitem", 16, |file, scale, n, of| write(file, LineItemGenerator::new(scale, n, of))),
];

/// Generated tables in a temporary directory: about 1 GB for each unit of scale.
pub struct Data(TempDir);

impl Data {
    /// Works on the current rayon pool. The scale must be at least 0.001.
    pub fn generate(scale: f64) -> Result<Self> {
        let directory =
            TempDir::new().map_err(|cause| Error::io("write in", &std::env::temp_dir(), &cause))?;
        let data = Self(directory);
        TABLES.into_par_iter().try_for_each(|(table, parts, generate)| {
            (1..=parts).into_par_iter().try_for_each(|part| {
                let file = data.file(table, part);
                generate(&file, scale, part, parts).map_err(|cause| Error::io("write", &file, &cause))
            })
        })?;
        Ok(data)
    }

    /// Creates and fills the tables, and returns the number of rows.
    pub fn load(&self, database: &Database) -> Result<u64> {
        // One request, so that no table is made if a name is taken.
        database.session().execute(SCHEMA)?;
        let options = LoadOptions { header: Some(false), ..LoadOptions::default() };
        let load = |&(table, parts, _): &(&str, i32, _)| {
            let files: Vec<_> = (1..=parts).map(|part| self.file(table, part)).collect();
            Ok(load_files(&mut database.session(), table, &files, &options)?.loaded.rows)
        };
        TABLES.iter().map(load).sum()
    }

    fn file(&self, table: &str, part: i32) -> PathBuf {
        self.0.path().join(format!("{table}.{part}.tbl"))
    }
}

fn write(file: &Path, rows: impl IntoIterator<Item: Display>) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(file)?);
    rows.into_iter().try_for_each(|row| writeln!(file, "{row}"))?;
    file.flush()
}
